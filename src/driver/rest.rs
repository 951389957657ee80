//! Keeping a busy real-time thread from being throttled.
//!
//! Linux stops a real-time thread that never sleeps, for 50 ms in each second by default. So such a
//! loop sleeps that much by itself, in short rests that it takes from its least urgent work, and
//! that anything more urgent ends.

use std::cell::Cell;
use std::time::Duration;

use super::Driver;
use crate::reactor::Timeout;
use crate::sched::Time;

/// What the loop rests beyond the kernel's share, as a percentage, for the cost of each switch and
/// for the burst.
const MARGIN: u32 = 5;
/// How far the loop may be behind with its rest before it takes one. So a loop that is busy for
/// less than a tenth of a second at a time takes none.
const BURST: Duration = Duration::from_millis(10);
/// Beyond this it rests even while urgent work keeps other work waiting.
const MAX_DEBT: Duration = Duration::from_millis(15);
const REST: Duration = Duration::from_micros(150);

/// A leaky bucket of the sleep that the thread owes.
#[derive(Default)]
pub(super) struct RestDebt {
    /// Zero if the thread is not throttled.
    percent: Cell<u32>,
    debt: Cell<Duration>,
    counted_until: Cell<Time>,
}

impl RestDebt {
    #[inline]
    pub(super) fn is_kept(&self) -> bool {
        self.percent.get() > 0
    }

    /// Leaves out the time since the last drive, in which the thread may have slept.
    #[inline]
    pub(super) fn resume(&self, now: impl FnOnce() -> Time) {
        if self.is_kept() {
            let now = now();
            self.count(now, now - self.counted_until.get());
        }
    }

    /// Counts the time up to `now`, of which the last part was `slept`.
    pub(super) fn count(&self, now: Time, slept: Duration) -> Duration {
        let owed = (now - self.counted_until.replace(now)) * self.percent.get() / 100;
        self.debt.update(|debt| (debt + owed).saturating_sub(slept).min(2 * MAX_DEBT));
        self.debt.get()
    }
}

impl Driver {
    /// Says that the kernel takes `percent` of the time from this thread, unless it sleeps that
    /// much.
    pub(crate) fn avoid_throttling(&self, percent: u8) {
        if !self.clock().is_virtual() {
            self.rest.percent.set(u32::from(percent) + MARGIN);
            self.rest.counted_until.set(self.clock().now());
        }
    }

    /// Sleeps for a moment if the thread owes that, but not past `limit`. No task may be running.
    #[cold]
    pub(super) fn rest_if_due(&self, limit: Time) {
        let (now, victim) = (self.clock().now(), self.sched.top());
        let allowed = if self.sched.has_several_ready_classes() { MAX_DEBT } else { BURST };
        if self.rest.count(now, Duration::ZERO) <= allowed + REST {
            return;
        }
        let end = (now + REST).min(limit);
        while self.clock().now() < end && self.sched.top() <= victim {
            self.sched.timers().refresh();
            let (now, until) = (self.clock().last(), self.sched.timers().next_work().min(end));
            if now < until {
                self.sleep(Timeout::Until { until: until.as_nanos(), delay: until - now });
            }
            self.catch_up(self.clock().now(), false);
        }
    }
}
