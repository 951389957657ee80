//! The starvation guard: a small share of the thread for tasks that urgent work keeps passing over.

use std::time::Duration;

use super::class::{Order, QueueClass};
use crate::sched::{Scheduler, Task, Time};

/// The guard saves up no more of its share than this, which bounds a turn.
const MAX_TURN: Duration = Duration::from_millis(1);

/// A turn begins no further poll after this long, so polls that take longer never come two in a
/// row.
const MAX_POLLS_TIME: Duration = Duration::from_micros(100);

/// Decides when the tasks that have waited longest are polled out of order.
///
/// It samples the run queue between every two batches of polls. Like the real-time throttling of
/// Linux, it acts only after urgent work has held the thread for a while, and then takes a fixed
/// share. That accrues as in a token bucket, and a *turn* lasts until it is spent, through any
/// checkpoints and short polls.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StarvationGuard {
    /// How long urgent work may hold the thread before the guard acts.
    patience: Duration,
    /// The guard's greatest share of the time.
    percent: u32,
    /// Since when every sample has shown a task being passed over.
    starved_since: Option<Time>,
    /// The least urgent class that has run since the last sample.
    lowest_run: Option<QueueClass>,
    /// The least urgent class that has run lately, and when. The guard delays only that class, so a
    /// more urgent task that wakes now and then never waits for a starved one.
    victim: Option<(QueueClass, Time)>,
    /// When the bucket was, or will be, empty.
    empty_at: Time,
    /// How long the turn that is under way has taken.
    turn_took: Duration,
    /// How long a starved task's poll has taken since the last sample, if there was one.
    last_charge: Option<Duration>,
}

/// A starved task's leave to run although it is outranked.
#[derive(Clone, Copy)]
pub(crate) struct StarvedTurn {
    /// It still yields to any class above this.
    pub(crate) victim: QueueClass,
    pub(crate) until: Time,
}

impl StarvationGuard {
    pub(crate) fn new(patience: Duration, percent: u8) -> Self {
        Self { patience, percent: percent.into(), ..Self::default() }
    }

    /// Nothing is ready.
    #[inline]
    pub(crate) fn on_idle(&mut self) {
        self.starved_since = None;
    }

    /// Notes that a task of `class` is about to run while a more urgent one is blocked. Samples
    /// alone could miss all such polls, if they alternate with the urgent task's.
    #[inline]
    pub(crate) fn on_poll_of(&mut self, class: QueueClass) {
        self.lowest_run = Some(self.lowest_run.map_or(class, |lowest| lowest.min(class)));
    }

    /// Takes a sample. If a starved task is to run now, takes it out of the run queue: the caller
    /// must poll it and call [`charge`](Self::charge).
    pub(crate) fn sample<'a>(
        &mut self,
        sched: &'a Scheduler,
        now: Time,
    ) -> Option<(Task<'a>, StarvedTurn)> {
        let follows = self.last_charge.take();
        self.turn_took = follows.map_or(Duration::ZERO, |took| self.turn_took + took);
        // On a virtual clock a poll can take no time, and a turn of such polls would never end.
        if follows == Some(Duration::ZERO) || self.turn_took >= MAX_POLLS_TIME {
            return None;
        }
        let top = sched.top().filter(|_| self.percent > 0)?;
        let lowest = self.lowest_run.take().map_or(top, |lowest| lowest.min(top));
        let victim =
            self.victim.filter(|&(victim, seen)| victim < lowest && now - seen <= self.patience);
        let (victim, _) = *self.victim.insert(victim.unwrap_or((lowest, now)));

        // A FIFO class that is being served will get to each of its tasks.
        let passed_over = |class| class < lowest || class == lowest && !lowest.is(Order::Fifo);
        let Some(starved) = sched.run_queue.longest_waiting(now, passed_over) else {
            self.starved_since = None;
            return None;
        };
        let acts_from = *self.starved_since.get_or_insert(now) + self.patience;
        let full_since = now.earlier_by(self.time_to_earn(MAX_TURN));
        self.empty_at = self.empty_at.max(acts_from).max(full_since);
        if top > victim || now < self.empty_at || !sched.run_queue.remove(starved) {
            return None;
        }
        let until = now + (now - self.empty_at) * self.percent / 100;
        Some((starved, StarvedTurn { victim, until }))
    }

    /// Takes the time of a starved task's poll out of the bucket.
    pub(crate) fn charge(&mut self, took: Duration) {
        self.empty_at = self.empty_at + self.time_to_earn(took);
        self.last_charge = Some(took);
    }

    fn time_to_earn(&self, share: Duration) -> Duration {
        share.saturating_mul(100) / self.percent
    }
}
