//! Waiting, from any thread, for a condition that another thread will make true.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::shared_wait_list::{SharedWaitList, WaitListEntry};
use super::unwind::{Finally, wake};

/// How many waiters one call wakes for a change that ends all waits.
const MAX_WAKES: usize = 128;

/// An async condition variable. Unlike tokio's `Notify`, it stores no permit.
///
/// Wake-ups are chained: `notify_one` wakes only the most urgent waiter, and each waiter wakes the
/// next as it leaves. So it costs one wake however many wait, and a cancelled waiter loses no
/// wake-up.
#[derive(Default)]
pub(crate) struct Notify(Arc<SharedWaitList<Waker>>);

impl Notify {
    #[cold]
    pub(crate) fn notify_one(&self) {
        if let Some(waker) = self.0.pop() {
            wake(waker);
        }
    }

    /// Wakes everyone who waits now.
    pub(crate) fn notify_all(&self) {
        self.notify_up_to(usize::MAX);
    }

    /// Follows a change that ends every wait. Those whom this does not wake are woken down the
    /// chain.
    pub(crate) fn notify_last(&self) {
        self.notify_up_to(MAX_WAKES);
    }

    fn notify_up_to(&self, limit: usize) {
        for _ in 0..self.0.len_up_to(limit) {
            self.notify_one();
        }
    }

    pub(crate) fn has_waiters(&self) -> bool {
        !self.0.is_empty()
    }

    /// Wakes as many waiters as can go on, so that none depends on how soon the first one runs.
    /// `subscribe` has the next change notify again, and returns how many can go on now.
    #[cold]
    pub(crate) fn notify_and_subscribe(&self, subscribe: impl FnOnce() -> usize) {
        self.notify_one();
        if self.has_waiters() {
            for _ in (1..subscribe().min(MAX_WAKES)).take_while(|_| self.has_waiters()) {
                self.notify_one();
            }
        }
    }

    /// Waits until `attempt` gives something. `subscribe` arranges for a later change to call
    /// [`notify_one`](Self::notify_one), or returns false if a change has come since the attempt.
    /// Waiters of a greater priority `level`, which is asked at each poll, are woken first.
    pub(crate) async fn wait_until<R>(
        &self,
        level: fn() -> u8,
        mut attempt: impl FnMut() -> Option<R>,
        subscribe: impl Fn() -> bool,
    ) -> R {
        let entry = pin!(WaitListEntry::default());
        let entry = entry.into_ref();
        let mut wake_next = None;
        poll_fn(|cx| {
            loop {
                if let Some(result) = attempt() {
                    return Poll::Ready(result);
                }
                wake_next.get_or_insert_with(|| {
                    Finally(move || {
                        entry.remove();
                        self.notify_one();
                    })
                });
                entry.insert(&self.0, level(), cx.waker().clone());
                if subscribe() {
                    return Poll::Pending;
                }
            }
        })
        .await
    }
}
