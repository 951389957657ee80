//! The running totals behind the metrics: one `Stats` for each priority and each name.

use std::borrow::Cow;
use std::cell::RefCell;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::snapshot::Snapshot;
use super::{Metrics, Stats};
use crate::capacity::UsageReport;
use crate::sched::{Priority, Task, TaskState};

/// Names may come from outside and never repeat, so only this many get `Stats` of their own.
const NAMES: usize = 256;

pub(super) struct Collector {
    by_priority: [Stats; Priority::LEVELS],
    /// In the order in which the names first came. The one after [`NAMES`] is for all later names.
    by_name: Vec<Stats>,
    names: FxHashMap<Cow<'static, str>, u16>,
    has_other_names: bool,
    /// A bit for each priority that has had a task.
    priorities_used: u8,
    /// The priority that the poll under way began at.
    polled_at: Priority,
}

impl Collector {
    /// If `is_fixed`, allocates and touches all its memory now.
    pub(super) fn new(is_fixed: bool) -> Self {
        let made = if is_fixed { NAMES + 1 } else { 0 };
        let mut collector = Self {
            by_priority: std::array::from_fn(|_| Stats::new()),
            by_name: (0..made).map(|_| Stats::new()).collect(),
            names: FxHashMap::with_capacity_and_hasher(made, Default::default()),
            has_other_names: false,
            priorities_used: 0,
            polled_at: Priority::NORMAL,
        };
        collector.reset();
        collector
    }

    pub(super) fn reset(&mut self) {
        for stats in self.by_priority.iter_mut().chain(&mut self.by_name) {
            stats.reset();
        }
    }

    pub(super) fn spawned(&mut self, task: Task<'_>) {
        task.details().name_index.set(task.with_name(|name| name.map(|name| self.index_of(name))));
        self.update(task, task.priority(), |stats| stats.spawned += 1);
    }

    #[expect(clippy::ptr_arg, reason = "a borrowed name is kept without a copy")]
    fn index_of(&mut self, name: &Cow<'static, str>) -> u16 {
        if let Some(&index) = self.names.get(name) {
            return index;
        }
        let index = self.names.len();
        if index < NAMES {
            self.names.insert(name.clone(), index as u16);
        } else {
            self.has_other_names = true;
        }
        if index == self.by_name.len() {
            self.by_name.push(Stats::new());
        }
        index as u16
    }

    pub(super) fn queued(&mut self, task: Task<'_>) {
        self.leave_queue(task);
        task.details().counted_in.set(Some(task.priority()));
        self.update(task, task.priority(), |stats| {
            stats.ready += 1;
            stats.peak_ready = stats.peak_ready.max(stats.ready);
        });
    }

    pub(super) fn leave_queue(&mut self, task: Task<'_>) {
        if let Some(priority) = task.details().counted_in.take() {
            self.update(task, priority, |stats| stats.ready -= 1);
        }
    }

    pub(super) fn poll_begins(&mut self, task: Task<'_>, latency: Duration) {
        self.leave_queue(task);
        self.polled_at = task.priority();
        self.update(task, self.polled_at, |stats| stats.latency.record(latency));
    }

    pub(super) fn poll_ends(&mut self, task: Task<'_>, took: Duration) {
        self.update(task, self.polled_at, |stats| stats.poll_time.record(took));
    }

    pub(super) fn missed(&mut self, task: Task<'_>, jobs: u64) {
        let is_running = task.public_state() == TaskState::Running;
        let priority = if is_running { self.polled_at } else { task.priority() };
        self.update(task, priority, |stats| stats.deadline_misses += jobs);
    }

    /// Changes the `Stats` of `priority`, and those of the task's name.
    fn update(&mut self, task: Task<'_>, priority: Priority, change: impl Fn(&mut Stats)) {
        self.priorities_used |= 1 << priority.level();
        change(&mut self.by_priority[usize::from(priority.level())]);
        if let Some(index) = task.details().name_index.get() {
            change(&mut self.by_name[usize::from(index)]);
        }
    }

    /// Copies one `Stats` at a time, as each is some pages long.
    pub(super) async fn take(
        this: &RefCell<Self>,
        snapshot: Snapshot,
        usage: UsageReport,
    ) -> Metrics {
        let (used, names) = (this.borrow().priorities_used, this.borrow().names.clone());
        let other_names =
            this.borrow().has_other_names.then(|| this.borrow().by_name[NAMES].clone());
        let (priorities, by_name) = Default::default();
        let mut metrics = Metrics { priorities, names: by_name, other_names, usage };
        for priority in Priority::all().filter(|it| used & 1 << it.level() != 0) {
            let stats = this.borrow().by_priority[usize::from(priority.level())].clone();
            metrics.priorities.insert(priority, stats);
            snapshot.pause().await;
        }
        for (name, index) in names {
            metrics.names.insert(name, this.borrow().by_name[usize::from(index)].clone());
            snapshot.pause().await;
        }
        metrics
    }
}
