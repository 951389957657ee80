//! Results as text: a block for the terminal, and Markdown tables for the docs.

use std::fmt;

use super::machine::Machine;
use super::summary::{RowSummary, SubjectSummary, TargetResult};
use crate::markdown;
use crate::role::Role;
use crate::row::Unit;

/// The subject's median with its unit, to three digits or the whole number.
pub fn figure(subject: &SubjectSummary, unit: Unit) -> String {
    let Some(median) = subject.median else {
        let starved = subject.failure.as_ref().is_some_and(|why| why.starts_with("starved"));
        return if starved { "starved" } else { "failed" }.to_owned();
    };
    match unit {
        Unit::Nanos => format!("{} ns", digits(median)),
        Unit::Micros => format!("{} µs", digits(median)),
        Unit::PerSecond => format!("{}k/s", digits(median / 1e3)),
        Unit::Bytes => format!("{} B", digits(median)),
        Unit::Count => digits(median),
    }
}

fn failure(subject: &SubjectSummary) -> Option<String> {
    let failed = subject.rounds.iter().filter(|round| round.is_none()).count();
    let (tried, why) = (subject.rounds.len(), subject.failure.as_ref()?);
    Some(format!("{failed} of {tried} rounds failed ({why})"))
}

fn digits(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&limit| value < limit).count();
    format!("{value:.decimals$}")
}

impl fmt::Display for TargetResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, baseline, needed, .. } = self;
        let Some(ratio) = self.ratio.map(digits) else {
            return write!(f, "{subject} against {baseline} (target {needed}x): not measured");
        };
        let verdict = if self.met == Some(true) { "met" } else { "MISSED" };
        write!(f, "{subject} {ratio}x {baseline} (target {needed}x): {verdict}")
    }
}

impl fmt::Display for RowSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        for subject in &self.subjects {
            write!(f, "  {:<16}{:>11}", subject.name, figure(subject, self.unit))?;
            if let Some(spread) = subject.spread() {
                write!(f, "  ±{:>7.1} %", spread * 100.0)?;
            }
            if let Some(best) = self.best_peer()
                && let Some(ratio) = self.ratio(subject, best)
            {
                write!(f, "{:>8}x {}", digits(ratio), best.name)?;
            }
            match failure(subject) {
                Some(failure) => writeln!(f, "  {failure}")?,
                None => writeln!(f)?,
            }
        }
        for target in &self.targets {
            writeln!(f, "  > {target}")?;
        }
        Ok(())
    }
}

/// A table of onbeat against the targets, a table of every peer, and the reasons for failures.
pub fn markdown(rows: &[RowSummary], machine: &Machine) -> String {
    let overview = rows.iter().map(|row| {
        let best = row.best_peer().map(|peer| format!("{} {}", peer.name, figure(peer, row.unit)));
        let targets: Vec<_> = row.targets.iter().map(TargetResult::to_string).collect();
        vec![
            format!("{} (`{}`)", row.title, row.name),
            cell(row, "onbeat"),
            cell(row, "onbeat-fiber"),
            cell(row, "onbeat-step"),
            best.unwrap_or_default(),
            cell(row, "floor"),
            targets.join("<br>"),
        ]
    });
    let header = ["workload", "async task", "fiber", "step task", "best peer", "floor", "targets"];
    let mut parts = vec![
        format!("Medians of interleaved rounds on {machine}. Ratios are taken round by round."),
        table(header.into(), overview),
        peer_table(rows),
    ];
    let failures = rows.iter().flat_map(|row| {
        row.subjects.iter().filter_map(|subject| {
            Some(format!("- {} in `{}`: {}", subject.name, row.name, failure(subject)?))
        })
    });
    parts.push(failures.collect::<Vec<_>>().join("\n"));
    parts.join("\n\n").trim_end().to_owned()
}

/// A column for each peer that takes part in most rows, and a last one for the variants.
fn peer_table(rows: &[RowSummary]) -> String {
    const PEERS: [&str; 6] = ["tokio", "monoio", "glommio", "compio", "smol", "may"];
    const FORMS: [&str; 3] = ["onbeat", "onbeat-fiber", "onbeat-step"];
    let lines = rows.iter().map(|row| {
        let variants = row.subjects.iter().filter(|subject| {
            subject.role != Role::Floor
                && !PEERS.contains(&subject.name)
                && !FORMS.contains(&subject.name)
        });
        let variants: Vec<_> =
            variants.map(|v| format!("{} {}", v.name, figure(v, row.unit))).collect();
        let mut line = vec![format!("`{}`", row.name)];
        line.extend(PEERS.map(|peer| cell(row, peer)));
        line.push(variants.join("<br>"));
        line
    });
    table([&["row"][..], &PEERS, &["variants"]].concat(), lines)
}

fn cell(row: &RowSummary, name: &str) -> String {
    row.subject(name).map(|subject| figure(subject, row.unit)).unwrap_or_default()
}

fn table(header: Vec<&str>, lines: impl Iterator<Item = Vec<String>>) -> String {
    lines.fold(markdown::header(&header), |table, line| table + "\n" + &markdown::line(&line))
}
