//! Polling the reactor, and dating its events.
//!
//! The system does not say when a descriptor became ready. So an event counts from the earliest
//! time at which it can have come: when the loop last heard from every descriptor, or when the
//! system made the sleeping thread runnable.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use super::Driver;
use crate::reactor::Timeout;
use crate::sched::{EventTime, QueueClass, Time, TimerClass};
use crate::sys::RunDelay;

#[derive(Default)]
pub(super) struct IoTimes {
    /// No event that the reactor has yet to report came before this.
    heard_at: Cell<Time>,
    /// A later time for the classes above a crowd, while the main poller is backlogged.
    heard_above: Cell<Option<(TimerClass, Time)>>,
    run_delay: OnceCell<RunDelay>,
}

impl IoTimes {
    fn heard_all_at(&self, time: Time) {
        self.heard_at.set(time);
        self.heard_above.set(None);
    }
}

impl Driver {
    /// Takes a portion of the events that could wake a task above `best`.
    #[inline]
    pub(super) fn poll_io_above(&self, best: Option<QueueClass>) {
        let matters = |class: Option<u8>| class.is_some_and(|it| class_at(it).may_outrank(best));
        if !self.reactor.is_backlogged() || matters(self.reactor.unheard_in_main_poller()) {
            self.poll_io(Timeout::Zero);
        } else {
            self.poll_urgent_io();
        }
    }

    /// Takes a portion of all events, after waiting for one for up to `timeout`.
    #[inline]
    pub(super) fn poll_io(&self, timeout: Timeout) {
        if self.sched.wants_wake_times() {
            self.poll_io_with_times(timeout);
        } else {
            // Tasks are stamped with the clock's last reading as they wake, so take one after any
            // sleep.
            self.poll_main(timeout, |_| _ = self.clock().now());
        }
        if self.reactor.is_backlogged() {
            self.poll_urgent_io();
        }
        self.event_interval.set_io_polled_at(self.clock().last());
    }

    #[inline]
    fn poll_main(&self, timeout: Timeout, after_sleep: impl FnOnce(bool)) {
        let timeout = if self.offload.poll_ring() { Timeout::Zero } else { timeout };
        let may_sleep = !matches!(timeout, Timeout::Zero);
        let began = (may_sleep && self.rest.is_kept()).then(|| self.clock().now());
        self.reactor.poll(timeout, |was_interrupted| {
            if may_sleep {
                after_sleep(was_interrupted);
            }
            if let Some(began) = began {
                self.rest.count(self.clock().last(), self.clock().last() - began);
            }
        });
        self.offload.poll_ring();
    }

    /// What has come already is taken first, so that a sleep ends only for what is new.
    #[inline(never)]
    fn poll_io_with_times(&self, timeout: Timeout) {
        let (times, clock, now) = (&self.io_times, self.clock(), self.clock().now());
        let top = self.sched.top();
        self.sched.with_event_time(self.io_event_time(), || self.poll_main(Timeout::Zero, |_| ()));
        if self.reactor.is_backlogged() {
            return;
        }
        times.heard_all_at(now);
        // That poll may have taken the event which was to end the sleep.
        let has_work = self.sched.top() > top || self.sched.has_remote_wakes();
        if matches!(timeout, Timeout::Zero)
            || has_work
            || top.is_none() && self.reactor.has_unwoken()
        {
            return;
        }
        let run_delay =
            self.sched.has_io_users().then(|| times.run_delay.get_or_init(RunDelay::open));
        let total_delay = || run_delay.map_or(Duration::ZERO, RunDelay::total);
        let delay_before = total_delay();
        self.sched.with_event_time(EventTime::at(now), || {
            self.poll_main(timeout, |was_interrupted| {
                let woken_at = clock.now().earlier_by(total_delay().saturating_sub(delay_before));
                // After a signal, the thread may have been stopped for any time.
                if !was_interrupted {
                    times.heard_all_at(woken_at.max(now));
                }
                self.sched.set_event_time(EventTime::at(times.heard_at.get()));
            });
        });
    }

    fn io_event_time(&self) -> EventTime {
        EventTime { at: self.io_times.heard_at.get(), above: self.io_times.heard_above.get() }
    }

    #[inline(never)]
    fn poll_urgent_io(&self) {
        let now = self.clock().now();
        self.with_io_time(|| {
            if let Some(crowd) = self.reactor.poll_urgent() {
                self.io_times.heard_above.set(Some((class_at(crowd), now)));
            }
            self.offload.poll_ring();
        });
        self.event_interval.set_io_polled_at(now);
    }

    fn with_io_time(&self, work: impl FnOnce()) {
        if self.sched.wants_wake_times() {
            self.sched.with_event_time(self.io_event_time(), work);
        } else {
            work();
        }
    }

    /// The most urgent class whose events the last poll may have left behind.
    #[inline]
    pub(super) fn unheard_io_class(&self) -> Option<TimerClass> {
        self.reactor.unheard_class().map(class_at)
    }

    /// The most urgent class that still waits for a descriptor whose event has come.
    #[inline]
    pub(super) fn unwoken_io_class(&self) -> Option<TimerClass> {
        self.reactor.unwoken_class().map(class_at)
    }

    pub(super) fn wake_more_io_waiters(&self) {
        self.with_io_time(|| self.reactor.wake_more());
    }

    /// Follows a host's wait, which is a sleep whose end the runtime does not see.
    pub(super) fn end_host_wait(&self) {
        if self.host_slept.take() && self.sched.wants_wake_times() {
            self.io_times.heard_all_at(self.clock().now());
        }
        self.reactor.end_host_wait();
    }
}

fn class_at(index: u8) -> TimerClass {
    TimerClass::from_index(index.into())
}
