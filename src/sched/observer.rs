//! The moments at which a scheduler tells an observer what it does. Without one, each is one branch
//! at most.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::task::Poll;

use arrayvec::ArrayVec;

use super::header::Task;
use super::{Deadline, Priority, Scheduler, Time, Wait};

/// Where in the source a task was spawned.
pub(crate) type Site = &'static Location<'static>;

/// How many of a poll's waits are kept.
const WAITS: usize = 8;

/// Only [`deliver`](Self::deliver) may run user code.
pub(crate) trait Observer: Any {
    fn spawned(&self, task: Task);

    /// The task has joined a ready queue, or moved to another.
    fn queued(&self, task: Task);

    fn poll_begins(&self, task: Task, now: Time);

    /// The running task has looked for more urgent work.
    fn checkpoint(&self, now: Time);

    fn poll_ends(&self, task: Task, now: Time, is_last: bool);

    /// `count` jobs have turned out late, of which `job` was the first.
    fn missed(&self, task: Task, job: Deadline, count: u64, now: Time);

    fn ended(&self, task: Task);

    /// Comes between two polls.
    fn deliver(&self, sched: &Scheduler);
}

/// What is known of a task only under an observer.
#[derive(Default)]
pub(crate) struct TaskDetails {
    pub(crate) site: Cell<Option<Site>>,
    /// When the task last became ready. While it is blocked, when its last poll ended.
    pub(crate) ready_at: Cell<Time>,
    /// What its last poll began, or went on, to wait for.
    pub(crate) waits: RefCell<ArrayVec<Wait, WAITS>>,
    /// For the observer: which account the task's name has, and which queue it is counted in.
    pub(crate) account: Cell<Option<u16>>,
    pub(crate) counted_in: Cell<Option<Priority>>,
}

impl Task {
    /// The notes of a task whose scheduler is observed.
    pub(crate) fn notes(self) -> &'static TaskDetails {
        self.home.slots.extras_of(self).notes()
    }
}

impl Scheduler {
    #[inline(always)]
    pub(crate) fn is_observed(&self) -> bool {
        self.is_observed.get()
    }

    pub(crate) fn observer(&self) -> Option<Rc<dyn Observer>> {
        self.observer.borrow().clone()
    }

    pub(super) fn set_observer(&self, observer: Option<Rc<dyn Observer>>) {
        self.is_observed.set(observer.is_some());
        self.track_timer_wakes(false);
        self.observer.replace(observer);
    }

    fn tell(&self, event: impl FnOnce(&dyn Observer)) {
        self.observer.borrow().as_deref().map(event);
    }

    /// TaskDetails that the running task waits for something.
    #[inline(always)]
    pub(crate) fn note_wait(&self, wait: impl FnOnce() -> Wait) {
        if self.is_observed() {
            self.keep_wait(wait());
        }
    }

    /// How many waits the running task has noted in this poll.
    #[inline(always)]
    pub(crate) fn waits_noted(&self) -> usize {
        let task = self.current().filter(|_| self.is_observed());
        task.map_or(0, |task| task.notes().waits.borrow().len())
    }

    /// The running task has given up all its waits but the first `kept`.
    pub(crate) fn forget_waits(&self, kept: usize) {
        let task = self.current().filter(|_| self.is_observed());
        task.inspect(|task| task.notes().waits.borrow_mut().truncate(kept));
    }

    #[cold]
    fn keep_wait(&self, wait: Wait) {
        let Some(task) = self.current() else { return };
        let mut waits = task.notes().waits.borrow_mut();
        if !waits.contains(&wait) {
            let _too_many = waits.try_push(wait);
        }
    }

    #[cold]
    pub(super) fn observe_spawn(&self, task: Task, site: Option<Site>) {
        let notes = task.notes();
        notes.site.set(site);
        notes.waits.borrow_mut().clear();
        self.tell(|observer| observer.spawned(task));
        notes.ready_at.set(self.clock.now());
        self.observe_queueing(task);
    }

    /// A task that was blocked is ready. One that a timer woke has been since that was due.
    #[cold]
    pub(super) fn observe_wake(&self, task: Task) {
        let ready_at = &task.notes().ready_at;
        ready_at.set(self.firing.get().unwrap_or_else(|| self.clock.now()).max(ready_at.get()));
        self.observe_queueing(task);
    }

    #[cold]
    pub(super) fn observe_queueing(&self, task: Task) {
        self.ready.shuffle_in(task);
        self.tell(|observer| observer.queued(task));
    }

    /// Makes one poll of `task`, which `conclude` then queues, parks or ends.
    #[cold]
    pub(super) fn observe_turn(
        &self,
        task: Task,
        poll: &mut dyn FnMut() -> Poll<()>,
        conclude: fn(&Self, Task, Poll<()>),
    ) {
        task.notes().waits.borrow_mut().clear();
        self.tell(|observer| observer.poll_begins(task, self.clock.now()));
        // A panic of the root comes out of `block_on`, but its poll has ended all the same.
        let outcome = catch_unwind(AssertUnwindSafe(poll));
        let polled = *outcome.as_ref().unwrap_or(&Poll::Ready(()));
        let now = self.clock.now();
        self.tell(|observer| observer.poll_ends(task, now, polled.is_ready()));
        task.notes().ready_at.set(now);
        if polled.is_ready() {
            self.edit_job(task, |job| job.on_wait(now));
        }
        let has_yielded = polled.is_pending() && task.is_woken();
        conclude(self, task, polled);
        if has_yielded {
            self.observe_queueing(task);
        }
        // The root is still the current task after its last poll.
        let current = self.current.take();
        self.observer().inspect(|observer| observer.deliver(self));
        self.current.set(current);
        outcome.map_or_else(|payload| resume_unwind(payload), drop);
    }

    #[cold]
    pub(crate) fn observe_checkpoint(&self) {
        if self.current().is_some() {
            self.tell(|observer| observer.checkpoint(self.clock.now()));
        }
    }

    #[cold]
    pub(super) fn observe_misses(&self, task: Task, job: Deadline, count: u64) {
        self.tell(|observer| observer.missed(task, job, count, self.clock.last()));
    }

    #[cold]
    pub(super) fn observe_end(&self, task: Task) {
        self.tell(|observer| observer.ended(task));
    }
}
