//! The arithmetic of a period, shared by intervals and recurring step tasks.

use std::time::{Duration, Instant};

use crate::driver::Driver;
use crate::sched::{Deadline, TaskRef, Time};

/// What an [`Interval`](super::Interval) does when whole periods have gone by unticked.
///
/// With a period of 10, and the tick that is due at 10 asked for at 35:
///
/// | policy | ticks are due at | the first reports |
/// |---|---|---|
/// | `Skip` | 30, 40, 50 | 2 missed |
/// | `Burst` | 10, 20, 30, 40 | 0 missed |
/// | `Delay` | 30, 45, 55 | 2 missed |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(alias = "MissedTickBehavior")]
pub enum MissedTicks {
    /// Gives the latest tick that is due, and stays on the beat.
    #[default]
    Skip,
    /// Gives every tick, as fast as they are asked for.
    Burst,
    /// As `Skip`, but after a miss the beat starts again from the late tick.
    Delay,
}

/// One beat of an interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tick {
    due: Time,
    missed: u64,
}

impl Tick {
    /// When the tick was due. The time since then is how late it is.
    pub fn due(&self) -> Instant {
        self.due.into()
    }

    /// How many ticks were dropped between the last one and this.
    pub fn missed(&self) -> u64 {
        self.missed
    }
}

#[derive(Debug)]
pub(crate) struct Ticker {
    pub(crate) next: Time,
    pub(crate) period: Duration,
    pub(super) policy: MissedTicks,
    /// The task whose deadline follows these ticks.
    task: Option<TaskRef>,
}

impl Ticker {
    pub(crate) fn new(first: Time, period: Duration) -> Self {
        Self { next: first, period, policy: MissedTicks::default(), task: None }
    }

    /// Gives up the next tick, and the job that it would have released, for one a period from `now`.
    pub(super) fn restart(&mut self, now: Time) {
        self.next = now + self.period;
        self.set_task(None);
    }

    /// The running task asks for the next tick, which ends its job.
    #[inline]
    pub(crate) fn ask(&mut self, driver: &Driver) {
        let next = self.next;
        self.edit_deadline(driver, |job| job.await_tick(next, driver.clock().now()));
    }

    /// Gives the running task the tick that is due, and moves on to the next.
    pub(crate) fn take(&mut self, driver: &Driver, now: Time) -> Tick {
        let (late, period) = (now - self.next, self.period);
        let tick = match self.policy {
            MissedTicks::Skip | MissedTicks::Delay if late >= period => {
                let missed = late.as_nanos().checked_div(period.as_nanos()).unwrap_or(0);
                let since_due = late.as_nanos().checked_rem(period.as_nanos()).unwrap_or(0);
                Tick {
                    due: now.earlier_by(Duration::from_nanos(since_due as u64)),
                    missed: missed as u64,
                }
            }
            _ => Tick { due: self.next, missed: 0 },
        };
        let restarts = self.policy == MissedTicks::Delay && tick.missed > 0;
        self.next = if restarts { now } else { tick.due } + period;
        self.edit_deadline(driver, |job| job.on_tick(tick.due, tick.missed, period, now));
        tick
    }

    #[inline]
    fn edit_deadline(&mut self, driver: &Driver, edit: impl FnOnce(&mut Deadline)) {
        if let Some(task) = driver.current_task().filter(|task| task.deadline().is_set()) {
            self.set_task(Some(TaskRef::new(task)));
            task.edit_deadline(edit);
        }
    }

    fn set_task(&mut self, new: Option<TaskRef>) {
        if let Some(task) = std::mem::replace(&mut self.task, new).filter(|&old| Some(old) != new) {
            task.leave_ticks();
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.set_task(None);
    }
}
