//! State that tasks share with a helper thread. Either side can wait for the other to change it.

use std::task::{Context, Poll, ready};

use crate::driver::{self, coop};
use crate::offload::JOB;
use crate::sched::{WaitKind, is_task_waker};
use crate::util::sync::{Condvar, Mutex, MutexGuard};
use crate::util::{WakerList, WakerLists, wake_fired};

/// A monitor in Hoare's sense, with wakers for tasks beside the condition variable for threads.
#[derive(Default)]
pub(crate) struct Monitor<S> {
    shared: Mutex<Shared<S>>,
    changed: Condvar,
    deferred: coop::Deferred,
}

#[derive(Default)]
struct Shared<S> {
    state: S,
    wakers: WakerLists,
    waiting_tasks: WakerList,
    waiting_threads: usize,
}

impl<S> Monitor<S> {
    /// For a task: makes an attempt, which the thread then sees. If it is pending, the task is
    /// woken by the next [`update`](Self::update).
    pub(crate) fn poll<R>(
        &self,
        cx: &Context<'_>,
        attempt: impl FnOnce(&mut S) -> Poll<R>,
    ) -> Poll<R> {
        self.poll_for(&JOB, cx, attempt)
    }

    /// As [`poll`](Self::poll), where the other side is not a helper thread.
    pub(crate) fn poll_for<R>(
        &self,
        kind: &'static WaitKind,
        cx: &Context<'_>,
        attempt: impl FnOnce(&mut S) -> Poll<R>,
    ) -> Poll<R> {
        driver::with(|driver| {
            if let Some(driver) = driver {
                ready!(coop::poll_proceed_to_io(driver, &self.deferred, cx));
            }
            // Cloned before the lock, and if it is not needed, dropped after it.
            let (waker, _duplicate);
            waker = cx.waker().clone();
            let mut shared = self.lock();
            let Shared { state, wakers, waiting_tasks, .. } = &mut *shared;
            let polled = attempt(state);
            match (&polled, driver) {
                (Poll::Ready(_), Some(driver)) => coop::spend(driver),
                (Poll::Ready(_), None) => {}
                (Poll::Pending, _) if is_task_waker(&waker) => {
                    _duplicate = wakers.push_unique(waiting_tasks, 0, waker);
                }
                (Poll::Pending, _) => _duplicate = wakers.push_evictable(waiting_tasks, waker),
            }
            self.unlock_and_notify(shared);
            kind.note_if_pending(polled)
        })
    }

    /// Changes the state, and wakes everyone who waits.
    pub(crate) fn update(&self, change: impl FnOnce(&mut S)) {
        let mut shared = self.lock();
        let Shared { state, wakers, waiting_tasks, .. } = &mut *shared;
        change(state);
        wakers.fire_all(waiting_tasks);
        self.unlock_and_notify(shared);
    }

    fn unlock_and_notify(&self, shared: MutexGuard<'_, Shared<S>>) {
        let has_waiting_threads = shared.waiting_threads > 0;
        wake_fired(&self.shared, shared, |shared| &mut shared.wakers);
        // A notification is a system call, even with nobody to hear it.
        if has_waiting_threads {
            self.changed.notify_all();
        }
    }

    /// For a thread: blocks until an attempt gives something.
    pub(crate) fn block_until<R>(&self, mut attempt: impl FnMut(&mut S) -> Option<R>) -> R {
        let mut shared = self.lock();
        loop {
            if let Some(result) = attempt(&mut shared.state) {
                return result;
            }
            shared.waiting_threads += 1;
            shared = self.changed.wait_for(shared, None);
            shared.waiting_threads -= 1;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Shared<S>> {
        self.shared.lock()
    }
}
