//! Waiting, when no task is ready.

use std::cell::Cell;
use std::hint;
use std::time::Duration;

use super::Driver;
use super::look::ROUTINE_IO_GAP;
use crate::reactor::Timeout;
use crate::sched::Time;

/// A spin reads only the clock for its last stretch, which is longer than a system call.
const LAST_STRETCH: Duration = Duration::from_micros(1);

/// How long a stack must go unused before its memory is given back, and about how long that takes.
const STACK_IDLE_TIME: Duration = Duration::from_millis(200);
const TRIM_TIME: Duration = Duration::from_micros(20);

/// How often a virtual clock that stands still for helper threads looks whether they are done.
const JOB_RECHECK: Duration = Duration::from_micros(200);

impl Driver {
    /// Returns once a task is ready, or `limit` has come.
    #[inline]
    pub(crate) fn idle(&self, limit: Time) {
        self.idle_unless(limit, &Cell::new(false));
    }

    /// As [`idle`](Self::idle), and also returns once `interrupted` is set.
    pub(super) fn idle_unless(&self, limit: Time, interrupted: &Cell<bool>) {
        let clock = &self.sched.clock;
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
                self.jump_to(wake_at);
            } else {
                self.wait(timer, wake_at, poll_until);
            }

            let now = clock.last();
            if self.fire_due(now).is_some() || self.reactor.is_backlogged() {
                self.look(now, false);
            }
            self.sched.take_remote_wakes();
            self.poll_injector(false);
            if self.sched.top().is_some() || now >= limit || interrupted.get() {
                self.pace.begin_batch(now);
                return;
            }
        }
    }

    /// When the loop next has something to do by itself, given its first `timer`.
    #[inline]
    pub(super) fn wake_at(&self, timer: Time) -> Time {
        timer.min(self.pace.resume_at.get().unwrap_or(Time::NEVER)).min(self.trim_stacks(timer))
    }

    /// Gives back the memory of one stack, if any has stayed idle since a burst and `timer` is not
    /// near. Returns when to call again; the loop looks for wake-ups in between.
    #[inline]
    fn trim_stacks(&self, timer: Time) -> Time {
        let clock = &self.sched.clock;
        if !self.stacks.has_surplus() || clock.is_virtual() {
            self.pace.trim_at.set(None);
            return Time::NEVER;
        }
        match self.pace.trim_at.get() {
            Some(trim_at) if clock.last() < trim_at => trim_at,
            Some(_) if clock.last() + TRIM_TIME >= timer => Time::NEVER,
            Some(trim_at) if self.stacks.trim_one() => {
                self.poll_io(Timeout::Zero);
                trim_at
            }
            _ => {
                self.stacks.begin_watching();
                let trim_at = clock.now() + STACK_IDLE_TIME;
                self.pace.trim_at.set(Some(trim_at));
                trim_at
            }
        }
    }

    /// Sleeps or spins for a while, and no further than `wake_at`.
    fn wait(&self, timer: Time, wake_at: Time, poll_until: Time) {
        let clock = &self.sched.clock;
        let now = clock.now();
        let spin_from = timer.earlier_by(self.config.spin_before_timer);
        let until = wake_at.min(spin_from);
        if now >= poll_until && now < until {
            self.sleep(Timeout::Until { until: until.as_nanos(), delay: until - now });
        } else if now < wake_at && now + LAST_STRETCH >= wake_at {
            while clock.now() < wake_at {
                hint::spin_loop();
            }
        } else if now < wake_at || self.io_is_due(now, ROUTINE_IO_GAP) {
            self.poll_io(Timeout::Zero);
        }
    }

    /// Moves a virtual clock on, unless there is real I/O to handle first, or a job to wait for.
    fn jump_to(&self, wake_at: Time) {
        // Asked first, as a job wakes its task before it ends.
        let has_jobs = self.has_jobs() || self.has_ring_requests();
        self.look(self.sched.clock.last(), true);
        match (self.sched.top(), wake_at) {
            (Some(_), _) => {}
            (None, Time::NEVER) => self.sleep(Timeout::None),
            (None, _) if has_jobs && wake_at > self.sched.clock.last() => {
                // The end of a job that nobody awaits wakes nobody.
                let until = (Time::real_now() + JOB_RECHECK).as_nanos();
                self.sleep(Timeout::Until { until, delay: JOB_RECHECK });
            }
            (None, _) => self.sched.clock.advance_to(wake_at),
        }
    }

    fn sleep(&self, timeout: Timeout) {
        if self.sched.begin_sleep() {
            self.poll_io(timeout);
        }
        self.sched.end_sleep();
    }
}
