//! The points at which a scheduler tells diagnostics what it does. With no observer, each costs one
//! branch at most.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::resume_unwind;
use std::rc::Rc;
use std::task::Poll;

use arrayvec::ArrayVec;

use super::{Deadline, Priority, Scheduler, Site, Task, Time, WaitReason, with_current};
use crate::util::unwind;

/// How many of a poll's waits are kept.
const MAX_WAITS: usize = 8;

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
    /// For the metrics: the index of the task's name, and the priority at which it is counted as ready.
    pub(crate) name_index: Cell<Option<u16>>,
    pub(crate) counted_in: Cell<Option<Priority>>,
}

thread_local! {
    /// The length of the running task's `waits`. It is here so that a timeout can read it in one load.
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
}

impl ObserverSlot {
    pub(super) fn new(observer: Option<Rc<dyn Observer>>) -> Self {
        Self { is_set: Cell::new(observer.is_some()), observer: RefCell::new(observer) }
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
        details.ready_at.set(task.scheduler().clock.now());
        self.on_queued(task);
    }

    /// A task that was blocked is ready. One that a timer woke has been since that was due.
    #[cold]
    pub(super) fn on_wake(&self, task: Task<'_>) {
        let sched = task.scheduler();
        let woken_at = sched.timers.firing().unwrap_or_else(|| sched.clock.now());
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
        if polled.is_ready() {
            task.edit_job(|job| job.on_wait(now));
        }
        let has_yielded = polled.is_pending() && task.is_notified();
        after_poll(sched, task, polled);
        if has_yielded {
            self.on_queued(task);
        }
        // Hooks run outside any task, but the root is still current after its last poll.
        let current = sched.current();
        sched.current.set(None);
        if let Some(observer) = self.get() {
            observer.deliver(sched);
        }
        sched.current.set(current);
        if let Err(payload) = outcome {
            resume_unwind(payload);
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
        self.tell(|observer| observer.ended(task));
    }
}
