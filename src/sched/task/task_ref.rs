//! A reference to a task that can be copied, sent anywhere, and outlive it.

use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::state::identity::{CANCELLED, ENDED, ROOT, SERIAL, WOKEN_BY_REF};
use super::{OwnedScheduler, Task, TaskError, TaskPtr};
use crate::sched::{Deadline, Priority, Urgency};

/// Refers to a task of any form, without owning it.
///
/// It comes from [`task::current`](crate::task::current) or
/// [`JoinHandle::task`](super::JoinHandle::task). Once the task has ended, every method answers
/// [`TaskError::NotFound`]; a later task that reuses its memory is never reached.
/// [`wake`](Self::wake) and [`cancel`](Self::cancel) work from any thread, and the rest on the
/// runtime's own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias("AbortHandle", "Id"))]
pub struct TaskRef {
    header: Option<TaskPtr>,
    serial: u64,
}

impl TaskRef {
    pub(in crate::sched) const ENDED: Self = Self { header: None, serial: 0 };

    #[inline]
    pub(crate) fn new(task: Task<'_>) -> Self {
        Self { header: Some(task.remote()), serial: task.header().identity.load(Relaxed) / SERIAL }
    }

    #[inline]
    pub(in crate::sched) fn of(task: Option<Task<'_>>) -> Self {
        task.map_or(Self::ENDED, Self::new)
    }

    /// Whether the task has yet to end.
    pub fn is_alive(&self) -> bool {
        self.alive().is_ok()
    }

    /// Makes the task ready. A waiting step task is called, whatever it waits for; a future is
    /// polled.
    pub fn wake(&self) -> Result<(), TaskError> {
        self.set_and_wake(WOKEN_BY_REF)
    }

    /// Cancels the task. This takes effect at its next turn, which comes at its own priority,
    /// or that of a more urgent task which waits for its end.
    ///
    /// An async task is dropped where it waits, and a step task is removed and never called
    /// again. A fiber that has started is resumed, and from then on its waits fail; its handle
    /// gets whatever it returns. Cancelling needs no memory.
    #[doc(alias = "abort")]
    pub fn cancel(&self) -> Result<(), TaskError> {
        if self.alive()?.1 & ROOT != 0 {
            return Err(TaskError::Root);
        }
        self.set_and_wake(CANCELLED)?;
        // Another thread's cancel gets here through the remote wake queue.
        let _is_remote = self.with(|task| task.on_cancelled());
        Ok(())
    }

    /// The priority that the task runs at: its own, or one that it has inherited, as from a waiter
    /// for a [mutex](crate::sync::Mutex) that it holds.
    pub fn priority(&self) -> Result<Priority, TaskError> {
        self.with(|task| task.priority())
    }

    /// Changes the task's priority. A ready task that changes level goes to the back of the new
    /// one.
    pub fn set_priority(&self, priority: Priority) -> Result<(), TaskError> {
        self.with(|task| task.set_priority(priority))
    }

    /// The task's name, if it was given one.
    pub fn name(&self) -> Result<Option<Cow<'static, str>>, TaskError> {
        self.with(|task| task.name())
    }

    /// How many of the task's jobs have missed their deadline.
    pub fn deadline_misses(&self) -> Result<u64, TaskError> {
        self.with(|task| {
            let mut deadline = task.deadline();
            deadline.count_if_late(task.scheduler().clock.now());
            deadline.misses()
        })
    }

    /// Makes the task's jobs follow its wakes again, now that its interval is gone.
    pub(crate) fn leave_ticks(&self) {
        let _has_ended = self.with(|task| task.edit_job(Deadline::leave_ticks));
    }

    /// Wakes the task as its waker would, so that a step task does not take it for
    /// [`wake`](Self::wake).
    pub(crate) fn wake_spuriously(&self) {
        if let Ok((task, _)) = self.alive() {
            task.wake();
        }
    }

    /// Whether the task is, or was, one of `sched`'s.
    pub(crate) fn belongs_to(&self, sched: &OwnedScheduler) -> bool {
        self.header.is_some_and(|task| task.belongs_to(sched))
    }

    #[inline]
    fn is_task_of(&self, identity: u64) -> bool {
        identity / SERIAL == self.serial && identity & ENDED == 0
    }

    #[inline]
    fn alive(&self) -> Result<(TaskPtr, u64), TaskError> {
        let found = self.header.map(|header| (header, header.identity().load(Acquire)));
        found.filter(|&(_, identity)| self.is_task_of(identity)).ok_or(TaskError::NotFound)
    }

    /// Calls `work` with the task itself, if it is alive and on this thread.
    #[inline]
    pub(in crate::sched) fn with<R>(
        &self,
        work: impl FnOnce(Task<'_>) -> R,
    ) -> Result<R, TaskError> {
        self.alive()?.0.with_local(work).ok_or(TaskError::WrongThread)
    }

    /// The task itself, if it is alive and has the scheduler of `other`.
    #[inline]
    pub(in crate::sched) fn beside<'a>(&self, other: Task<'a>) -> Option<Task<'a>> {
        self.alive().ok()?.0.beside(other)
    }

    /// Sets an identity bit if the header still holds this task, and wakes it to see the bit.
    fn set_and_wake(&self, bit: u64) -> Result<(), TaskError> {
        let (header, _) = self.alive()?;
        let marked = |identity| self.is_task_of(identity).then_some(identity | bit);
        header.identity().fetch_update(AcqRel, Relaxed, marked).map_err(|_| TaskError::NotFound)?;
        header.wake();
        Ok(())
    }

    /// If the task has been cancelled, makes it as urgent as `waiter`, which waits for its end.
    /// This may run wakers.
    #[cold]
    pub(crate) fn inherit_if_cancelled(&self, waiter: Self) {
        let _has_ended = self.with(|task| {
            task.notice_deferred_cancel();
            if let Some(waiter) = waiter.beside(task) {
                task.inherit_if_cancelled(waiter);
            }
        });
    }

    /// Replaces a donation that does not come through a mutex, unless the task has ended or is on
    /// another thread. This may run wakers.
    pub(crate) fn replace_donation(&self, old: Option<Urgency>, new: Option<Urgency>) {
        if old != new {
            let _is_out_of_reach = self.with(|task| task.replace_donation(old, new));
        }
    }
}

impl Task<'_> {
    /// Sets the bit alone. The wake is still to come.
    pub(super) fn mark_cancelled(self) {
        self.header().identity.fetch_or(CANCELLED, AcqRel);
    }

    /// Whether [`TaskRef::wake`] was called since this was last asked.
    #[inline]
    pub(crate) fn take_woken_by_ref(self) -> bool {
        self.header().identity.load(Relaxed) & WOKEN_BY_REF != 0
            && self.header().identity.fetch_and(!WOKEN_BY_REF, Acquire) & WOKEN_BY_REF != 0
    }
}

impl fmt::Debug for TaskRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TaskRef({})", self.serial)
    }
}
