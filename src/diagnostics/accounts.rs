//! The running totals behind the metrics: one account for each priority and each name.

use std::borrow::Cow;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Metrics, Stats};
use crate::capacity::UsageReport;
use crate::sched::{Priority, Task};

/// Names may come from outside and never repeat, so only this many get an account of their own.
const NAMES: usize = 256;

pub(super) struct Accounts {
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

impl Accounts {
    /// If `is_fixed`, makes and touches every account now.
    pub(super) fn new(is_fixed: bool) -> Self {
        let made = if is_fixed { NAMES + 1 } else { 0 };
        let mut accounts = Self {
            by_priority: std::array::from_fn(|_| Stats::new()),
            by_name: (0..made).map(|_| Stats::new()).collect(),
            names: FxHashMap::with_capacity_and_hasher(made, Default::default()),
            has_other_names: false,
            priorities_used: 0,
            polled_at: Priority::NORMAL,
        };
        accounts.reset();
        accounts
    }

    pub(super) fn reset(&mut self) {
        self.by_priority.iter_mut().chain(&mut self.by_name).for_each(Stats::reset);
    }

    pub(super) fn spawned(&mut self, task: Task<'_>) {
        task.details()
            .name_index
            .set(task.with_name(|name| name.map(|name| self.account_of(name))));
        self.post(task, task.priority(), |stats| stats.spawned += 1);
    }

    #[expect(clippy::ptr_arg, reason = "a borrowed name is kept without a copy")]
    fn account_of(&mut self, name: &Cow<'static, str>) -> u16 {
        if let Some(&account) = self.names.get(name) {
            return account;
        }
        let account = self.names.len();
        if account < NAMES {
            self.names.insert(name.clone(), account as u16);
        } else {
            self.has_other_names = true;
        }
        if account == self.by_name.len() {
            self.by_name.push(Stats::new());
        }
        account as u16
    }

    pub(super) fn queued(&mut self, task: Task<'_>) {
        self.leave_queue(task);
        task.details().counted_in.set(Some(task.priority()));
        self.post(task, task.priority(), |stats| {
            stats.ready += 1;
            stats.peak_ready = stats.peak_ready.max(stats.ready);
        });
    }

    pub(super) fn leave_queue(&mut self, task: Task<'_>) {
        if let Some(priority) = task.details().counted_in.take() {
            self.post(task, priority, |stats| stats.ready -= 1);
        }
    }

    pub(super) fn poll_begins(&mut self, task: Task<'_>, latency: Duration) {
        self.leave_queue(task);
        self.polled_at = task.priority();
        self.post(task, self.polled_at, |stats| stats.latency.record(latency));
    }

    pub(super) fn poll_ends(&mut self, task: Task<'_>, took: Duration) {
        self.post(task, self.polled_at, |stats| stats.poll_time.record(took));
    }

    pub(super) fn missed(&mut self, task: Task<'_>, jobs: u64) {
        self.post(task, self.polled_at, |stats| stats.deadline_misses += jobs);
    }

    /// Makes an entry under `priority`, and under the task's name.
    fn post(&mut self, task: Task<'_>, priority: Priority, entry: impl Fn(&mut Stats)) {
        self.priorities_used |= 1 << priority.level();
        entry(&mut self.by_priority[usize::from(priority.level())]);
        task.details()
            .name_index
            .get()
            .inspect(|&named| entry(&mut self.by_name[usize::from(named)]));
    }

    pub(super) fn snapshot(&self, usage: UsageReport) -> Metrics {
        let used = Priority::all().filter(|it| self.priorities_used & 1 << it.level() != 0);
        let named = |(name, &account): (&Cow<'static, str>, &u16)| {
            (name.clone(), self.by_name[usize::from(account)].clone())
        };
        Metrics {
            priorities: used
                .map(|it| (it, self.by_priority[usize::from(it.level())].clone()))
                .collect(),
            names: self.names.iter().map(named).collect(),
            other_names: self.has_other_names.then(|| self.by_name[NAMES].clone()),
            usage,
        }
    }
}
