//! Turns a row's figures into medians, ratios and verdicts.

use serde::Serialize;

use crate::role::Role;
use crate::row::{Baseline, Entry, Outcome, Row, Target, Unit};
use crate::sampling::quantile;

#[derive(Serialize)]
pub struct RowSummary {
    pub name: String,
    pub title: String,
    pub unit: Unit,
    pub subjects: Vec<SubjectSummary>,
    pub targets: Vec<TargetResult>,
}

#[derive(Serialize)]
pub struct SubjectSummary {
    pub name: &'static str,
    pub role: Role,
    /// The median of the rounds that did not fail.
    pub median: Option<f64>,
    pub rounds: Vec<Option<f64>>,
    /// The first failure, if any round had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(PartialEq, Serialize)]
pub struct TargetResult {
    pub subject: &'static str,
    pub baseline: &'static str,
    pub needed: f64,
    /// How many times as good the subject is. `None` if either side has no figure.
    pub ratio: Option<f64>,
    pub met: Option<bool>,
}

impl SubjectSummary {
    fn new(entry: &Entry, outcome: Outcome) -> Self {
        let failure = outcome.iter().find_map(|round| round.clone().err());
        let rounds = outcome.into_iter().map(Result::ok).collect();
        let subject = Self { name: entry.name, role: entry.role, median: None, rounds, failure };
        Self { median: subject.quantile(0.5), ..subject }
    }

    /// Half the interquartile range of the rounds, as a share of their median.
    pub fn spread(&self) -> Option<f64> {
        Some((self.quantile(0.75)? - self.quantile(0.25)?) / 2.0 / self.median?)
    }

    fn quantile(&self, q: f64) -> Option<f64> {
        quantile(self.rounds.iter().flatten().copied(), q)
    }
}

impl RowSummary {
    pub fn new(row: &Row, outcomes: Vec<Outcome>) -> Self {
        let subjects = row
            .entries
            .iter()
            .zip(outcomes)
            .map(|(entry, outcome)| SubjectSummary::new(entry, outcome));
        let mut summary = Self {
            name: row.name.clone(),
            title: row.title.clone(),
            unit: row.unit,
            subjects: subjects.collect(),
            targets: Vec::new(),
        };
        summary.targets = row.targets.iter().map(|target| summary.check_target(target)).collect();
        // A named baseline is often the best peer too, which would list one result twice.
        summary.targets.dedup();
        summary
    }

    pub fn subject(&self, name: &str) -> Option<&SubjectSummary> {
        self.subjects.iter().find(|subject| subject.name == name)
    }

    pub fn best_peer(&self) -> Option<&SubjectSummary> {
        let peers = self.subjects.iter().filter(|subject| subject.role == Role::Peer);
        let costs = peers.filter_map(|peer| Some((peer, self.cost(peer.median?))));
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(peer, _)| peer)
    }

    /// How many times as good as `baseline` the subject is: the median of each round's ratio, which
    /// cancels the machine's drift better than a ratio of medians.
    pub fn ratio(&self, subject: &SubjectSummary, baseline: &SubjectSummary) -> Option<f64> {
        let pairs = subject.rounds.iter().zip(&baseline.rounds);
        quantile(
            pairs.filter_map(|(&ours, &theirs)| Some(self.cost(theirs?) / self.cost(ours?))),
            0.5,
        )
    }

    /// Converts a figure to a cost, for which lower is always better.
    fn cost(&self, figure: f64) -> f64 {
        if self.unit.more_is_better() { figure.recip() } else { figure }
    }

    fn check_target(&self, target: &Target) -> TargetResult {
        let name = match target.baseline {
            Baseline::Named(name) => name,
            Baseline::BestPeer => self.best_peer().map_or("the best peer", |peer| peer.name),
        };
        // A baseline's failed rounds are ignored, but any failed round of onbeat's voids the
        // target.
        let subject = self.subject(target.subject).filter(|subject| subject.failure.is_none());
        let pair = subject.zip(self.subject(name));
        let ratio = pair.and_then(|(subject, baseline)| self.ratio(subject, baseline));
        TargetResult {
            subject: target.subject,
            baseline: name,
            needed: target.factor,
            ratio,
            met: ratio.map(|ratio| ratio >= target.factor),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(unit: Unit, baseline: Baseline) -> (&'static str, Option<f64>, Option<bool>) {
        let failed = || Err("starved".to_owned());
        let subjects = [
            ("onbeat", Role::Onbeat, vec![Ok(2.0), Ok(90.0), Ok(1.0)]),
            ("low", Role::Peer, vec![Ok(4.0), Ok(4.0), Ok(4.0)]),
            ("high", Role::Peer, vec![Ok(8.0), failed(), Ok(4.0)]),
            ("broken", Role::Peer, vec![failed(), failed()]),
            ("floor", Role::Floor, vec![Ok(1.0), Ok(1.0), Ok(1.0)]),
        ];
        let mut row = Row::new("row", "Row", unit).target("onbeat", 2.0, baseline);
        for (name, role, _) in &subjects {
            row = row.custom(name, *role, |_| unreachable!());
        }
        let summary = RowSummary::new(&row, subjects.map(|(.., outcome)| outcome).into());
        let verdict = &summary.targets[0];
        (verdict.baseline, verdict.ratio, verdict.met)
    }

    #[test]
    fn the_best_peer_depends_on_the_unit() {
        assert_eq!(verdict(Unit::Nanos, Baseline::BestPeer), ("low", Some(2.0), Some(true)));
        assert_eq!(verdict(Unit::PerSecond, Baseline::BestPeer), ("high", Some(0.25), Some(false)));
    }

    #[test]
    fn a_failed_rival_gives_no_verdict() {
        assert_eq!(verdict(Unit::Nanos, Baseline::Named("broken")), ("broken", None, None));
    }
}
