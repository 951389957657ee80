//! Polling for I/O, timers and remote work while tasks are ready: between batches for their equals,
//! and between every two tasks while a blocked one would outrank them.
//!
//! Whatever comes in crowds is served in bounded portions. The loop *catches up*, portion by
//! portion, for as long as a task that it has yet to wake could be more urgent than the ready ones.

use std::time::{Duration, Instant};

use super::Driver;
use crate::reactor::{Interest, Registration, Timeout};
use crate::sched::{QueueClass, Serve, Task, Time, TimerClass};

/// The least time between two polls of the reactor, each of which is a system call: on behalf of a
/// task that would outrank the running ones, and otherwise.
const URGENT_IO_GAP: Duration = Duration::from_micros(2);
pub(super) const ROUTINE_IO_GAP: Duration = Duration::from_micros(25);

/// How long a listener backs off when the process is out of descriptors.
const BACKOFF: Duration = Duration::from_millis(10);

/// Whether a poll for events has left work that must come before the next task.
#[derive(Clone, Copy, Default)]
struct Behind {
    with_io: bool,
    with_wakes: bool,
}

impl Driver {
    /// Ends the batch if its time is up. Returns a starved task if one is to run now.
    #[inline(never)]
    pub(super) fn between_strides(&self) -> Option<Task<'_>> {
        if self.event_interval.try_next_stride(|| self.clock().now_or_later()) {
            return None;
        }
        self.between_batches()
    }

    #[inline(never)]
    fn between_batches(&self) -> Option<Task<'_>> {
        self.end_starved_poll(|| self.clock().now());
        if self.rest.is_kept() {
            self.rest_if_due(Time::NEVER);
        }
        let now = self.clock().now();
        self.event_interval.begin_next_batch(now, self.could_be_late());

        // Each kind of event gets a portion, however many more urgent ones there are.
        let ready = self.sched.ready_count();
        if self.sched.has_deferred_wakes() {
            self.sched.wake_deferred();
        }
        if self.reactor.has_unwoken() {
            self.wake_more_io_waiters();
        }
        if now >= self.io_due(ROUTINE_IO_GAP) {
            self.poll_io(Timeout::Zero);
        }
        self.catch_up(now, false);
        let timers = self.sched.timers();
        if now >= timers.next_work() {
            timers.fire(now, Serve::MostOverdue);
            // A cascade must get on. But to wake tasks faster than they run would only spoil the
            // cache.
            if self.sched.ready_count() == ready {
                self.event_interval.end_batch_soon();
            }
        }
        self.sched.report_misses(now);
        self.poll_injector(true);

        let (starved, turn) = self.starvation_guard.borrow_mut().sample(&self.sched, now)?;
        self.budget.begin_starved_poll(turn, now);
        self.event_interval.end_batch();
        starved.notice_deferred_cancel();
        Some(starved)
    }

    /// Whether anything would be late if the polls of a batch grew long.
    #[inline]
    pub(super) fn could_be_late(&self) -> bool {
        self.sched.timers().next_work() != Time::NEVER
            || self.sched.has_io_users()
            || self.sched.has_several_ready_classes()
            || self.rest.is_kept()
    }

    /// Charges the starvation guard for the last poll, if that was a starved task's.
    #[inline]
    pub(super) fn end_starved_poll(&self, now: impl FnOnce() -> Time) {
        if let Some(began) = self.budget.end_starved_poll() {
            self.starvation_guard.borrow_mut().charge(now() - began);
        }
    }

    /// Polls for events that could wake a task above `top`, and then takes the most urgent task.
    /// `None` if a host's turn has ended first.
    #[inline(never)]
    pub(super) fn poll_events_and_pop(&self, top: Option<QueueClass>) -> Option<Task<'_>> {
        let due = top.map_or(Some(false), |top| self.urgent_events_due(top));
        if (due.is_some() || self.sched.has_deferred_wakes() || self.reactor.has_unwoken())
            && !self.catch_up(self.clock().last(), due == Some(true))
        {
            return None;
        }
        let top = self.sched.top()?;
        self.starvation_guard.borrow_mut().on_poll_of(top);
        let task = self.sched.pop(top);
        if self.sched.has_deferred_wakes() {
            task.notice_deferred_cancel();
        }
        Some(task)
    }

    /// Polls for events from inside the running task. True if the loop has yet to wake a task that
    /// could outrank it.
    #[inline]
    pub(super) fn poll_events_above_current(&self) -> bool {
        self.take_remote_work();
        let Some(class) = self.sched.current_class() else { return false };
        if !self.sched.may_be_outranked(class) {
            return false;
        }
        let outranks = |deferred: QueueClass| deferred.timer_class().may_outrank(Some(class));
        if self.sched.has_deferred_wakes() && self.sched.deferred_class().is_some_and(outranks) {
            return true;
        }
        self.urgent_events_due(class).is_some_and(|with_io| {
            let behind = self.poll_events(self.clock().last(), with_io);
            behind.with_io || behind.with_wakes
        })
    }

    /// `Some` if a timer is due, or I/O that could outrank `class` has not been asked for lately,
    /// and then it says whether the latter. Otherwise this costs one estimate of the time.
    #[inline]
    fn urgent_events_due(&self, class: QueueClass) -> Option<bool> {
        let watches_io = self.sched.io_may_outrank(class);
        let io_due = if watches_io { self.io_due(URGENT_IO_GAP) } else { Time::NEVER };
        let due = self.sched.timers().next_work().min(io_due);
        (due != Time::NEVER && self.clock().now_or_later() >= due)
            .then(|| self.clock().now() >= io_due)
    }

    /// Polls for every kind of event, and says whether a task is ready.
    pub(super) fn poll_events_now(&self) -> bool {
        let now = self.clock().now();
        self.poll_io(Timeout::Zero);
        self.catch_up(now, false);
        self.sched.report_misses(now);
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

    /// Polls for events until none is left that must come before the ready tasks. False if a host's
    /// turn has ended first. No task may be running.
    pub(super) fn catch_up(&self, mut now: Time, mut with_io: bool) -> bool {
        // A flood must not keep the loop here: hearing from each descriptor once is enough.
        let mut drains = None;
        loop {
            let behind = self.poll_events(now, with_io);
            let must_drain = behind.with_io
                && drains.get_or_insert_with(|| 0..self.reactor.polls_to_drain()).next().is_some();
            // A deferred wake comes before the ready tasks of its own class too, as it would have.
            let deferred = self.sched.has_deferred_wakes().then(|| self.sched.deferred_class());
            match deferred.filter(|class| class.is_none() || *class >= self.sched.top()) {
                Some(_) => self.sched.wake_deferred(),
                None if must_drain || behind.with_wakes => {}
                None => return true,
            }
            if self.turn_ends.get().is_some_and(|end| Instant::now() >= end) {
                return false;
            }
            now = self.clock().now();
            let io_matters = self.sched.top().is_none_or(|top| self.sched.io_may_outrank(top));
            with_io = must_drain || io_matters && now >= self.io_due(URGENT_IO_GAP);
        }
    }

    /// Serves one portion of each kind of event.
    fn poll_events(&self, now: Time, with_io: bool) -> Behind {
        let best = || self.sched.top().max(self.sched.current_class());
        let matters = |class: Option<TimerClass>| class.is_some_and(|it| it.may_outrank(best()));
        self.take_remote_work();
        if with_io {
            self.poll_io_above(best());
        }
        if matters(self.unwoken_io_class()) {
            self.wake_more_io_waiters();
        }
        let unfired = self.fire_timers(now);
        Behind {
            with_io: matters(self.unheard_io_class()),
            with_wakes: matters(unfired.max(self.unwoken_io_class())),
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
        if now >= timers.next_work() { timers.fire(now, Serve::MostUrgentFirst) } else { None }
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
