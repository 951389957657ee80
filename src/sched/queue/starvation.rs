//! The starvation guard: a small share of the thread for tasks that urgent work keeps passing over.

use std::time::Duration;

use super::lane::Order;
use super::{QueueClass, Scheduler, Task, Time};

/// Decides when the task that has waited longest gets a turn out of order.
///
/// It sees one sample of the queues between every two batches of polls, and gives at most one turn
/// for each, so two never come in a row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StarvationGuard {
    /// How long urgent work may hold the thread before the guard acts.
    patience: Duration,
    /// The guard's greatest share of the time.
    percent: u8,
    /// The first of the unbroken run of samples that have shown somebody being passed over.
    unfair_since: Option<Time>,
    /// The least urgent lane that has run since the last sample.
    least_served: Option<QueueClass>,
    /// The least urgent lane that has run lately, and when. That lane pays for the guard's turns,
    /// so a more urgent task that wakes now and then never waits for one.
    payer: Option<(QueueClass, Time)>,
    /// When the last turn will have been paid for.
    next_turn: Time,
}

impl StarvationGuard {
    pub(crate) fn new(patience: Duration, percent: u8) -> Self {
        Self {
            patience,
            percent,
            unfair_since: None,
            least_served: None,
            payer: None,
            next_turn: Time::ZERO,
        }
    }

    /// Nothing is ready.
    #[inline]
    pub(crate) fn on_idle(&mut self) {
        self.unfair_since = None;
    }

    /// TaskDetails that a task of `lane` is about to run, although a more urgent one lives. Samples alone
    /// could miss all such turns, if they alternate with the urgent task's.
    #[inline]
    pub(crate) fn on_lesser_turn(&mut self, lane: QueueClass) {
        self.least_served = Some(self.least_served.map_or(lane, |least| least.min(lane)));
    }

    /// Takes a sample. If a starved task is to run now, takes it out of its queue: the caller must
    /// poll it and call [`charge`](Self::charge).
    pub(crate) fn sample(&mut self, sched: &Scheduler, now: Time) -> Option<Task> {
        let top = sched.top().filter(|_| self.percent > 0)?;
        let least = self.least_served.take().map_or(top, |least| least.min(top));
        let payer =
            self.payer.filter(|&(payer, seen)| payer < least && now - seen <= self.patience);
        let (payer, _) = *self.payer.insert(payer.unwrap_or((least, now)));

        // A FIFO lane that is being served will get to each of its tasks.
        let is_served = |lane: QueueClass| least < lane || least == lane && lane.is(Order::Fifo);
        let Some(starved) = sched.ready.passed_over(now).filter(|task| !is_served(task.lane.get()))
        else {
            self.unfair_since = None;
            return None;
        };
        let is_due =
            now - *self.unfair_since.get_or_insert(now) >= self.patience && now >= self.next_turn;
        (top <= payer && is_due && sched.ready.remove(starved)).then_some(starved)
    }

    /// Holds back the next turn until the one from `start` to `end` is within the guard's share.
    pub(crate) fn charge(&mut self, start: Time, end: Time) {
        let percent = u32::from(self.percent);
        self.next_turn = end + (end - start).saturating_mul(100 - percent) / percent;
    }
}
