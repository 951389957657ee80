//! State that tasks share with a helper thread. Either side can wait for the other to change it.

use std::mem;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use crate::driver::{self, budget::Deferred};
use crate::sched::{Wait, note_wait};
use crate::sched::{is_task_waker, wake_waiter};

/// How many wakers of other executors are kept, as a poll never says that it gave up.
const FOREIGN_WAKERS: usize = 32;

#[derive(Default)]
pub(crate) struct Monitor<S> {
    shared: Mutex<Shared<S>>,
    changed: Condvar,
    deferred: Deferred,
}

#[derive(Default)]
struct Shared<S> {
    state: S,
    wakers: Vec<Waker>,
    sleepers: usize,
}

impl<S> Monitor<S> {
    /// For a task: makes an attempt, which the thread then sees. If it is pending, the task is woken
    /// by the next [`update`](Self::update).
    pub(crate) fn poll<R>(
        &self,
        cx: &Context<'_>,
        attempt: impl FnOnce(&mut S) -> Poll<R>,
    ) -> Poll<R> {
        self.poll_for(Wait::Job, cx, attempt)
    }

    /// As [`poll`](Self::poll), where the other side is not a helper thread.
    pub(crate) fn poll_for<R>(
        &self,
        wait: Wait,
        cx: &Context<'_>,
        attempt: impl FnOnce(&mut S) -> Poll<R>,
    ) -> Poll<R> {
        driver::with(|driver| {
            ready!(driver.map_or(Poll::Ready(()), |it| it.poll_proceed_to_io(&self.deferred, cx)));
            // Cloned before the lock, and if it is not used, dropped after it.
            let waker = cx.waker().clone();
            let mut shared = self.lock();
            let polled = attempt(&mut shared.state);
            let mut evicted = None;
            if polled.is_ready() {
                driver.inspect(|driver| driver.spend());
            } else if !shared.wakers.iter().any(|other| other.will_wake(&waker)) {
                evicted = shared.make_room();
                shared.wakers.push(waker);
            }
            self.notify_threads(shared);
            if polled.is_pending() {
                note_wait(wait);
            }
            evicted.into_iter().for_each(wake_waiter);
            polled
        })
    }

    /// Changes the state, and wakes everyone who waits.
    pub(crate) fn update(&self, change: impl FnOnce(&mut S)) {
        let mut shared = self.lock();
        change(&mut shared.state);
        let wakers = mem::take(&mut shared.wakers);
        self.notify_threads(shared);
        self.wake(wakers);
    }

    /// A notification is a system call, even with nobody to hear it.
    fn notify_threads(&self, shared: MutexGuard<'_, Shared<S>>) {
        let has_sleepers = shared.sleepers > 0;
        drop(shared);
        if has_sleepers {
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
            shared.sleepers += 1;
            shared = self.changed.wait(shared).unwrap_or_else(PoisonError::into_inner);
            shared.sleepers -= 1;
        }
    }

    /// Puts the emptied list back, so that the next wait allocates nothing.
    fn wake(&self, mut wakers: Vec<Waker>) {
        wakers.drain(..).for_each(wake_waiter);
        let mut shared = self.lock();
        if shared.wakers.capacity() == 0 {
            shared.wakers = wakers;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Shared<S>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S> Shared<S> {
    /// Takes out the oldest foreign waker, if there are too many.
    fn make_room(&mut self) -> Option<Waker> {
        let mut foreign = (0..self.wakers.len()).filter(|&at| !is_task_waker(&self.wakers[at]));
        let oldest = foreign.next()?;
        (foreign.count() + 1 >= FOREIGN_WAKERS).then(|| self.wakers.remove(oldest))
    }
}
