//! The starvation guard: a small share of the thread for tasks that urgent work keeps passing over.

use std::time::Duration;

use super::class::{Order, QueueClass};
use crate::sched::{Scheduler, Task, Time};

/// Decides when the task that has waited longest is polled out of order.
///
/// It samples the run queue between every two batches of polls, and grants at most one poll for each
/// sample, so two never come in a row. Like the real-time throttling of Linux, it acts only after
/// urgent work has held the thread for a while, and then takes a fixed share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StarvationGuard {
    /// How long urgent work may hold the thread before the guard acts.
    patience: Duration,
    /// The guard's greatest share of the time.
    percent: u8,
    /// Since when every sample has shown a task being passed over.
    starved_since: Option<Time>,
    /// The least urgent class that has run since the last sample.
    lowest_run: Option<QueueClass>,
    /// The least urgent class that has run lately, and when. The guard delays only that class, so a
    /// more urgent task that wakes now and then never waits for a starved one.
    victim: Option<(QueueClass, Time)>,
    /// When another poll will be within the guard's share.
    next_grant: Time,
}

impl StarvationGuard {
    pub(crate) fn new(patience: Duration, percent: u8) -> Self {
        let (starved_since, lowest_run, victim) = Default::default();
        Self { patience, percent, starved_since, lowest_run, victim, next_grant: Time::ZERO }
    }

    /// Nothing is ready.
    #[inline]
    pub(crate) fn on_idle(&mut self) {
        self.starved_since = None;
    }

    /// Notes that a task of `class` is about to run while a more urgent one is blocked. Samples alone
    /// could miss all such polls, if they alternate with the urgent task's.
    #[inline]
    pub(crate) fn on_poll_of(&mut self, class: QueueClass) {
        self.lowest_run = Some(self.lowest_run.map_or(class, |lowest| lowest.min(class)));
    }

    /// Takes a sample. If a starved task is to run now, takes it out of the run queue: the caller
    /// must poll it and call [`charge`](Self::charge).
    pub(crate) fn sample<'a>(&mut self, sched: &'a Scheduler, now: Time) -> Option<Task<'a>> {
        let top = sched.top().filter(|_| self.percent > 0)?;
        let lowest = self.lowest_run.take().map_or(top, |lowest| lowest.min(top));
        let victim =
            self.victim.filter(|&(victim, seen)| victim < lowest && now - seen <= self.patience);
        let (victim, _) = *self.victim.insert(victim.unwrap_or((lowest, now)));

        // A FIFO class that is being served will get to each of its tasks.
        let is_served = |class| lowest < class || lowest == class && lowest.is(Order::Fifo);
        let oldest = sched.run_queue.longest_waiting(now);
        let Some(starved) = oldest.filter(|task| !is_served(task.class())) else {
            self.starved_since = None;
            return None;
        };
        let since = *self.starved_since.get_or_insert(now);
        let is_due = now - since >= self.patience && now >= self.next_grant;
        (top <= victim && is_due && sched.run_queue.remove(starved)).then_some(starved)
    }

    /// Holds back the next starved task until the poll from `start` to `end` is within the guard's
    /// share.
    pub(crate) fn charge(&mut self, start: Time, end: Time) {
        let percent = u32::from(self.percent);
        self.next_grant = end + (end - start).saturating_mul(100 - percent) / percent;
    }
}
