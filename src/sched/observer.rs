//! The points at which a scheduler tells diagnostics what it does. With no observer, each costs one
//! branch at most.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::resume_unwind;
use std::rc::Rc;
use std::task::Poll;

use arrayvec::ArrayVec;

use super::queue::{MissWatch, MissWatchEntry};
use super::{Deadline, Priority, Scheduler, Site, Task, TaskRef, Time, WaitReason, with_current};
use crate::util::unwind;

/// How many of a poll's waits are kept.
const MAX_WAITS: usize = 8;

/// How many misses are reported between two polls. Each calls the user's hook.
const MISSES_PER_CALL: usize = 16;

/// Only [`deliver`](Self::deliver) may run user code.
pub(crate) trait Observer: Any {
    fn spawned(&self, task: Task<'_>);

    /// The task has joined the run queue, or moved within it.
    fn queued(&self, task: Task<'_>);

    fn poll_begins(&self, task: Task<'_>, now: Time);

    /// The running task has checked for more urgent work, and goes on.
    fn checkpoint(&self, now: Time);

    fn poll_ends(&self, task: Task<'_>, now: Time, is_last: bool);

    /// `count` jobs have turned out late, of which `job` was the first.
    fn missed(&self, task: Task<'_>, job: Deadline, count: u64, now: Time);

    fn ended(&self, task: Task<'_>);

    /// Comes between two polls, and calls the user's hooks.
    fn deliver(&self, sched: &Scheduler);
}

/// What is known of a task only under an observer.
#[derive(Default)]
pub(crate) struct TaskDetails {
    pub(crate) site: Cell<Option<Site>>,
    /// When the task last became ready. While it is blocked, when its last poll ended.
    pub(crate) ready_at: Cell<Time>,
    /// What its last poll began, or went on, to wait for.
    pub(crate) waits: RefCell<ArrayVec<WaitReason, MAX_WAITS>>,
    /// For the metrics: the index of the task's name, and the priority at which it is counted as
    /// ready.
    pub(crate) name_index: Cell<Option<u16>>,
    pub(crate) counted_in: Cell<Option<Priority>>,
    pub(super) miss_watch: MissWatchEntry,
}

thread_local! {
    /// The length of the running task's `waits`. It is here so that a timeout can read it in one
    /// load.
    static WAITS_NOTED: Cell<usize> = const { Cell::new(0) };
}

/// How many waits the running task had noted at some point of its poll.
#[derive(Clone, Copy, Default)]
pub(crate) struct WaitMark(usize);

impl WaitMark {
    #[inline]
    pub(crate) fn now() -> Self {
        Self(WAITS_NOTED.get())
    }

    /// Says that the running task has given up the waits that it noted after this mark.
    #[cold]
    pub(crate) fn forget_later_waits(self) {
        with_current(|sched| {
            if let Some(task) =
                sched.filter(|sched| sched.is_observed()).and_then(Scheduler::current)
            {
                edit_waits(task, |waits| waits.truncate(self.0));
            }
        });
    }
}

fn edit_waits(task: Task<'_>, edit: impl FnOnce(&mut ArrayVec<WaitReason, MAX_WAITS>)) {
    let mut waits = task.details().waits.borrow_mut();
    edit(&mut waits);
    WAITS_NOTED.set(waits.len());
}

/// A scheduler's observer, if it has one. Callers test [`is_set`](Self::is_set) first.
pub(super) struct ObserverSlot {
    is_set: Cell<bool>,
    observer: RefCell<Option<Rc<dyn Observer>>>,
    pub(super) miss_watch: MissWatch,
}

impl ObserverSlot {
    pub(super) fn new(observer: Option<Rc<dyn Observer>>) -> Self {
        let (is_set, miss_watch) = (Cell::new(observer.is_some()), MissWatch::default());
        Self { is_set, observer: RefCell::new(observer), miss_watch }
    }

    #[inline]
    pub(super) fn is_set(&self) -> bool {
        self.is_set.get()
    }

    pub(super) fn get(&self) -> Option<Rc<dyn Observer>> {
        self.observer.borrow().clone()
    }

    pub(super) fn take(&self) -> Option<Rc<dyn Observer>> {
        self.is_set.set(false);
        self.observer.take()
    }

    fn tell(&self, event: impl FnOnce(&dyn Observer)) {
        if let Some(observer) = self.observer.borrow().as_deref() {
            event(observer);
        }
    }

    #[cold]
    pub(super) fn on_wait(&self, task: Task<'_>, reason: WaitReason) {
        edit_waits(task, |waits| {
            if !waits.contains(&reason) {
                let _too_many = waits.try_push(reason);
            }
        });
    }

    #[cold]
    pub(super) fn on_spawn(&self, task: Task<'_>, site: Option<Site>) {
        let details = task.details();
        details.site.set(site);
        details.waits.borrow_mut().clear();
        self.tell(|observer| observer.spawned(task));
        details.ready_at.set(task.scheduler().time_of_cause(task, Time::ZERO));
        self.miss_watch.set(task, task.deadline().next_miss());
        self.on_queued(task);
    }

    /// A task that was blocked is ready. It has been since its wake-up was caused.
    #[cold]
    pub(super) fn on_wake(&self, task: Task<'_>) {
        let woken_at = task.scheduler().time_of_cause(task, Time::ZERO);
        task.details().ready_at.update(|blocked_at| blocked_at.max(woken_at));
        self.on_queued(task);
    }

    #[cold]
    pub(super) fn on_queued(&self, task: Task<'_>) {
        task.scheduler().run_queue.shuffle_in(task);
        self.tell(|observer| observer.queued(task));
    }

    /// Makes one poll of `task`, which `after_poll` then queues, blocks or ends.
    #[cold]
    pub(super) fn around_poll(
        &self,
        task: Task<'_>,
        poll: &mut dyn FnMut() -> Poll<()>,
        after_poll: fn(&Scheduler, Task<'_>, Poll<()>),
    ) {
        let sched = task.scheduler();
        edit_waits(task, ArrayVec::clear);
        self.tell(|observer| observer.poll_begins(task, sched.clock.now()));
        // A panic of the root comes out of `block_on`, but its poll has ended all the same.
        let outcome = unwind::catch(poll);
        let polled = *outcome.as_ref().unwrap_or(&Poll::Ready(()));
        let now = sched.clock.now();
        self.tell(|observer| observer.poll_ends(task, now, polled.is_ready()));
        task.details().ready_at.set(now);
        if task.deadline().next_miss() <= now {
            task.edit_job(|job| job.count_if_late(now));
        }
        let has_yielded = polled.is_pending() && task.is_notified();
        after_poll(sched, task, polled);
        if has_yielded {
            self.on_queued(task);
        }
        // Hooks run outside any task, but the root is still current after its last poll.
        let current = sched.current();
        sched.current.set(None);
        self.deliver(sched);
        sched.current.set(current);
        if let Err(payload) = outcome {
            resume_unwind(payload);
        }
    }

    fn deliver(&self, sched: &Scheduler) {
        if let Some(observer) = self.get() {
            observer.deliver(sched);
        }
    }

    /// Counts and reports some of the jobs whose deadlines have passed. No task may be running.
    #[cold]
    pub(super) fn report_misses(&self, sched: &Scheduler, now: Time) {
        for _ in 0..MISSES_PER_CALL {
            let Some((task, _)) = self.miss_watch.first().filter(|&(_, at)| at <= now) else {
                break;
            };
            // A task that is about to run is not kept waiting for the hook. Its poll reports it.
            if sched.top().is_some_and(|top| TaskRef::new(sched.run_queue.peek(top)) == task) {
                break;
            }
            let counted = task.with(|task| task.edit_job(|job| job.count_if_late(now)));
            debug_assert!(counted.is_ok(), "a task ended while it was watched");
            self.deliver(sched);
        }
    }

    #[cold]
    pub(super) fn on_checkpoint(&self, sched: &Scheduler) {
        if sched.current().is_some() {
            self.tell(|observer| observer.checkpoint(sched.clock.now()));
        }
    }

    #[cold]
    pub(super) fn on_misses(&self, task: Task<'_>, job: Deadline, count: u64) {
        self.tell(|observer| observer.missed(task, job, count, task.scheduler().clock.last()));
    }

    #[cold]
    pub(super) fn on_end(&self, task: Task<'_>) {
        self.miss_watch.set(task, Time::NEVER);
        self.tell(|observer| observer.ended(task));
    }
}
