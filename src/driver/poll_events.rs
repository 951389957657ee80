//! Looking for wake-ups while tasks are ready: rarely for equals, and between every two polls for a
//! task that would outrank them.
//!
//! One poller serves all priorities. While an urgent task waits for I/O, each look drains it, so
//! an urgent event is only ever behind those that arrived during the last poll of a task.

use std::cell::Cell;
use std::time::Duration;

use super::Driver;
use crate::reactor::Timeout;
use crate::sched::{QueueClass, Task, Time, TimerClass};

/// A batch of polls shrinks or grows to take about this long.
const BATCH_TIME: Duration = Duration::from_micros(100);
const MAX_BATCH: u32 = 256;

/// The least time between two system calls that look for I/O: on behalf of a task that would
/// outrank the running ones, and otherwise.
const URGENT_IO_GAP: Duration = Duration::from_micros(2);
pub(super) const ROUTINE_IO_GAP: Duration = Duration::from_micros(25);

/// How long a listener rests when the process is out of descriptors.
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct EventInterval {
    batch: Cell<u32>,
    polls_left: Cell<u32>,
    batch_began: Cell<Time>,
    /// When the poller was last asked.
    polled_at: Cell<Time>,
    /// The batch is one turn that the starvation guard gave.
    is_guards_turn: Cell<bool>,
    /// The guard has yet to be charged for that turn.
    guard_owes: Cell<bool>,
    /// When paused descriptors are to be tried again.
    pub(super) resume_at: Cell<Option<Time>>,
    /// When the stacks that have stayed idle are to give their memory back.
    pub(super) trim_at: Cell<Option<Time>>,
}

impl EventInterval {
    /// Counts one poll.
    #[inline]
    pub(super) fn batch_is_over(&self) -> bool {
        self.polls_left.replace(self.polls_left.get().wrapping_sub(1)) == 0
    }

    #[inline]
    pub(super) fn begin_batch(&self, now: Time) {
        self.polls_left.set(self.batch.get());
        self.batch_began.set(now);
    }

    fn adapt(&self, took: Duration) {
        let fitting = u128::from(self.batch.get()) * BATCH_TIME.as_nanos() / took.as_nanos().max(1);
        self.batch.set((fitting.min(u128::from(self.batch.get()) * 2) as u32).clamp(1, MAX_BATCH));
    }
}

impl Driver {
    /// Looks for every kind of wake-up, and returns a starved task if it is to run now.
    #[inline(never)]
    pub(super) fn between_batches(&self) -> Option<Task> {
        self.charge_guard();
        let now = self.sched.clock.now();
        let was_guards_turn = self.pace.is_guards_turn.take();
        if !was_guards_turn {
            self.pace.adapt(now - self.pace.batch_began.get());
        }
        self.pace.begin_batch(now);
        self.look(now, self.io_is_due(now, ROUTINE_IO_GAP));
        self.poll_injector(true);
        if was_guards_turn {
            return None;
        }
        let starved = self.guard.borrow_mut().sample(&self.sched, now)?;
        self.pace.is_guards_turn.set(true);
        self.pace.guard_owes.set(true);
        self.pace.polls_left.set(0);
        Some(starved)
    }

    /// Charges the guard for the last poll, if that was its turn.
    #[inline]
    pub(super) fn charge_guard(&self) {
        if self.pace.guard_owes.take() {
            self.guard.borrow_mut().charge(self.pace.batch_began.get(), self.sched.clock.now());
        }
    }

    /// Looks for a task that would outrank the top `lane`, and returns the lane to run after all.
    #[inline(never)]
    pub(super) fn poll_events_before(&self, lane: QueueClass) -> Option<QueueClass> {
        self.poll_urgent_events(lane);
        self.sched.top().inspect(|&lane| self.guard.borrow_mut().on_lesser_turn(lane))
    }

    /// Looks for the wake-up of a task that would outrank `lane`.
    #[inline]
    fn poll_urgent_events(&self, lane: QueueClass) {
        let (timer, watches_io) = (self.sched.timers().earliest(), self.sched.io_may_outrank(lane));
        let io_due = if watches_io { self.io_due(URGENT_IO_GAP) } else { Time::NEVER };
        let due = timer.min(io_due);
        if due != Time::NEVER && self.sched.clock.now_or_later() >= due {
            let now = self.sched.clock.now();
            self.look(now, now >= io_due);
        }
    }

    /// Looks for whatever has happened, and says whether a task is ready.
    pub(crate) fn poll_events_now(&self) -> bool {
        self.look(self.sched.clock.now(), true);
        self.poll_injector(false);
        self.sched.top().is_some()
    }

    /// As [`poll_urgent_events`](Self::poll_urgent_events) the running task, from inside it.
    #[inline]
    pub(super) fn poll_events_above_current(&self) {
        self.take_remote_work();
        if let Some(lane) = self.sched.current_class()
            && self.sched.may_be_outranked(lane)
        {
            self.poll_urgent_events(lane);
        }
    }

    /// Follows a look that lets the running task go on. One that tells it to give way ends no
    /// stretch, as a `block_on` inside the task would poll again and keep the thread.
    #[inline]
    pub(super) fn pass_checkpoint(&self) {
        if self.sched.is_observed() {
            self.sched.observe_checkpoint();
        }
    }

    /// Has the loop look around before its next poll.
    pub(crate) fn end_batch(&self) {
        self.pace.polls_left.set(0);
    }

    /// Has the reactor's paused descriptors tried again soon.
    pub(crate) fn resume_paused_later(&self) {
        let resume_at = self.pace.resume_at.get().unwrap_or_else(|| self.sched.clock.now() + PAUSE);
        self.pace.resume_at.set(Some(resume_at));
    }

    #[inline]
    pub(super) fn io_is_due(&self, now: Time, gap: Duration) -> bool {
        now >= self.io_due(gap)
    }

    #[inline]
    fn io_due(&self, gap: Duration) -> Time {
        if self.sched.clock.is_virtual() { Time::ZERO } else { self.pace.polled_at.get() + gap }
    }

    /// Collects wake-ups in bounded portions, for as long as one that is left behind could be more
    /// urgent than everything that is ready or running.
    pub(super) fn look(&self, mut now: Time, mut with_io: bool) {
        // A flood must not keep the loop here: hearing from each descriptor once is enough.
        let mut drains = None;
        loop {
            self.take_remote_work();
            if with_io {
                self.poll_io(Timeout::Zero);
            }
            let late_timers = self.fire_due(now);
            let best = self.sched.top().max(self.sched.current_class());
            let io_matters = best.is_none_or(|best| self.sched.io_may_outrank(best));
            let must_drain = io_matters
                && self.reactor.is_backlogged()
                && drains.get_or_insert_with(|| 0..self.reactor.polls_to_drain()).next().is_some();
            if !must_drain && late_timers <= best.map(QueueClass::band) {
                return;
            }
            now = self.sched.clock.now();
            with_io = must_drain || io_matters && self.io_is_due(now, URGENT_IO_GAP);
        }
    }

    /// Fires some of what is due, and returns the band of the timers left behind.
    #[inline]
    pub(super) fn fire_due(&self, now: Time) -> Option<TimerClass> {
        if self.pace.resume_at.get().is_some_and(|resume_at| now >= resume_at) {
            self.pace.resume_at.set(None);
            self.reactor.resume_paused();
        }
        (now >= self.sched.timers().earliest()).then(|| self.sched.fire_timers(now)).flatten()
    }

    #[inline]
    pub(super) fn poll_io(&self, timeout: Timeout) {
        let timeout = if self.serve_ring() { Timeout::Zero } else { timeout };
        // Tasks are stamped with the last reading as they wake, so take one after any sleep.
        self.reactor.poll(timeout, || {
            if !matches!(timeout, Timeout::Zero) {
                self.sched.clock.now();
            }
        });
        self.serve_ring();
        self.pace.polled_at.set(self.sched.clock.last());
    }
}
