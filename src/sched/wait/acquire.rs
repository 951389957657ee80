//! One wait on a semaphore, from its beginning to its result or its cancel.

use std::cell::Cell;
use std::pin::Pin;
use std::task::Waker;

use super::queue::{RawSemaphore, Status, Waiter};
use super::semaphore::{class_of, overtakes_below};
use crate::sched::{QueueClass, StoredWaker, Task, TaskRef};

pin_project_lite::pin_project! {
    /// A wait for permits. Dropping it leaves the queue, and passes on any permits that it was
    /// granted.
    pub(crate) struct Acquire<'a> {
        #[pin]
        waiter: Waiter<'a>,
        // A more urgent task has taken permits that this was granted.
        was_overtaken: Cell<bool>,
    }

    impl PinnedDrop for Acquire<'_> {
        #[inline]
        fn drop(this: Pin<&mut Self>) {
            if this.waiter.status() != Status::Idle {
                this.cancel();
            }
        }
    }
}

impl<'a> Acquire<'a> {
    #[inline]
    pub(crate) fn new(semaphore: &'a RawSemaphore, amount: usize) -> Self {
        Self { waiter: Waiter::new(semaphore, amount), was_overtaken: Cell::new(false) }
    }

    #[inline]
    pub(crate) fn semaphore(&self) -> &'a RawSemaphore {
        self.waiter.semaphore()
    }

    /// How many permits it asks for, unless it has begun to wait.
    #[inline]
    pub(crate) fn request(&self) -> Option<usize> {
        let amount = self.waiter.request().amount;
        (self.waiter.status() == Status::Idle).then_some(amount)
    }

    /// Begins to wait on behalf of `task`, which could not take the permits. False if the wait may
    /// have ended already.
    #[inline(always)]
    pub(crate) fn begin(self: Pin<&Self>, task: Option<Task<'_>>, waker: &Waker) -> bool {
        let (semaphore, waker) = (self.semaphore(), StoredWaker::new(waker));
        let is_plain = |class| {
            !semaphore.may_have(self.waiter.request().amount, class)
                && !semaphore.0.permits.holders.may_inherit(class)
        };
        let may_be_lone = waker.is_task()
            && match (&semaphore.0.permits.mutex, class_of(task)) {
                // With a constant class, nothing waits for the load of the task's.
                (None, QueueClass::NORMAL) => is_plain(QueueClass::NORMAL),
                (None, class) => is_plain(class),
                (Some(_), _) => {
                    semaphore.0.is_empty()
                        && semaphore.available() == 0
                        && task.is_some_and(|task| semaphore.try_fast_path(task))
                }
            };
        let is_lone = self.project_ref().waiter.begin(task, waker, may_be_lone);
        if !is_lone {
            self.enqueue(task);
        }
        is_lone
    }

    #[inline(never)]
    fn enqueue(self: Pin<&Self>, task: Option<Task<'_>>) {
        let (semaphore, amount) = (self.semaphore(), self.waiter.request().amount);
        self.project_ref().waiter.enqueue(task, self.was_overtaken.get());
        semaphore.update_donation();
        if semaphore.may_have(1, class_of(task)) {
            if semaphore.0.first().is_some_and(|(first, _)| first.task == TaskRef::of(task)) {
                semaphore.reclaim(overtakes_below(task), amount);
            }
            semaphore.grant();
        }
    }

    /// Once the wait is over: true if the permits were granted, false if it ended without any. If a
    /// more urgent task has taken them since, it is as if the wait had not begun.
    #[inline]
    pub(crate) fn take_result(&self) -> Option<bool> {
        let (is_granted, request) = (self.waiter.take_result()?, self.waiter.request());
        if is_granted {
            let claimed = self.semaphore().claim(request);
            if claimed < request.amount {
                self.give_up_part(claimed);
                return None;
            }
        }
        Some(is_granted)
    }

    #[cold]
    fn give_up_part(&self, claimed: usize) {
        self.was_overtaken.set(true);
        self.semaphore().release(claimed);
    }

    /// Ends a wait that counts as notified already, and says whether this was one.
    #[cold]
    pub(crate) fn take_notification(&self) -> bool {
        let is_notified = self.waiter.is_notified();
        if is_notified {
            self.cancel();
        }
        is_notified
    }

    /// Goes on waiting, after a spurious poll.
    #[cold]
    pub(crate) fn register(self: Pin<&Self>, task: Option<Task<'_>>, waker: &Waker) {
        if self.waiter.request().task == TaskRef::of(task) {
            let new = StoredWaker::new(waker);
            // A foreign waker's `clone` can end the wait, which has then woken the old one.
            match self.waiter.status() {
                Status::Lone | Status::Queued => drop(self.waiter.replace_waker(Some(new))),
                _ => new.wake(),
            }
            // This poll may be for a rise in priority, which a lone waiter must now pass on.
            if self.waiter.status() == Status::Lone
                && task.is_some_and(|task| task.class() != self.waiter.request().class)
            {
                self.semaphore().leave_fast_path();
                self.semaphore().grant();
            }
        } else {
            // The future has moved to another task, which starts at the back. The old waker's
            // destructor could end the wait, so it runs only once the waiter is queued again.
            let _old = self.waiter.replace_waker(None);
            self.cancel();
            self.begin(task, waker);
        }
    }

    /// Leaves the queue, and passes on any permits that it was granted.
    #[cold]
    pub(crate) fn cancel(&self) {
        let _waker = self.waiter.replace_waker(None);
        match self.waiter.leave() {
            Status::Queued => {
                self.semaphore().update_donation();
                // A smaller request may have been held back by this one.
                self.semaphore().grant();
            }
            Status::Granted => {
                self.semaphore().release(self.semaphore().claim(self.waiter.request()))
            }
            Status::Idle | Status::Lone | Status::EndedWithoutPermits => {}
        }
    }
}
