//! Waiting, from any thread, for something that another thread will make possible.
//!
//! A change wakes only the first waiter, and each waiter wakes the next as it leaves. So a change
//! costs one wake however many wait, and one that is cancelled loses nobody's turn.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::roster::{SharedWaitList, WaitListEntry};
use super::{Wait, note_wait, wake_waiter};

#[derive(Default)]
pub(crate) struct Notify(Arc<SharedWaitList<Waker>>);

impl Notify {
    /// Wakes the first waiter.
    #[cold]
    pub(crate) fn pass(&self) {
        self.0.pop().into_iter().for_each(wake_waiter);
    }

    pub(crate) fn has_waiters(&self) -> bool {
        !self.0.is_empty()
    }

    /// Wakes the first waiter, and sees that the others do not depend on how soon it runs. `mark`
    /// has the next change pass again, and says how many waiters could go on now.
    #[cold]
    pub(crate) fn pass_and_mark(&self, mark: impl FnOnce() -> usize) {
        self.pass();
        if self.has_waiters() {
            (1..mark()).take_while(|_| self.has_waiters()).for_each(|_| self.pass());
        }
    }

    /// Wakes everyone who waits now.
    pub(crate) fn pass_to_all(&self) {
        (0..self.0.len()).for_each(|_| self.pass());
    }

    /// Waits until `attempt` gives something. `mark` arranges for a later change to
    /// [`pass`](Self::pass), or returns false if one has come since the attempt.
    pub(crate) async fn until<R>(
        &self,
        wait: Wait,
        mut attempt: impl FnMut() -> Option<R>,
        mark: impl Fn() -> bool,
    ) -> R {
        struct Leave<'a>(&'a Notify, Pin<&'a WaitListEntry<Waker>>);

        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.1.leave();
                self.0.pass();
            }
        }

        let entry = pin!(WaitListEntry::default());
        let mut leave = None;
        poll_fn(|cx| {
            loop {
                if let Some(result) = attempt() {
                    return Poll::Ready(result);
                }
                leave.get_or_insert_with(|| Leave(self, entry.as_ref()));
                entry.as_ref().join(&self.0, cx.waker().clone());
                if mark() {
                    note_wait(wait);
                    return Poll::Pending;
                }
            }
        })
        .await
    }
}
