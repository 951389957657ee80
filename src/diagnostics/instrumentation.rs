//! The scheduler's observer, which feeds whichever diagnostics are switched on.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::collector::Collector;
use super::recorder::{Event, Recorder};
use super::watchdog::{Callback, Watchdog};
use super::{DeadlineMiss, LongPoll, TaskInfo};
use crate::sched::{Deadline, Observer, Scheduler, SchedulerConfig, Task, Time};

type Hook<R> = Box<dyn Fn(&R)>;

/// `runtime::Builder` documents each setting.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) task_details: bool,
    pub(crate) metrics: bool,
    pub(crate) recorded_events: Option<usize>,
    pub(crate) on_long_poll: Option<(Duration, Hook<LongPoll>)>,
    pub(crate) on_deadline_miss: Option<Hook<DeadlineMiss>>,
    pub(crate) watchdog: Option<(Duration, Callback)>,
}

impl Settings {
    /// Gives a new scheduler an observer, if any setting needs that. `is_fixed` makes all memory now.
    pub(crate) fn apply(self, sched: &mut SchedulerConfig, is_fixed: bool) -> io::Result<()> {
        let is_wanted = self.task_details
            || self.metrics
            || self.recorded_events.is_some()
            || self.on_long_poll.is_some()
            || self.on_deadline_miss.is_some()
            || self.watchdog.is_some()
            || sched.shuffle_seed.is_some();
        if is_wanted {
            let observer = Instrumentation {
                collector: self.metrics.then(|| Collector::new(is_fixed).into()),
                recorder: self.recorded_events.map(Recorder::new).transpose()?,
                watchdog: self
                    .watchdog
                    .map(|(limit, it)| Watchdog::start(limit, it, sched.virtual_clock))
                    .transpose()?,
                on_long_poll: self.on_long_poll,
                on_deadline_miss: self.on_deadline_miss,
                ..Instrumentation::default()
            };
            sched.observer = Some(Rc::new(observer));
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Instrumentation {
    pub(super) collector: Option<RefCell<Collector>>,
    pub(super) recorder: Option<Recorder>,
    watchdog: Option<Watchdog>,
    on_long_poll: Option<(Duration, Hook<LongPoll>)>,
    on_deadline_miss: Option<Hook<DeadlineMiss>>,
    poll_began: Cell<Time>,
    /// A stretch is a part of a poll with no checkpoint in it.
    stretch_began: Cell<Time>,
    longest_stretch: Cell<Duration>,
    /// What the hooks have yet to hear of the last poll.
    long_poll: Cell<Option<LongPoll>>,
    miss: Cell<Option<DeadlineMiss>>,
}

impl Instrumentation {
    pub(super) fn of(sched: &Scheduler) -> Option<Rc<Self>> {
        (sched.observer()? as Rc<dyn Any>).downcast().ok()
    }

    fn collect(&self, update: impl FnOnce(&mut Collector)) {
        if let Some(collector) = &self.collector {
            update(&mut collector.borrow_mut());
        }
    }

    fn end_stretch(&self, now: Time) -> Duration {
        let stretch = now - self.stretch_began.replace(now);
        self.longest_stretch.update(|longest| longest.max(stretch));
        self.longest_stretch.get()
    }
}

impl Observer for Instrumentation {
    fn spawned(&self, task: Task<'_>) {
        self.collect(|collector| collector.spawned(task));
    }

    fn queued(&self, task: Task<'_>) {
        self.collect(|collector| collector.queued(task));
    }

    fn poll_begins(&self, task: Task<'_>, now: Time) {
        self.poll_began.set(now);
        self.stretch_began.set(now);
        self.longest_stretch.set(Duration::ZERO);
        self.collect(|collector| collector.poll_begins(task, now - task.details().ready_at.get()));
        if let Some(recorder) = &self.recorder {
            recorder.poll_begins(task, now);
        }
        if let Some(watchdog) = &self.watchdog {
            watchdog.poll_begins(task, now);
        }
    }

    fn checkpoint(&self, now: Time) {
        self.end_stretch(now);
        if let Some(watchdog) = &self.watchdog {
            watchdog.checkpoint(now);
        }
    }

    fn poll_ends(&self, task: Task<'_>, now: Time, is_last: bool) {
        if let Some(watchdog) = &self.watchdog {
            watchdog.poll_ends();
        }
        self.collect(|collector| collector.poll_ends(task, now - self.poll_began.get()));
        if let Some(recorder) = &self.recorder {
            recorder.poll_ends(task, now, is_last);
        }
        let duration = self.end_stretch(now);
        if self.on_long_poll.as_ref().is_some_and(|(limit, _)| duration > *limit) {
            let task = TaskInfo::of(task);
            self.long_poll.set(Some(LongPoll { task, duration, is_ongoing: false }));
        }
    }

    fn missed(&self, task: Task<'_>, job: Deadline, jobs: u64, now: Time) {
        let (released, due) = (job.release(), job.due());
        self.collect(|collector| collector.missed(task, jobs));
        if let Some(recorder) = &self.recorder {
            recorder.push(Event::Miss { number: task.number(), due, noticed: now, jobs });
        }
        if self.on_deadline_miss.is_some() {
            let mut miss = self.miss.take().unwrap_or_else(|| DeadlineMiss {
                task: TaskInfo::of(task),
                released: released.into(),
                due: due.into(),
                late: now - due,
                jobs: 0,
            });
            miss.jobs += jobs;
            self.miss.set(Some(miss));
        }
    }

    fn ended(&self, task: Task<'_>) {
        self.collect(|collector| collector.leave_queue(task));
        if let Some(recorder) = &self.recorder {
            recorder.ended(task);
        }
    }

    fn deliver(&self, sched: &Scheduler) {
        if let Some(((_, hook), report)) = self.on_long_poll.as_ref().zip(self.long_poll.take()) {
            sched.report_panic_in(|| hook(&report));
        }
        if let Some((hook, report)) = self.on_deadline_miss.as_ref().zip(self.miss.take()) {
            sched.report_panic_in(|| hook(&report));
        }
    }
}
