//! Sleeping, or spinning, while no task is ready.

use std::cell::Cell;
use std::hint;
use std::time::Duration;

use super::Driver;
use super::poll_events::ROUTINE_IO_GAP;
use crate::reactor::Timeout;
use crate::sched::Time;

/// For this long before a timer, a spin reads only the clock, as a system call could overshoot.
const FINAL_SPIN: Duration = Duration::from_micros(1);

/// How often a virtual clock that stands still for helper threads checks whether they are done.
const JOB_RECHECK: Duration = Duration::from_micros(200);

impl Driver {
    /// Returns once a task is ready, or `limit` has come.
    #[inline]
    pub(super) fn park(&self, limit: Time) {
        self.park_unless(limit, &Cell::new(false));
    }

    /// As [`park`](Self::park), and also returns once `interrupted` is set.
    pub(super) fn park_unless(&self, limit: Time, interrupted: &Cell<bool>) {
        let clock = self.clock();
        let poll_until = match self.config.poll_before_sleep {
            Duration::ZERO => Time::ZERO,
            span => clock.now() + span,
        };
        loop {
            let timer = self.sched.timers().refresh();
            let wake_at = self.wake_at(timer).min(limit);
            if wake_at == Time::NEVER && clock.last() >= poll_until {
                self.sleep(Timeout::None);
            } else if clock.is_virtual() {
                self.advance_virtual_clock(wake_at, interrupted);
            } else {
                self.sleep_or_spin(timer, wake_at, poll_until);
            }

            let now = clock.last();
            if self.fire_timers(now).is_some() || self.reactor.is_backlogged() {
                self.catch_up(now, false);
            }
            self.sched.report_misses(now);
            self.sched.take_remote_wakes();
            self.poll_injector(false);
            let has_work = self.sched.top().is_some() || self.reactor.has_unwoken();
            if has_work || now >= limit || interrupted.get() {
                self.event_interval.begin_batch(now, self.could_be_late());
                return;
            }
        }
    }

    /// Does a little housekeeping, and returns when the loop next has something to do by itself,
    /// given its first `timer`.
    #[inline]
    pub(super) fn wake_at(&self, timer: Time) -> Time {
        let own_work = self.sched.timers().next_work().min(self.sched.next_miss());
        let trim_at = self.stacks.trim(self.clock(), timer, || self.poll_io(Timeout::Zero));
        own_work.min(self.backoff_until.get()).min(trim_at)
    }

    /// Waits for a while, and no further than `wake_at`.
    fn sleep_or_spin(&self, timer: Time, wake_at: Time, poll_until: Time) {
        let now = self.clock().now();
        let until = wake_at.min(timer.earlier_by(self.config.spin_before_timer));
        if now >= poll_until && now < until {
            self.sleep(Timeout::Until { until: until.as_nanos(), delay: until - now });
        } else if now < wake_at && now + FINAL_SPIN >= wake_at {
            while self.clock().now() < wake_at {
                hint::spin_loop();
            }
        } else if now < wake_at || now >= self.io_due(ROUTINE_IO_GAP) {
            self.poll_io(Timeout::Zero);
            if self.rest.is_kept() && self.sched.top().is_none() {
                self.rest_if_due(until);
            }
        }
    }

    /// Jumps to `wake_at`, unless there is real I/O to handle first, or a helper job to wait for.
    fn advance_virtual_clock(&self, wake_at: Time, interrupted: &Cell<bool>) {
        // Asked first, as a helper job wakes its task before it ends.
        let has_jobs = self.offload.is_busy();
        self.catch_up(self.clock().last(), true);
        match (self.sched.top(), wake_at) {
            (Some(_), _) => {}
            // That poll may have taken in a request to stop.
            _ if interrupted.get() => {}
            (None, Time::NEVER) => self.sleep(Timeout::None),
            (None, _) if has_jobs && wake_at > self.clock().last() => {
                // The end of a job that nobody awaits wakes nobody.
                let until = (Time::real_now() + JOB_RECHECK).as_nanos();
                self.sleep(Timeout::Until { until, delay: JOB_RECHECK });
            }
            (None, _) => self.clock().advance_to(wake_at),
        }
    }

    pub(super) fn sleep(&self, timeout: Timeout) {
        if self.try_park() {
            self.poll_io(timeout);
        }
        self.sched.parking().end_park();
    }

    /// Asks the next remote wake to unpark the loop. False if there is remote work already.
    #[inline]
    pub(super) fn try_park(&self) -> bool {
        self.sched.parking().try_park() && !self.sched.has_remote_work()
    }
}
