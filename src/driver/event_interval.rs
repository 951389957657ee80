//! How often the loop polls for events on behalf of tasks that are no more urgent than the ready
//! ones.

use std::cell::Cell;
use std::time::Duration;

use crate::sched::Time;

/// A batch ends after this time, or after so many polls.
const BATCH_TIME: Duration = Duration::from_micros(100);
const MAX_BATCH: u32 = 256;

/// The most polls between two readings of the clock, while anything could be late.
const MAX_STRIDE: u32 = 6;

/// Divides task polls into batches, with a poll for events between every two. It is tokio's
/// `event_interval`, but goes by time.
///
/// Reading the clock can cost more than a poll, so it is read once in a *stride* of polls. That is
/// one poll while polls are long, and a whole batch while no timer, descriptor or starving task
/// could suffer from polls that suddenly grow long.
pub(super) struct EventInterval {
    stride: Cell<u32>,
    /// What is left of this stride.
    polls_left: Cell<u32>,
    /// How many polls the batch will have had by the end of this stride.
    polls: Cell<u32>,
    batch_began: Cell<Time>,
    watches_time: Cell<bool>,
    /// When the reactor was last polled.
    io_polled_at: Cell<Time>,
}

impl EventInterval {
    /// No batch has begun, so the first poll begins one, however early the clock says it is.
    pub(super) fn new() -> Self {
        Self {
            stride: Cell::new(1),
            polls_left: Cell::new(0),
            polls: Cell::new(MAX_BATCH),
            batch_began: Cell::new(Time::ZERO),
            watches_time: Cell::new(false),
            io_polled_at: Cell::new(Time::ZERO),
        }
    }

    /// Counts one poll.
    #[inline]
    pub(super) fn stride_is_over(&self) -> bool {
        self.polls_left.replace(self.polls_left.get().wrapping_sub(1)) == 0
    }

    /// Begins another stride, with the poll that is about to be made. False if the batch is over.
    #[inline]
    pub(super) fn try_next_stride(&self, now: impl FnOnce() -> Time) -> bool {
        let goes_on = self.polls.get() < MAX_BATCH && now() < self.batch_began.get() + BATCH_TIME;
        if goes_on {
            self.polls_left.set(self.stride.get() - 1);
            self.polls.update(|polls| polls + self.stride.get());
        }
        goes_on
    }

    /// Makes the loop poll for events before it polls another task.
    pub(super) fn end_batch(&self) {
        self.polls_left.set(0);
        self.polls.set(MAX_BATCH);
    }

    /// As [`end_batch`](Self::end_batch), after at most one stride.
    pub(super) fn end_batch_soon(&self) {
        self.polls.set(MAX_BATCH);
    }

    #[inline]
    pub(super) fn watches_time(&self) -> bool {
        self.watches_time.get()
    }

    /// Says that something has begun which could be late.
    #[inline]
    pub(super) fn watch_time(&self) {
        if !self.watches_time() {
            self.watches_time.set(true);
            self.stride.update(|stride| stride.min(MAX_STRIDE));
            self.polls_left.update(|left| left.min(MAX_STRIDE - 1));
        }
    }

    /// Begins a batch after the loop has been parked.
    #[inline]
    pub(super) fn begin_batch(&self, now: Time, watches_time: bool) {
        let stride = self.stride.get().clamp(1, if watches_time { MAX_STRIDE } else { MAX_BATCH });
        self.stride.set(stride);
        self.polls_left.set(stride);
        self.polls.set(stride);
        self.batch_began.set(now);
        self.watches_time.set(watches_time);
    }

    /// Begins a batch, with the poll that is about to be made. Its stride follows from the last
    /// one's time.
    pub(super) fn begin_next_batch(&self, now: Time, watches_time: bool) {
        let overran = now - self.batch_began.get() > 2 * BATCH_TIME;
        self.stride.update(|stride| if overran { 1 } else { stride * 2 });
        self.begin_batch(now, watches_time);
        self.polls_left.update(|left| left - 1);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_batch_ends_although_the_clock_stays_at_its_origin() {
        let interval = EventInterval::new();
        let batch_is_over =
            || interval.stride_is_over() && !interval.try_next_stride(|| Time::ZERO);
        assert!(batch_is_over());
        interval.begin_next_batch(Time::ZERO, true);
        assert!((0..MAX_BATCH + MAX_STRIDE).any(|_| batch_is_over()));
    }
}
