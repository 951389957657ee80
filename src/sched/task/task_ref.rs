//! A reference to a task that can be copied, sent anywhere, and outlive it.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::header::identity::{CANCELLED, ENDED, NUDGED, ROOT, SERIAL};
use super::header::{RemoteTask, Task};
use super::inbox::Linked;
use super::{Deadline, Priority, Scheduler, TaskError};

/// Refers to a task of any form, without owning it.
///
/// It comes from [`task::current`](crate::task::current) or
/// [`JoinHandle::task`](super::JoinHandle::task). Once the task has ended, every method answers
/// [`TaskError::NotFound`]; a later task that reuses its memory is never reached.
/// [`wake`](Self::wake) and [`cancel`](Self::cancel) work from any thread, and the rest on the
/// runtime's own.
#[derive(Clone, Copy)]
pub struct TaskRef {
    header: Option<RemoteTask>,
    serial: u64,
}

impl TaskRef {
    pub(super) const ENDED: Self = Self { header: None, serial: 0 };

    #[inline]
    pub(crate) fn new(task: Task) -> Self {
        Self { header: Some(task.remote()), serial: task.identity.load(Relaxed) / SERIAL }
    }

    #[inline]
    pub(super) fn of(task: Option<Task>) -> Self {
        task.map_or(Self::ENDED, Self::new)
    }

    /// Whether the task has yet to end.
    pub fn is_alive(&self) -> bool {
        self.alive().is_ok()
    }

    /// Makes the task ready. A waiting step task is called, whatever it waits for; a future is
    /// polled.
    pub fn wake(&self) -> Result<(), TaskError> {
        self.mark(NUDGED)
    }

    /// Cancels the task. This takes effect at its next turn, which comes at its own priority.
    ///
    /// An async task is dropped where it waits, and a step task is removed and never called
    /// again. A fiber that has started is resumed, and from then on its waits fail; its handle
    /// gets whatever it returns. Cancelling needs no memory.
    pub fn cancel(&self) -> Result<(), TaskError> {
        if self.alive()?.1 & ROOT != 0 {
            return Err(TaskError::Root);
        }
        self.mark(CANCELLED)
    }

    /// The priority that the task runs at: its own, or that of a waiter for a
    /// [mutex](crate::sync::Mutex) that it holds.
    pub fn priority(&self) -> Result<Priority, TaskError> {
        Ok(self.local()?.priority())
    }

    /// Changes the task's priority. A ready task that changes level goes to the back of the new one.
    pub fn set_priority(&self, priority: Priority) -> Result<(), TaskError> {
        let task = self.local()?;
        task.home.set_priority(task, priority);
        Ok(())
    }

    /// The task's name, if it was given one.
    pub fn name(&self) -> Result<Option<Cow<'static, str>>, TaskError> {
        Ok(self.local()?.name())
    }

    /// How many of the task's jobs have missed their deadline.
    pub fn deadline_misses(&self) -> Result<u64, TaskError> {
        Ok(self.local()?.deadline().misses())
    }

    /// Has the task's jobs follow its wakes again, now that its interval is gone.
    pub(crate) fn leave_ticks(&self) {
        if let Ok(task) = self.local() {
            task.home.edit_job(task, Deadline::leave_ticks);
        }
    }

    #[inline]
    pub(super) fn header(&self) -> Option<RemoteTask> {
        self.header
    }

    #[inline]
    fn owns(&self, identity: u64) -> bool {
        identity / SERIAL == self.serial && identity & ENDED == 0
    }

    #[inline]
    fn alive(&self) -> Result<(RemoteTask, u64), TaskError> {
        let found = self.header.map(|header| (header, header.identity().load(Acquire)));
        found.filter(|&(_, identity)| self.owns(identity)).ok_or(TaskError::NotFound)
    }

    /// The task itself. It must not be kept while user code runs.
    #[inline]
    pub(crate) fn local(&self) -> Result<Task, TaskError> {
        self.alive()?.0.local().ok_or(TaskError::WrongThread)
    }

    /// As [`local`](Self::local), if it has the scheduler of `other`. That needs no thread-local.
    #[inline]
    pub(super) fn beside(&self, other: Task) -> Option<Task> {
        self.alive().ok()?.0.beside(other)
    }

    /// Sets an identity bit if the slot still holds this task, and wakes it to see the bit.
    fn mark(&self, bit: u64) -> Result<(), TaskError> {
        let (header, _) = self.alive()?;
        let marked = |identity| self.owns(identity).then_some(identity | bit);
        header.identity().fetch_update(AcqRel, Relaxed, marked).map_err(|_| TaskError::NotFound)?;
        header.wake();
        Ok(())
    }

    #[inline]
    fn key(&self) -> (Option<usize>, u64) {
        (self.header.map(|header| header.into_raw().addr().get()), self.serial)
    }
}

impl Task {
    /// Whether [`TaskRef::wake`] was called since this was last asked.
    #[inline]
    pub(crate) fn take_nudge(self) -> bool {
        self.identity.load(Relaxed) & NUDGED != 0
            && self.identity.fetch_and(!NUDGED, Acquire) & NUDGED != 0
    }
}

impl Scheduler {
    /// The names of the tasks that have not ended.
    pub(crate) fn live_names(&self) -> Vec<Option<Cow<'static, str>>> {
        let mut names = Vec::new();
        self.slots.for_each_live(|task| names.push(task.name()));
        names
    }

    /// Cancels every task but the root.
    pub(crate) fn cancel_all(&self) {
        self.slots.for_each_live(|task| _ = TaskRef::new(task).cancel());
    }
}

impl PartialEq for TaskRef {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for TaskRef {}

impl Hash for TaskRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Debug for TaskRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TaskRef({})", self.serial)
    }
}
