//! The operations on one file that nobody waits for, as their callers were cancelled.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, ready};

use crate::sched::WaitKind;
use crate::util::sync::{Mutex, MutexGuard};
use crate::util::{WakerList, WakerLists, wake_fired};

pub(crate) static FILE: WaitKind = WaitKind::new("a file");

/// Keeps later operations behind a detached *change* (a write, a truncation or a sync), and keeps
/// its error for them.
pub(crate) struct DetachedOps {
    path: Option<Box<Path>>,
    /// Whether `State::changes` is not zero, so that a read needs no lock.
    is_changing: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Operations under way, and how many of those are changes.
    operations: usize,
    changes: usize,
    /// The first failure that no caller has been told of.
    error: Option<io::Error>,
    wakers: WakerLists,
    waiters: WakerList,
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
    pub(crate) fn poll_changes_done(&self, cx: &Context<'_>) -> Poll<()> {
        if self.is_changing.load(Acquire) {
            return self.poll_until(cx, |state| state.changes == 0);
        }
        Poll::Ready(())
    }

    /// As [`poll_changes_done`](Self::poll_changes_done), and takes the error of one that failed.
    pub(crate) fn poll_flushed(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_changes_done(cx));
        Poll::Ready(self.lock().error.take().map_or(Ok(()), Err))
    }

    /// Waits until no operation holds the file.
    pub(crate) fn poll_released(&self, cx: &Context<'_>) -> Poll<()> {
        self.poll_until(cx, |state| state.operations == 0)
    }

    pub(super) fn add(&self, is_change: bool) {
        let mut state = self.lock();
        state.operations += 1;
        state.changes += usize::from(is_change);
        self.is_changing.store(state.changes > 0, Release);
    }

    /// Matches an [`add`](Self::add). The caller then calls [`wake_waiters`](Self::wake_waiters),
    /// once it holds no lock.
    pub(super) fn remove(&self, is_change: bool) {
        let state = &mut *self.lock();
        state.operations -= 1;
        state.changes -= usize::from(is_change);
        self.is_changing.store(state.changes > 0, Release);
        state.wakers.fire_all(&mut state.waiters);
    }

    pub(super) fn wake_waiters(&self) {
        wake_fired(&self.state, self.lock(), |state| &mut state.wakers);
    }

    pub(super) fn keep_error(&self, error: io::Error) {
        self.lock().error.get_or_insert(error);
    }

    #[cold]
    fn poll_until(&self, cx: &Context<'_>, holds: fn(&State) -> bool) -> Poll<()> {
        // Declared first, so that a waker that is not needed is dropped after the lock is released.
        let (waker, _duplicate);
        waker = cx.waker().clone();
        let state = &mut *self.lock();
        if holds(state) {
            return Poll::Ready(());
        }
        _duplicate = state.wakers.push_unique(&mut state.waiters, 0, waker);
        FILE.note_if_pending(Poll::Pending)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl Drop for DetachedOps {
    fn drop(&mut self) {
        if let Some(error) = self.state.get_mut().error.take() {
            let path = self.path().unwrap_or(Path::new("a file")).display();
            let _nowhere_else = writeln!(
                io::stderr(),
                "onbeat: {path} was dropped before it could report that data was lost: {error}"
            );
        }
    }
}
