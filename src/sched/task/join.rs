//! The owning handle of a task, through which its outcome leaves.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use super::raw::{Forwarder, RawJoinHandle, Receiver};
use super::state::Flag;
use super::{JoinError, Outcome, State, TaskRef};
use crate::sched::wait_reason::{Subject, WaitKind};

pub(crate) static JOIN: WaitKind = WaitKind::new("a task");

/// Awaits a task's output. Dropping the handle detaches the task, which runs on.
///
/// All three task forms have this handle. It stays on the runtime's thread, and may outlive the
/// runtime; [`task`](Self::task) gives a reference that can go anywhere.
///
/// ```
/// # onbeat::Runtime::new()?.block_on(async {
/// let answer = onbeat::spawn(async { 42 })?;
/// assert_eq!(answer.await?, 42);
///
/// let endless = onbeat::spawn(std::future::pending::<()>())?;
/// endless.cancel();
/// assert!(endless.await.unwrap_err().is_cancelled());
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
///
/// # Cancel safety
///
/// Awaiting `&mut handle` can be given up at any time: the output stays for the next try.
///
/// # Panics
///
/// If it is awaited again after it gave the output, or awaited inside another runtime.
pub struct JoinHandle<T>(RawJoinHandle<T>);

impl<T> JoinHandle<T> {
    #[inline]
    pub(super) fn new(raw: RawJoinHandle<T>) -> Self {
        Self(raw)
    }

    /// Cancels the task, as [`TaskRef::cancel`] does. If it has ended, its output is kept.
    #[doc(alias = "abort")]
    pub fn cancel(&self) {
        let _already_ended = self.task().cancel();
    }

    /// Whether the task has ended.
    pub fn is_finished(&self) -> bool {
        self.0.task().is_none_or(|task| task.state() == State::Ended)
    }

    /// A copyable reference that can wake the task, cancel it or change its priority.
    #[doc(alias("abort_handle", "id"))]
    pub fn task(&self) -> TaskRef {
        TaskRef::of(self.0.task())
    }

    /// Takes the task's outcome without waiting. `None` if the task has not ended, or if the
    /// outcome was taken before.
    #[inline]
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        self.0.try_take()
    }

    /// The outcome, if the task has ended.
    #[inline]
    pub(crate) fn peek(&self) -> Option<&Outcome<T>> {
        self.0.peek()
    }

    /// Sends the outcome of a task that has not ended to `forwarder`.
    #[inline]
    pub(super) fn forward_to(self, forwarder: Arc<Forwarder<impl Receiver<Output = T> + 'static>>) {
        self.0.forward_to(forwarder);
    }

    /// Notes that a join was made to yield although the task had ended, and says whether one was
    /// before.
    #[cold]
    pub(crate) fn defer(&self) -> bool {
        self.0.task().is_some_and(|task| {
            let was_deferred = task.has(Flag::JoinDeferred);
            task.set(Flag::JoinDeferred, true);
            was_deferred
        })
    }

    /// Has `waker` woken when the task ends.
    #[inline(never)]
    pub(crate) fn register(&self, waker: &Waker) {
        let task = self.0.task().expect("JoinHandle polled after it gave the task's outcome");
        assert!(!task.is_foreign(), "JoinHandle awaited on a runtime that is not its task's");
        task.scheduler().note_wait(|| JOIN.on(Subject::Task(TaskRef::new(task))));
        let sched = task.scheduler();
        self.0.set_waker(waker);
        if task.is_cancelled() || sched.has_deferred_wakes() {
            self.task().inherit_if_cancelled(TaskRef::of(sched.current()));
        }
    }
}

impl<T> Unpin for JoinHandle<T> {}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle")
            .field("task", &self.task())
            .field("finished", &self.is_finished())
            .finish()
    }
}
