//! How often the loop polls for events on behalf of tasks that are no more urgent than the ready ones.

use std::cell::Cell;
use std::time::Duration;

use crate::sched::Time;

/// A batch shrinks or grows to take about this long.
const BATCH_TIME: Duration = Duration::from_micros(100);
const MAX_BATCH: u32 = 256;

/// Divides task polls into batches, with a poll for events between every two. It is tokio's
/// `event_interval`, but adapts to how long the polls take.
#[derive(Default)]
pub(super) struct EventInterval {
    batch_len: Cell<u32>,
    polls_left: Cell<u32>,
    batch_began: Cell<Time>,
    /// When the reactor was last polled.
    io_polled_at: Cell<Time>,
    /// The batch is the one poll of a starved task.
    is_starved_batch: Cell<bool>,
    /// The starvation guard has yet to be charged for that poll.
    is_uncharged: Cell<bool>,
}

impl EventInterval {
    /// Counts one poll.
    #[inline]
    pub(super) fn batch_is_over(&self) -> bool {
        self.polls_left.replace(self.polls_left.get().wrapping_sub(1)) == 0
    }

    /// Makes the loop poll for events before it polls another task.
    pub(super) fn end_batch(&self) {
        self.polls_left.set(0);
    }

    /// Begins a batch after the loop has been parked.
    #[inline]
    pub(super) fn begin_batch(&self, now: Time) {
        self.polls_left.set(self.batch_len.get());
        self.batch_began.set(now);
    }

    /// Begins a batch whose length follows from the last one's time. Returns whether that one was a
    /// starved task's.
    pub(super) fn begin_next_batch(&self, now: Time) -> bool {
        let was_starved_batch = self.is_starved_batch.take();
        if !was_starved_batch {
            let (len, took) = (u128::from(self.batch_len.get()), now - self.batch_began.get());
            let fitting = len * BATCH_TIME.as_nanos() / took.as_nanos().max(1);
            self.batch_len.set((fitting.min(len * 2) as u32).clamp(1, MAX_BATCH));
        }
        self.begin_batch(now);
        was_starved_batch
    }

    /// Makes the batch that has just begun one poll long, for a starved task.
    pub(super) fn give_batch_to_starved(&self) {
        self.is_starved_batch.set(true);
        self.is_uncharged.set(true);
        self.end_batch();
    }

    /// When the starved task's poll began, unless that has been asked before.
    #[inline]
    pub(super) fn take_uncharged(&self) -> Option<Time> {
        self.is_uncharged.take().then(|| self.batch_began.get())
    }

    #[inline]
    pub(super) fn io_polled_at(&self) -> Time {
        self.io_polled_at.get()
    }

    #[inline]
    pub(super) fn set_io_polled_at(&self, now: Time) {
        self.io_polled_at.set(now);
    }
}
