//! Joining a task from another thread.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::{fmt, mem};

use super::body::{Outcome, discard};
use super::companion::{Follower, OnEnd};
use super::{JoinError, JoinHandle, SpawnError, StoredWaker, TaskError, TaskRef, Wait, note_wait};

/// Awaits, from any thread, a task that was sent to a runtime or a pool. Dropping the handle
/// detaches the task, which runs on.
///
/// It can be awaited on any executor, waited for by a fiber, or [joined](Self::join) by a plain
/// thread. Work that its runtime never started, because that ended first, counts as cancelled.
///
/// # Cancel safety
///
/// Awaiting `&mut handle` can be given up at any time: the output stays for the next try.
pub struct RemoteJoinHandle<T>(Arc<Slot<T>>);

/// The runtime's side of a [`RemoteJoinHandle`]. Dropping it cancels the work.
pub(crate) struct Promise<T>(Option<Arc<Slot<T>>>);

/// It begins with the function that a [`Follower`] points at.
#[repr(C)]
struct Slot<T>(OnEnd, Mutex<State<T>>);

struct State<T> {
    stage: Stage<T>,
    waker: Option<StoredWaker>,
    is_cancelled: bool,
    is_detached: bool,
    /// The work can stay queued for as long as a fixed capacity is full.
    may_be_held: bool,
}

enum Stage<T> {
    Queued,
    /// The slot is the task's joiner, and stands in for its `JoinHandle`.
    Running(TaskRef),
    Done(Outcome<T>),
    Taken,
}

impl<T> Slot<T> {
    #[inline]
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.1.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the outcome back if nobody wants it.
    fn fulfil(mut state: MutexGuard<'_, State<T>>, outcome: Outcome<T>) -> Option<Outcome<T>> {
        if state.is_detached {
            return Some(outcome);
        }
        state.stage = Stage::Done(outcome);
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(StoredWaker::wake);
        None
    }

    /// Ends work that never started, unless a cancel has. Gives the error back if nobody hears it.
    fn fail(state: MutexGuard<'_, State<T>>, error: JoinError) -> Option<JoinError> {
        match state.stage {
            Stage::Queued => Self::fulfil(state, Err(error))?.err(),
            _ => Some(error),
        }
    }
}

impl<T: Send + 'static> Promise<T> {
    /// For work that has no handle. It is a word smaller than an `Option`.
    pub(crate) const NOBODY: Self = Self(None);

    #[inline]
    pub(crate) fn new(may_be_held: bool) -> (Self, RemoteJoinHandle<T>) {
        let (waker, is_cancelled, is_detached) = Default::default();
        let state = State { stage: Stage::Queued, waker, is_cancelled, is_detached, may_be_held };
        let slot = Arc::new(Slot(Slot::<T>::on_end, Mutex::new(state)));
        (Self(Some(Arc::clone(&slot))), RemoteJoinHandle(slot))
    }

    /// Has the remote handle follow a task that was just spawned.
    #[inline]
    pub(crate) fn follow(mut self, handle: JoinHandle<T>) {
        let Some(slot) = self.0.take() else { return };
        let mut state = slot.lock();
        if state.is_cancelled {
            handle.cancel();
        }
        if let Stage::Queued = state.stage {
            state.stage = Stage::Running(handle.task());
            drop(state);
            // SAFETY: the slot begins with `on_end`, which takes over this count of it.
            handle.leave_to(unsafe {
                Follower::new(NonNull::new_unchecked(Arc::into_raw(slot).cast_mut()).cast())
            });
        }
    }

    /// Says why the task could not start. Gives the error back if nobody will hear it.
    pub(crate) fn refuse(mut self, error: SpawnError) -> Option<JoinError> {
        let error = JoinError::refused(error);
        let Some(slot) = self.0.take() else { return Some(error) };
        Slot::fail(slot.lock(), error)
    }
}

impl<T> Drop for Promise<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = &self.0 {
            Slot::fail(slot.lock(), JoinError::CANCELLED);
        }
    }
}

impl<T> Slot<T> {
    /// # Safety
    ///
    /// This is the one call for the pointer that [`Promise::follow`] gave its task.
    unsafe fn on_end(slot: NonNull<()>) {
        // SAFETY: the pointer came from `Arc::into_raw`.
        let slot = unsafe { Arc::from_raw(slot.cast::<Self>().as_ptr()) };
        let mut state = slot.lock();
        let Stage::Running(task) = mem::replace(&mut state.stage, Stage::Taken) else { return };
        let receive = |task, outcome| {
            Self::fulfil(state, outcome).into_iter().for_each(|unwanted| discard(task, unwanted));
        };
        // SAFETY: `follow` left the task to this slot.
        unsafe { JoinHandle::<T>::reclaim(task, receive) };
    }
}

impl<T> RemoteJoinHandle<T> {
    /// Cancels the task, as [`TaskRef::cancel`] does. Work that is still queued never starts. This
    /// needs no place in any queue.
    ///
    /// The handle resolves once the work has been dropped. Only work that is queued for a fixed
    /// capacity, which may stay full, is different: it resolves at once, and is dropped in its turn.
    pub fn cancel(&self) {
        let mut state = self.0.lock();
        state.is_cancelled = true;
        if let Stage::Running(task) = state.stage {
            let _already_ended = task.cancel();
        } else if state.may_be_held {
            Slot::fail(state, JoinError::CANCELLED);
        }
    }

    /// Wakes the task, as [`TaskRef::wake`] does. Work that is still queued will run anyway.
    pub fn wake(&self) -> Result<(), TaskError> {
        match self.0.lock().stage {
            Stage::Queued => Ok(()),
            Stage::Running(task) => task.wake(),
            Stage::Done(_) | Stage::Taken => Err(TaskError::NotFound),
        }
    }

    /// Whether the task has ended.
    pub fn is_finished(&self) -> bool {
        matches!(self.0.lock().stage, Stage::Done(_) | Stage::Taken)
    }

    /// Takes the task's outcome without waiting. `None` if the task has not ended, or if the
    /// outcome was taken before.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        self.0.lock().take_outcome()
    }
}

impl<T> State<T> {
    #[inline]
    fn take_outcome(&mut self) -> Option<Outcome<T>> {
        match mem::replace(&mut self.stage, Stage::Taken) {
            Stage::Done(outcome) => return Some(outcome),
            other => self.stage = other,
        }
        None
    }
}

impl<T> Future for RemoteJoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // Whatever ends up here is dropped after the lock is released.
        let mut waker = Some(StoredWaker::new(cx.waker()));
        let mut state = self.0.lock();
        if let Some(outcome) = state.take_outcome() {
            return Poll::Ready(outcome);
        }
        assert!(
            !matches!(state.stage, Stage::Taken),
            "RemoteJoinHandle polled after it gave the task's outcome"
        );
        note_wait(Wait::RemoteTask);
        mem::swap(&mut state.waker, &mut waker);
        Poll::Pending
    }
}

impl<T> Drop for RemoteJoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.is_detached = true;
        let (outcome, _waker) = (state.take_outcome(), state.waker.take());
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
