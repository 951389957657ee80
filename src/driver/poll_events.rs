//! Polling for I/O, timers and remote work while tasks are ready: between batches for their equals,
//! and between every two tasks while a blocked one would outrank them.
//!
//! One poller serves all priorities. While an urgent task waits for I/O, each poll for events drains
//! it, so an urgent event is only ever behind those that arrived during the last poll of a task.

use std::time::Duration;

use super::Driver;
use crate::reactor::{Interest, Registration, Timeout};
use crate::sched::{QueueClass, Task, Time, TimerClass};

/// The least time between two polls of the reactor, each of which is a system call: on behalf of a
/// task that would outrank the running ones, and otherwise.
const URGENT_IO_GAP: Duration = Duration::from_micros(2);
pub(super) const ROUTINE_IO_GAP: Duration = Duration::from_micros(25);

/// How long a listener backs off when the process is out of descriptors.
const BACKOFF: Duration = Duration::from_millis(10);

impl Driver {
    /// Polls for every kind of event, and returns a starved task if one is to run now.
    #[inline(never)]
    pub(super) fn between_batches(&self) -> Option<Task<'_>> {
        self.charge_guard();
        let now = self.clock().now();
        let follows_starved_task = self.event_interval.begin_next_batch(now);
        self.poll_events(now, now >= self.io_due(ROUTINE_IO_GAP));
        self.poll_injector(true);
        if follows_starved_task {
            return None;
        }
        let starved = self.starvation_guard.borrow_mut().sample(&self.sched, now)?;
        self.event_interval.give_batch_to_starved();
        Some(starved)
    }

    /// Charges the starvation guard for the last poll, if that was a starved task's.
    #[inline]
    pub(super) fn charge_guard(&self) {
        if let Some(start) = self.event_interval.take_uncharged() {
            self.starvation_guard.borrow_mut().charge(start, self.clock().now());
        }
    }

    /// Polls for events that could wake a task above `top`, and returns the top class afterwards.
    #[inline(never)]
    pub(super) fn poll_events_before(&self, top: QueueClass) -> Option<QueueClass> {
        self.poll_urgent_events(top);
        let top = self.sched.top()?;
        self.starvation_guard.borrow_mut().on_poll_of(top);
        Some(top)
    }

    /// Polls for a task that would outrank the running one, from inside that.
    #[inline]
    pub(super) fn poll_events_above_current(&self) {
        self.take_remote_work();
        if let Some(class) = self.sched.current_class()
            && self.sched.may_be_outranked(class)
        {
            self.poll_urgent_events(class);
        }
    }

    /// Polls for events if a timer is due, or I/O that could outrank `class` has not been asked for
    /// lately. Otherwise this costs one estimate of the time.
    #[inline]
    fn poll_urgent_events(&self, class: QueueClass) {
        let watches_io = self.sched.io_may_outrank(class);
        let io_due = if watches_io { self.io_due(URGENT_IO_GAP) } else { Time::NEVER };
        let due = self.sched.timers().earliest().min(io_due);
        if due != Time::NEVER && self.clock().now_or_later() >= due {
            let now = self.clock().now();
            self.poll_events(now, now >= io_due);
        }
    }

    /// Polls for every kind of event, and says whether a task is ready.
    pub(super) fn poll_events_now(&self) -> bool {
        self.poll_events(self.clock().now(), true);
        self.poll_injector(false);
        self.sched.top().is_some()
    }

    /// Makes the loop poll for events before it polls another task.
    pub(crate) fn end_batch(&self) {
        self.event_interval.end_batch();
    }

    /// Treats a descriptor as not ready for a moment, as its calls fail although it is.
    pub(crate) fn back_off(&self, registration: &Registration, interest: Interest) {
        registration.pause(&self.reactor, interest);
        self.backoff_until.update(|until| until.min(self.clock().now() + BACKOFF));
    }

    /// When the reactor may next be polled, if polls are to be `gap` apart.
    #[inline]
    pub(super) fn io_due(&self, gap: Duration) -> Time {
        if self.clock().is_virtual() {
            Time::ZERO
        } else {
            self.event_interval.io_polled_at() + gap
        }
    }

    /// Collects events in bounded portions, for as long as one that is left behind could be more
    /// urgent than everything that is ready or running.
    pub(super) fn poll_events(&self, mut now: Time, mut with_io: bool) {
        // A flood must not keep the loop here: hearing from each descriptor once is enough.
        let mut drains = None;
        loop {
            self.take_remote_work();
            if with_io {
                self.poll_io(Timeout::Zero);
            }
            let unfired = self.fire_timers(now);
            let best = self.sched.top().max(self.sched.current_class());
            let io_matters = best.is_none_or(|best| self.sched.io_may_outrank(best));
            let must_drain = io_matters
                && self.reactor.is_backlogged()
                && drains.get_or_insert_with(|| 0..self.reactor.polls_to_drain()).next().is_some();
            if !must_drain && unfired <= best.map(QueueClass::timer_class) {
                return;
            }
            now = self.clock().now();
            with_io = must_drain || io_matters && now >= self.io_due(URGENT_IO_GAP);
        }
    }

    /// Fires some of the timers that are due, and returns the most urgent class of the rest.
    #[inline]
    pub(super) fn fire_timers(&self, now: Time) -> Option<TimerClass> {
        if now >= self.backoff_until.get() {
            self.backoff_until.set(Time::NEVER);
            self.reactor.resume_paused();
        }
        let timers = self.sched.timers();
        if now >= timers.earliest() { timers.fire(self.clock(), now) } else { None }
    }

    #[inline]
    pub(super) fn poll_io(&self, timeout: Timeout) {
        let timeout = if self.offload.poll_ring() { Timeout::Zero } else { timeout };
        // Tasks are stamped with the clock's last reading as they wake, so take one after any sleep.
        self.reactor.poll(timeout, || {
            if !matches!(timeout, Timeout::Zero) {
                self.clock().now();
            }
        });
        self.offload.poll_ring();
        self.event_interval.set_io_polled_at(self.clock().last());
    }

    /// Takes in what other threads have sent: wakes, and spawns.
    #[inline]
    pub(super) fn take_remote_work(&self) {
        self.sched.take_remote_wakes();
        if self.sched.has_remote_work() {
            self.injector.poll(self, false);
        }
    }

    /// Asks the injector for work even if no other thread has signalled any.
    #[inline]
    pub(super) fn poll_injector(&self, is_between_batches: bool) {
        if self.injector.is_in_use() {
            self.injector.poll(self, is_between_batches);
        } else {
            self.sched.set_has_remote_work(false);
        }
    }
}
