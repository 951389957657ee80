//! The owning handle of a task, through which its outcome leaves.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::body::Outcome;
use super::companion::{Follower, Joiner};
use super::header::{Flag, State, Task};
use super::{JoinError, Scheduler, TaskRef, Wait};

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
pub struct JoinHandle<T> {
    /// `None` once the outcome has been taken.
    task: Option<Task>,
    output: PhantomData<T>,
}

impl<T> JoinHandle<T> {
    /// # Safety
    ///
    /// Once `task`'s body has ended, its block holds an `Outcome<T>`, which only this handle will read.
    #[inline]
    pub(super) unsafe fn new(task: Task) -> Self {
        Self { task: Some(task), output: PhantomData }
    }

    /// Cancels the task, as [`TaskRef::cancel`] does. If it has ended, its output is kept.
    #[doc(alias = "abort")]
    pub fn cancel(&self) {
        let _already_ended = self.task().cancel();
    }

    /// Whether the task has ended.
    pub fn is_finished(&self) -> bool {
        self.task.is_none_or(|task| task.state.get() == State::Done)
    }

    /// A copyable reference that can wake the task, cancel it or change its priority.
    pub fn task(&self) -> TaskRef {
        self.task.map_or(TaskRef::ENDED, TaskRef::new)
    }

    /// Takes the task's outcome without waiting. `None` if the task has not ended, or if the
    /// outcome was taken before.
    #[inline]
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        let task = self.task.take_if(|task| task.state.get() == State::Done)?;
        // SAFETY: the task is done, and `self.task` is gone, so this is the only read.
        let outcome = unsafe { Self::outcome(task).read() };
        Scheduler::release(task);
        Some(outcome)
    }

    /// The outcome, if the task has ended.
    pub(crate) fn peek(&self) -> Option<&Outcome<T>> {
        let task = self.task.filter(|task| task.state.get() == State::Done)?;
        // SAFETY: the task is done, and taking the outcome needs `&mut self`.
        Some(unsafe { &*Self::outcome(task) })
    }

    /// Gives up the handle of a task that has not ended, without detaching it. `follower` is told of
    /// its end, and must then [`reclaim`](Self::reclaim) it.
    #[inline]
    pub(super) fn leave_to(mut self, follower: Follower) {
        self.task.take().inspect(|task| task.set_joiner(Joiner::Follower(follower)));
    }

    /// Shows `receive` the outcome and its task, and then frees the slot.
    ///
    /// # Safety
    ///
    /// This is the one call for a task that [`leave_to`](Self::leave_to) left, made by its follower.
    #[inline]
    pub(super) unsafe fn reclaim(task: TaskRef, receive: impl FnOnce(Task, Outcome<T>)) {
        let header = task.header().expect("a task that was left has a header");
        // SAFETY: a follower is told by the tenant, once the task is done.
        let (task, outcome) = unsafe {
            let task = header.assume_local();
            (task, Self::outcome(task).read())
        };
        receive(task, outcome);
        Scheduler::release(task);
    }

    /// Valid to read while the task is `Outlasting` or `Done`.
    #[inline]
    fn outcome(task: Task) -> *const Outcome<T> {
        task.block.get().expect("a joinable task has a block").place()
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(outcome) = self.try_join() {
            return Poll::Ready(outcome);
        }
        await_end(self.task, cx.waker());
        Poll::Pending
    }
}

#[inline(never)]
fn await_end(task: Option<Task>, waker: &Waker) {
    let task = task.expect("JoinHandle polled after it gave the task's outcome");
    assert!(!task.is_foreign(), "JoinHandle awaited on a runtime that is not its task's");
    task.home.note_wait(|| Wait::Task(TaskRef::new(task)));
    task.set_joiner(Joiner::of(waker));
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(task) = self.task {
            Self::detach(task);
        }
    }
}

impl<T> JoinHandle<T> {
    #[inline(never)]
    fn detach(task: Task) {
        task.set(Flag::Joinable, false);
        // User values, which are dropped last.
        let _joiner = task.extras.take_joiner();
        let state = task.state.get();
        if let State::Outlasting | State::Done = state {
            // SAFETY: the outcome is there, and this is the handle's last act.
            let outcome = unsafe { Self::outcome(task).read() };
            let _output = outcome.map_err(|error| task.home.report(error));
            if state == State::Done {
                Scheduler::release(task);
            }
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
