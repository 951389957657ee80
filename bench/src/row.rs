//! A row: what is measured, who takes part, and what onbeat has to reach.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::role::Role;
use crate::subject::{self, Tasks};
use crate::workload::Workload;

/// What a row's figures count.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Unit {
    #[serde(rename = "ns")]
    Nanos,
    #[serde(rename = "us")]
    Micros,
    #[serde(rename = "1/s")]
    PerSecond,
    #[serde(rename = "B")]
    Bytes,
    #[serde(rename = "count")]
    Count,
}

impl Unit {
    pub fn more_is_better(self) -> bool {
        matches!(self, Self::PerSecond | Self::Count)
    }
}

/// What a target compares its subject with.
#[derive(Clone, Copy)]
pub enum Baseline {
    BestPeer,
    Named(&'static str),
}

/// The factor of a target that asks for parity: no more than 3 % behind.
pub const PARITY: f64 = 0.97;

/// `subject` must be at least `factor` times as good as `baseline`.
pub struct Target {
    pub subject: &'static str,
    pub factor: f64,
    pub baseline: Baseline,
}

/// One subject of a row.
pub struct Entry {
    pub name: &'static str,
    pub role: Role,
    /// Measures for about the given time. A process calls this once and then exits.
    pub measure: Box<dyn Fn(Duration) -> Result<f64>>,
}

/// A subject's figure in each round, or why it has none.
pub type Outcome = Vec<Result<f64, String>>;

pub struct Row {
    pub name: String,
    pub title: String,
    pub unit: Unit,
    pub rounds: u32,
    /// The length of one measurement.
    pub window: Duration,
    pub entries: Vec<Entry>,
    pub targets: Vec<Target>,
}

impl Row {
    pub fn new(name: impl Into<String>, title: impl Into<String>, unit: Unit) -> Self {
        Self {
            name: name.into(),
            title: title.into(),
            unit,
            rounds: 7,
            window: Duration::from_millis(50),
            entries: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// Sets how often, and for how many milliseconds, each subject is measured.
    pub fn rounds(mut self, rounds: u32, millis: u64) -> Self {
        self.rounds = rounds;
        self.window = Duration::from_millis(millis);
        self
    }

    /// Adds a subject that any function measures.
    pub fn custom(
        mut self,
        name: &'static str,
        role: Role,
        measure: impl Fn(Duration) -> Result<f64> + 'static,
    ) -> Self {
        let measure = Box::new(measure);
        self.entries.push(Entry { name, role, measure });
        self.entries.sort_by_key(|entry| entry.role);
        self
    }

    /// Adds `S` under another name, for a workload that configures it differently.
    pub fn variant<S: Tasks>(self, name: &'static str, role: Role, work: impl Workload) -> Self {
        self.custom(name, role, move |window| work.measure::<S>(window))
    }

    pub fn subject<S: Tasks>(self, work: impl Workload) -> Self {
        self.variant::<S>(S::NAME, S::ROLE, work)
    }

    /// Adds onbeat's three task forms.
    pub fn onbeat(self, work: impl Workload) -> Self {
        self.subject::<subject::OnbeatAsync>(work)
            .subject::<subject::OnbeatFiber>(work)
            .subject::<subject::OnbeatStep>(work)
    }

    /// Adds the peers whose tasks are futures.
    pub fn async_peers(self, work: impl Workload) -> Self {
        self.subject::<subject::Tokio>(work)
            .subject::<subject::Monoio>(work)
            .subject::<subject::Glommio>(work)
            .subject::<subject::Compio>(work)
            .subject::<subject::Smol>(work)
    }

    pub fn peers(self, work: impl Workload) -> Self {
        self.async_peers(work).subject::<subject::May>(work)
    }

    pub fn everyone(self, work: impl Workload) -> Self {
        self.onbeat(work).peers(work)
    }

    pub fn floor(self, measure: impl Fn(Duration) -> Result<f64> + 'static) -> Self {
        self.custom("floor", Role::Floor, measure)
    }

    pub fn target(mut self, subject: &'static str, factor: f64, baseline: Baseline) -> Self {
        self.targets.push(Target { subject, factor, baseline });
        self
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }
}
