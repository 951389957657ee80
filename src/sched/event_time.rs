//! When a task's wake-up was caused, which can be long before the loop hears of it. Jobs are
//! released at that time, and latencies count from it.

use super::{Scheduler, Task, Time, TimerClass};
use crate::util::unwind::Finally;

/// When the events that are being handed out happened, or else the earliest that they can have.
#[derive(Clone, Copy)]
pub(crate) struct EventTime {
    pub(crate) at: Time,
    /// A later time, for tasks above a class, as the loop has heard from their descriptors since.
    pub(crate) above: Option<(TimerClass, Time)>,
}

impl EventTime {
    #[inline]
    pub(crate) fn at(at: Time) -> Self {
        Self { at, above: None }
    }
}

impl Scheduler {
    /// Dates the wakes and spawns of `work` back to `time`. A virtual clock stands still for what
    /// happens outside, so the caller must not pass it a real time.
    #[inline]
    pub(crate) fn with_event_time<R>(&self, time: EventTime, work: impl FnOnce() -> R) -> R {
        let outer = self.event_time.replace(Some(time));
        let _restore = Finally(|| self.event_time.set(outer));
        work()
    }

    /// Changes the time of the enclosing [`with_event_time`](Self::with_event_time).
    pub(crate) fn set_event_time(&self, time: EventTime) {
        self.event_time.update(|old| old.and(Some(time)));
    }

    /// When the wake or spawn of `task` that is under way was caused. Only a timer can have been
    /// due before the task began to wait, which was at `waits_since`.
    pub(super) fn time_of_cause(&self, task: Task<'_>, waits_since: Time) -> Time {
        let Some(EventTime { at, above }) = self.event_time.get() else {
            return self.timers.firing().unwrap_or_else(|| self.clock.now());
        };
        let later = above.filter(|&(class, _)| task.class().timer_class() > class);
        later.map_or(at, |(_, time)| time).max(waits_since)
    }
}
