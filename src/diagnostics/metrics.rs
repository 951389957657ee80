//! A snapshot of a runtime's metrics, and its table.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use super::Histogram;
use crate::capacity::UsageReport;
use crate::sched::{Priority, Usage};

/// What a runtime has measured, as [`metrics`](super::metrics()) gives it. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// Each priority that has had a task. A poll counts for the priority that it began at.
    pub priorities: BTreeMap<Priority, Stats>,
    /// Each of the first 256 names. Tasks of one name are counted together, also after they end.
    pub names: BTreeMap<Cow<'static, str>, Stats>,
    /// The tasks of all later names, if there were any.
    pub other_names: Option<Stats>,
    /// The capacity that is in use.
    pub usage: UsageReport,
}

/// What the tasks of one priority, or of one name, have done.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// How many were spawned.
    pub spawned: u64,
    /// From when a task was spawned, woken or yielded, to when it ran.
    pub latency: Histogram,
    /// How long each poll took.
    pub poll_time: Histogram,
    /// How many jobs missed their deadline.
    pub deadline_misses: u64,
    /// How many wait for their turn now.
    pub ready: usize,
    /// The most that have waited for their turn at once.
    pub peak_ready: usize,
}

impl Stats {
    pub(super) fn new() -> Self {
        let (latency, poll_time) = (Histogram::new(), Histogram::new());
        Self { spawned: 0, latency, poll_time, deadline_misses: 0, ready: 0, peak_ready: 0 }
    }

    pub(super) fn reset(&mut self) {
        self.latency.reset();
        self.poll_time.reset();
        (self.spawned, self.deadline_misses, self.peak_ready) = (0, 0, self.ready);
    }

    fn cells(&self) -> Vec<String> {
        let counts = [
            self.poll_time.count(),
            self.deadline_misses,
            self.ready as u64,
            self.peak_ready as u64,
        ];
        let times = [&self.latency, &self.poll_time]
            .into_iter()
            .flat_map(|times| [times.quantile(0.5), times.quantile(0.99), times.max()]);
        counts
            .map(|count| count.to_string())
            .into_iter()
            .chain(times.map(|time| format!("{time:.1?}")))
            .collect()
    }
}

const COLUMNS: [&str; 10] =
    ["polls", "misses", "ready", "peak", "wait p50", "p99", "max", "poll p50", "p99", "max"];

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let priorities = self.priorities.iter().rev().map(|(it, stats)| (format!("{it:?}"), stats));
        let names = self.names.iter().map(|(name, stats)| (format!("{name:?}"), stats));
        let others = self.other_names.iter().map(|stats| ("other names".to_owned(), stats));
        let mut rows = vec![(String::new(), COLUMNS.map(str::to_owned).to_vec())];
        rows.extend(priorities.chain(names).chain(others).map(|(it, stats)| (it, stats.cells())));

        let width = rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0).min(40);
        for (label, cells) in rows {
            write!(f, "{label:width$}")?;
            for cell in cells {
                write!(f, " {cell:>8}")?;
            }
            writeln!(f)?;
        }

        let UsageReport { tasks, scratch, stacks, descriptors, commands } = &self.usage;
        for (what, sizes) in [("tasks", tasks), ("scratch", scratch), ("stacks", stacks)] {
            for (bytes, usage) in sizes {
                write_usage(f, format_args!("{what} of {bytes} bytes"), usage)?;
            }
        }
        write_usage(f, "descriptors", descriptors)?;
        write_usage(f, "commands", commands)
    }
}

fn write_usage(f: &mut fmt::Formatter<'_>, what: impl fmt::Display, usage: &Usage) -> fmt::Result {
    write!(f, "{what}: {} in use, peak {}", usage.in_use, usage.peak)?;
    if let Some(limit) = usage.limit {
        write!(f, ", limit {limit}")?;
    }
    writeln!(f)
}
