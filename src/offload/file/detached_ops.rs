//! A file's account of the operations that nobody waits for.

use std::io::{self, Write};
use std::mem;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use crate::sched::{Wait, note_wait};

/// Keeps later operations behind a cancelled change, and keeps its error for them.
pub(crate) struct DetachedOps {
    path: Option<Box<Path>>,
    /// Whether `State::changes` is not zero, so that a read needs no lock.
    is_changing: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Operations under way, and how many of those change the file.
    operations: usize,
    changes: usize,
    /// The first failure that no caller has been told of.
    error: Option<io::Error>,
    waiters: Vec<Waker>,
}

impl DetachedOps {
    pub(super) fn new(path: Option<Box<Path>>) -> Self {
        Self { path, is_changing: AtomicBool::new(false), state: Mutex::default() }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Waits until no change is under way.
    #[inline]
    pub(crate) fn poll_settled(&self, cx: &Context<'_>) -> Poll<()> {
        if self.is_changing.load(Acquire) {
            return self.poll_until(cx, |state| state.changes == 0);
        }
        Poll::Ready(())
    }

    /// As [`poll_settled`](Self::poll_settled), and takes the error of a change that failed.
    pub(crate) fn poll_flushed(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_settled(cx));
        Poll::Ready(self.lock().error.take().map_or(Ok(()), Err))
    }

    /// Waits until no operation holds the file.
    pub(crate) fn poll_released(&self, cx: &Context<'_>) -> Poll<()> {
        self.poll_until(cx, |state| state.operations == 0)
    }

    pub(super) fn enter(&self, is_change: bool) {
        let mut state = self.lock();
        state.operations += 1;
        state.changes += usize::from(is_change);
        self.is_changing.store(state.changes > 0, Release);
    }

    /// Matches an [`enter`](Self::enter). The caller wakes the waiters, once it holds no lock.
    #[must_use]
    pub(super) fn leave(&self, is_change: bool) -> Vec<Waker> {
        let mut state = self.lock();
        state.operations -= 1;
        state.changes -= usize::from(is_change);
        self.is_changing.store(state.changes > 0, Release);
        mem::take(&mut state.waiters)
    }

    pub(super) fn keep(&self, error: io::Error) {
        self.lock().error.get_or_insert(error);
    }

    #[cold]
    fn poll_until(&self, cx: &Context<'_>, holds: fn(&State) -> bool) -> Poll<()> {
        // If it is not used, it is dropped after the lock is released.
        let waker = cx.waker().clone();
        let mut state = self.lock();
        if holds(&state) {
            return Poll::Ready(());
        }
        if !state.waiters.iter().any(|waiter| waiter.will_wake(&waker)) {
            state.waiters.push(waker);
        }
        note_wait(Wait::File);
        Poll::Pending
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for DetachedOps {
    fn drop(&mut self) {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(error) = state.error.take() {
            let path = self.path().unwrap_or(Path::new("a file")).display();
            let _nowhere_else = writeln!(
                io::stderr(),
                "onbeat: {path} was dropped before it could report that data was lost: {error}"
            );
        }
    }
}
