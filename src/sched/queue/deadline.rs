//! A task's deadline: where its jobs begin and end, and how many ended late.
//!
//! The terms are those of real-time scheduling: a task is a sequence of *jobs*, each of which is
//! *released* at some time, and is due a relative deadline after that.

use std::time::Duration;

use crate::sched::Time;

/// A job that is this late loses its place in the order of deadlines.
const OVERDUE: Duration = Duration::from_millis(1);

/// What divides a task's life into jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum JobBoundary {
    /// A job runs from a wake to the next wait.
    #[default]
    Wakes,
    /// A tick's job, which runs until the task asks for another tick.
    InTick,
    BetweenTicks,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Deadline {
    relative: Option<Duration>,
    /// Overrides `relative` while it is set.
    absolute: Option<Time>,
    /// When the current job began, or the next tick's will.
    release: Time,
    boundary: JobBoundary,
    /// When the task last began to wait.
    waits_since: Time,
    /// A job is under way, or the next tick will release one, and it has not been counted as
    /// missed.
    in_time: bool,
    /// The job is scheduled as if it had no deadline. Its stale one would outrank all others for
    /// ever.
    is_overdue: bool,
    misses: u64,
}

impl Deadline {
    pub(in crate::sched) fn new(
        relative: Option<Duration>,
        absolute: Option<Time>,
        now: Time,
    ) -> Self {
        Self { relative, absolute, release: now, in_time: true, ..Self::default() }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.relative.is_some() || self.absolute.is_some()
    }

    pub(crate) fn due(&self) -> Time {
        let relative = self.relative.map(|relative| self.release + relative);
        self.absolute.or(relative).unwrap_or(Time::NEVER)
    }

    /// The deadline that the task is ordered by.
    pub(in crate::sched) fn scheduled_due(&self) -> Time {
        if self.is_overdue { Time::NEVER } else { self.due() }
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.is_overdue
    }

    /// The first time at which another job counts as missed, unless it ends before.
    pub(in crate::sched) fn next_miss(&self) -> Time {
        if self.in_time { self.due() + Duration::from_nanos(1) } else { Time::NEVER }
    }

    /// When the job that is under way, or that the next tick will release, is due.
    pub(crate) fn pending(&self, is_blocked: bool) -> Option<Time> {
        let is_between_jobs =
            is_blocked && self.boundary == JobBoundary::Wakes && self.absolute.is_none();
        (self.is_set() && !is_between_jobs).then(|| self.due())
    }

    pub(crate) fn release(&self) -> Time {
        self.release
    }

    pub(crate) fn misses(&self) -> u64 {
        self.misses
    }

    /// Ends the current job, and begins one with this absolute deadline or the relative one.
    pub(crate) fn set_absolute(&mut self, absolute: Option<Time>, now: Time) {
        self.count_if_late(now);
        self.absolute = absolute;
        if self.boundary == JobBoundary::Wakes {
            self.release = now;
        }
        (self.in_time, self.is_overdue) = (true, false);
    }

    pub(in crate::sched) fn waits_since(&self) -> Time {
        self.waits_since
    }

    pub(in crate::sched) fn on_wake(&mut self, release: Time) {
        if self.boundary == JobBoundary::Wakes {
            self.begin_job(release);
        }
    }

    /// Whether [`on_yield`](Self::on_yield) would change anything.
    pub(in crate::sched) fn turns_overdue(&self, now: Time) -> bool {
        now > self.scheduled_due() + OVERDUE
    }

    pub(in crate::sched) fn on_yield(&mut self, now: Time) {
        self.count_if_late(now);
        self.is_overdue |= self.turns_overdue(now);
    }

    pub(in crate::sched) fn on_wait(&mut self, now: Time) {
        self.on_yield(now);
        self.waits_since = now;
        if self.boundary == JobBoundary::Wakes {
            self.end_job();
        }
    }

    /// The task asks for a tick that is due at `due`, which ends its job.
    pub(crate) fn await_tick(&mut self, due: Time, now: Time) {
        self.count_if_late(now);
        // A task that awaits several intervals is released by the first of them.
        if self.boundary != JobBoundary::BetweenTicks || due < self.release {
            self.begin_job(due);
        }
        self.boundary = JobBoundary::BetweenTicks;
    }

    /// The task gets the tick that was due at `due`. The `skipped` ticks before it, a `period`
    /// apart, never ran: each is a miss if its deadline has passed.
    pub(crate) fn on_tick(&mut self, due: Time, skipped: u64, period: Duration, now: Time) {
        // The job of the first of these ticks may have been counted already, as its deadline
        // passed.
        let was_counted = self.boundary == JobBoundary::BetweenTicks && !self.in_time;
        if let (Some(relative), None) = (self.relative, self.absolute) {
            let time_left = (due + relative) - now;
            let still_in_time = time_left.as_nanos().checked_div(period.as_nanos()).unwrap_or(0);
            self.misses += skipped.saturating_sub(still_in_time as u64 + u64::from(was_counted));
        }
        if !was_counted || due != self.release {
            self.begin_job(due);
        }
        self.boundary = JobBoundary::InTick;
    }

    /// The task's interval is gone, so its jobs follow its wakes again.
    pub(in crate::sched) fn leave_ticks(&mut self) {
        if self.boundary == JobBoundary::BetweenTicks {
            self.end_job();
        }
        self.boundary = JobBoundary::Wakes;
    }

    /// An absolute deadline is one job, however often the task waits or ticks.
    fn begin_job(&mut self, release: Time) {
        self.release = release;
        if self.absolute.is_none() {
            (self.in_time, self.is_overdue) = (true, false);
        }
    }

    fn end_job(&mut self) {
        self.in_time &= self.absolute.is_some();
    }

    pub(in crate::sched) fn count_if_late(&mut self, now: Time) {
        if now >= self.next_miss() {
            self.misses += 1;
            self.in_time = false;
        }
    }
}
