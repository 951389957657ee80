//! Joining a task from another thread.

use std::io::{self, Write};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, mem};

use super::body::{Outcome, discard};
use super::raw::{Forwarder, Receiver};
use super::{JoinError, JoinHandle, SpawnError, Task, TaskError, TaskRef};
use crate::sched::wait_reason::WaitKind;
use crate::util::sync::{Mutex, MutexGuard};
use crate::util::{ResultCell, wake};

pub(crate) static REMOTE_JOIN: WaitKind = WaitKind::new("a task on another thread");

/// Awaits, from any thread, a task that was sent to a runtime or a pool. Dropping the handle
/// detaches the task, which runs on.
///
/// It can be awaited on any executor, waited for by a fiber, or [joined](Self::join) by a plain
/// thread. Work that its runtime never started, because that ended first, counts as cancelled.
///
/// # Cancel safety
///
/// Awaiting `&mut handle` can be given up at any time: the output stays for the next try.
pub struct RemoteJoinHandle<T>(Arc<Forwarder<Shared<T>>>);

/// The runtime's side of a [`RemoteJoinHandle`], until the task is spawned. Dropping it resolves
/// the handle as cancelled.
pub(crate) struct Promise<T>(Option<Arc<Forwarder<Shared<T>>>>);

struct Shared<T>(Mutex<State<T>>);

struct State<T> {
    outcome: ResultCell<Outcome<T>>,
    /// `None` while the work is queued.
    task: Option<TaskRef>,
    is_cancelled: bool,
    is_detached: bool,
    was_deferred: bool,
    /// The work can stay queued for as long as a fixed capacity is full.
    may_be_held: bool,
}

impl<T> Shared<T> {
    #[inline]
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.0.lock()
    }
}

/// Resolves the handle. Gives the outcome back if nobody wants it, or a cancel has resolved it.
fn resolve<T>(mut state: MutexGuard<'_, State<T>>, outcome: Outcome<T>) -> Option<Outcome<T>> {
    if state.is_detached || !state.outcome.is_pending() {
        return Some(outcome);
    }
    let waker = state.outcome.set(outcome);
    drop(state);
    if let Some(waker) = waker {
        wake(waker);
    }
    None
}

impl<T> Receiver for Shared<T> {
    type Output = T;

    fn receive(&self, task: Task<'_>, outcome: Outcome<T>) {
        if let Some(unwanted) = resolve(self.lock(), outcome) {
            discard(task, unwanted);
        }
    }
}

impl<T: Send + 'static> Promise<T> {
    /// For work that has no handle. It is a word smaller than an `Option`.
    pub(crate) const DETACHED: Self = Self(None);

    #[inline]
    pub(crate) fn new(may_be_held: bool) -> (Self, RemoteJoinHandle<T>) {
        let (outcome, task, is_cancelled, is_detached, was_deferred) = Default::default();
        let state = State { outcome, task, is_cancelled, is_detached, was_deferred, may_be_held };
        let shared = Arc::new(Forwarder::new(Shared(Mutex::new(state))));
        (Self(Some(Arc::clone(&shared))), RemoteJoinHandle(shared))
    }

    /// Connects the remote handle to the task that was just spawned.
    #[inline]
    pub(crate) fn connect(mut self, handle: JoinHandle<T>) {
        let Some(shared) = self.0.take() else { return };
        let mut state = shared.1.lock();
        if state.is_cancelled {
            handle.cancel();
        }
        state.task = Some(handle.task());
        drop(state);
        handle.forward_to(shared);
    }

    /// Says why the task could not start. Gives the error back if nobody will see it.
    pub(crate) fn refuse(mut self, error: SpawnError) -> Option<JoinError> {
        let error = JoinError::refused(error);
        let Some(shared) = self.0.take() else { return Some(error) };
        resolve(shared.1.lock(), Err(error))?.err()
    }
}

impl<T> Drop for Promise<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(shared) = &self.0 {
            resolve(shared.1.lock(), Err(JoinError::CANCELLED));
        }
    }
}

impl<T> RemoteJoinHandle<T> {
    /// Cancels the task, as [`TaskRef::cancel`] does. Work that is still queued never starts. This
    /// needs no place in any queue.
    ///
    /// The handle resolves once the work has been dropped. Only work that is queued for a fixed
    /// capacity, which may stay full, is different: it resolves at once, and is dropped in its
    /// turn.
    #[doc(alias = "abort")]
    pub fn cancel(&self) {
        let mut state = self.0.1.lock();
        state.is_cancelled = true;
        if let Some(task) = state.task {
            let _already_ended = task.cancel();
        } else if state.may_be_held {
            resolve(state, Err(JoinError::CANCELLED));
        }
    }

    /// Wakes the task, as [`TaskRef::wake`] does. Work that is still queued will run anyway.
    pub fn wake(&self) -> Result<(), TaskError> {
        let state = self.0.1.lock();
        if !state.outcome.is_pending() {
            return Err(TaskError::NotFound);
        }
        state.task.map_or(Ok(()), |task| task.wake())
    }

    /// Whether the task has ended.
    pub fn is_finished(&self) -> bool {
        !self.0.1.lock().outcome.is_pending()
    }

    /// Takes the task's outcome without waiting. `None` if the task has not ended, or if the
    /// outcome was taken before.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        self.0.1.lock().outcome.take()
    }

    /// Notes that a join was made to yield, and says whether one was before.
    #[cold]
    pub(crate) fn defer(&self) -> bool {
        mem::replace(&mut self.0.1.lock().was_deferred, true)
    }

    #[inline]
    pub(crate) fn poll_join(&mut self, cx: &Context<'_>) -> Poll<Result<T, JoinError>> {
        // Whatever ends up here is dropped after the lock is released.
        let mut waker = Some(cx.waker().clone());
        let outcome = self.0.1.lock().outcome.poll(&mut waker, "RemoteJoinHandle");
        REMOTE_JOIN.note_if_pending(outcome.map_or(Poll::Pending, Poll::Ready))
    }
}

impl<T> Drop for RemoteJoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        let mut state = self.0.1.lock();
        state.is_detached = true;
        let (outcome, _waker) = (state.outcome.take(), state.outcome.take_waker());
        drop(state);
        // The runtime's hook belongs to its own thread, so this cannot reach it.
        if let Some(Err(error)) = outcome
            && !error.is_cancelled()
        {
            let _ = writeln!(io::stderr(), "onbeat: detached {error}");
        }
    }
}

impl<T> fmt::Debug for RemoteJoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteJoinHandle").field("finished", &self.is_finished()).finish()
    }
}
