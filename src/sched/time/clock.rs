//! Where the scheduler's time comes from.

use std::cell::Cell;

use super::estimate::Estimate;
use super::instant::Time;

/// The run queue keeps ages in units of two to this power of nanoseconds.
pub(in crate::sched) const STAMP_BITS: u32 = 20;

/// The system's monotonic clock, or a virtual one that moves only when it is told to.
pub(crate) struct Clock {
    last: Cell<Time>,
    is_virtual: bool,
    estimate: Estimate,
}

impl Clock {
    /// Starts at the system's time.
    pub(in crate::sched) fn new(is_virtual: bool) -> Self {
        // A virtual one starts on the run queue's grid, so that tasks' ages are alike in every run.
        let now = Time::real_now();
        let start = if is_virtual { Time(now.0 >> STAMP_BITS << STAMP_BITS) } else { now };
        Self { last: Cell::new(start), is_virtual, estimate: Estimate::default() }
    }

    #[inline]
    pub(crate) fn now(&self) -> Time {
        if !self.is_virtual() {
            self.last.set(Time::real_now());
        }
        self.last()
    }

    /// Cheaper than [`now`](Self::now), and never behind it. It can be ahead by a fraction of a
    /// microsecond, so it can show that something is not yet due, but not that something is.
    #[inline]
    pub(crate) fn now_or_later(&self) -> Time {
        if self.is_virtual() { self.last() } else { self.estimate.get(|| self.now()) }
    }

    /// The last reading: free, and never ahead of [`now`](Self::now).
    #[inline]
    pub(crate) fn last(&self) -> Time {
        self.last.get()
    }

    #[inline]
    pub(crate) fn is_virtual(&self) -> bool {
        self.is_virtual
    }

    /// Moves a virtual clock forward, though never as far as [`Time::NEVER`].
    pub(crate) fn advance_to(&self, time: Time) {
        debug_assert!(self.is_virtual());
        self.last.set(time.clamp(self.last(), Time::LAST));
    }
}
