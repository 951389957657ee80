//! Priority inheritance, by the basic protocol of Sha, Rajkumar and Lehoczky, applied to deadlines
//! too.
//!
//! 1. Whenever a mutex's waiters or holder change, [`RawSemaphore::update_donation`] donates the
//!    urgency of its first waiter to its holder, by putting the mutex in the holder's `Donations`.
//! 2. `Task::update_priority` makes the holder as urgent as its greatest donation, and moves it in
//!    the run queue.
//! 3. If the holder is itself waiting, [`reorder_waiters`] moves it in those wait queues. Where one
//!    is a mutex's, that is step 1 again, and so a donation passes along a chain of mutexes.
//!
//! A counting semaphore does step 1 for each of its holders, in `holders.rs`.

use std::cell::Cell;
use std::rc::Rc;

use super::RawSemaphore;
use super::permits::MutexState;
use super::queue::WaitQueue;
use crate::sched::deferred::Crowd;
use crate::sched::{QueueClass, Task, TaskRef, Urgency};

/// The least class that a waiter must exceed for its donation to `holder` to change anything.
#[inline]
fn base_class(holder: Task<'_>) -> QueueClass {
    QueueClass::fifo_of(holder.base_priority())
}

impl RawSemaphore {
    /// Makes whoever holds the permits run as urgently as the first waiter. This may run wakers.
    #[inline]
    pub(super) fn update_donation(&self) {
        let Some(mutex) = &self.0.permits.mutex else {
            if !self.0.permits.holders.are_unaffected() {
                self.donate_to_holders();
            }
            return;
        };
        let urgency = match self.0.first() {
            // A holder that waits for its own mutex must not keep itself urgent. The waiters behind
            // it matter only if its urgency is theirs, which saves a search through one task's
            // crowd.
            Some((first, urgency)) if Some(first.task) == mutex.holder.get() => {
                let is_donated =
                    mutex.donation.get().is_some_and(|(_, donated)| donated >= urgency);
                let may_inherit = first.task.with(|holder| urgency.class > base_class(holder));
                if is_donated && may_inherit == Ok(true) {
                    self.0.top_urgency_except(first.task)
                } else {
                    None
                }
            }
            first => first.map(|(_, urgency)| urgency),
        };
        let donation = mutex.holder.get().zip(urgency);
        if donation != mutex.donation.get() {
            self.donate(mutex, donation);
        }
    }

    #[inline(never)]
    fn donate_to_holders(&self) {
        let holders = &self.0.permits.holders;
        let first = || self.0.first().map(|(request, urgency)| (request.task, urgency));
        while holders.set_first_waiter(first()) {
            if holders.update_some() && Crowd::Waiters(self.clone()).defer().is_ok() {
                return;
            }
            while holders.update_some() {}
        }
    }

    /// Replaces the mutex's donation. A task that has ended neither has nor gets one.
    fn donate(&self, mutex: &MutexState, new: Option<(TaskRef, Urgency)>) {
        // Each gives the task if its effective priority may change.
        let apply = |donation: Option<(TaskRef, Urgency)>, is_added| {
            let (holder, urgency) = donation?;
            let matters = holder.with(|holder| {
                let donations = &holder.trailer_or_init().get_ref().donations;
                if is_added {
                    donations.add(&self.0)
                } else {
                    donations.remove(&self.0)
                }
                urgency.class > base_class(holder)
            });
            matters.ok()?.then_some(holder)
        };
        // The donation is the mutex's key in the tree, so it changes only while that is out.
        let old_holder = apply(mutex.donation.get(), false);
        mutex.donation.set(new);
        for holder in [old_holder, apply(new, true)].into_iter().flatten() {
            let _has_ended = holder.with(|holder| holder.update_priority());
        }
    }

    /// Whether `task` can be this mutex's lone waiter, as it has nothing to donate to the holder.
    #[inline]
    pub(super) fn try_fast_path(&self, task: Task<'_>) -> bool {
        let holder = self.0.permits.mutex.as_ref().and_then(|mutex| mutex.holder.get());
        let donates_nothing = holder
            .and_then(|holder| holder.beside(task))
            .is_some_and(|holder| task.class() <= base_class(holder));
        if donates_nothing {
            let LoneWaiterMutex(current) = &task.scheduler().lone_waiter_mutex;
            if let Some(other) = current.take()
                && !Rc::ptr_eq(&other.0, &self.0)
            {
                other.leave_fast_path();
            }
            current.set(Some(self.clone()));
        }
        donates_nothing
    }
}

/// The mutex, if any, whose only waiter is not queued because it is no more urgent than the holder.
/// This is the fast path of a hand-off between equals.
///
/// Any change of priority can make that waiter matter, and nothing links it to its task. So a
/// scheduler allows one such mutex at a time, and takes it off the fast path before every change.
#[derive(Default)]
pub(in crate::sched) struct LoneWaiterMutex(Cell<Option<RawSemaphore>>);

impl LoneWaiterMutex {
    /// This may run wakers.
    pub(in crate::sched) fn leave_fast_path(&self) {
        if let Some(mutex) = self.0.take() {
            mutex.leave_fast_path();
        }
    }
}

/// A task's link in [`TO_REORDER`]. `Some` while it is in that list.
#[derive(Default)]
pub(in crate::sched) struct ReorderLink(Cell<Option<Option<TaskRef>>>);

thread_local! {
    /// Tasks whose waiters have yet to move. It is the thread's, as its runtimes can share a mutex.
    static TO_REORDER: Cell<Option<TaskRef>> = const { Cell::new(None) };
    static IS_REORDERING: Cell<bool> = const { Cell::new(false) };
}

/// Moves the waiters of a task whose urgency has changed. That changes donations, and so the
/// urgency of other tasks. Those join a work list, as the chain may be longer than any stack.
///
/// No user code runs until the list is empty, so none of its tasks can end. Only then are permits
/// granted to the waiters that have come to the front.
pub(in crate::sched) fn reorder_waiters(task: Task<'_>) {
    let ReorderLink(link) = &task.trailer_or_init().get_ref().reorder_link;
    if link.get().is_none() {
        link.set(Some(TO_REORDER.replace(Some(TaskRef::new(task)))));
    }
    if IS_REORDERING.replace(true) {
        return;
    }
    let mut to_grant: Option<Rc<WaitQueue>> = None;
    while let Some(task) = TO_REORDER.take() {
        let reordered = task.with(|task| {
            let trailer = task.trailer_or_init();
            TO_REORDER.set(trailer.reorder_link.0.take().flatten());
            for semaphore in trailer.waiters.reposition(task.urgency()).map(RawSemaphore) {
                semaphore.update_donation();
                if semaphore.can_grant() {
                    let link = &semaphore.0.next_to_grant;
                    link.set(link.take().or_else(|| Some(to_grant.replace(semaphore.0.clone()))));
                }
            }
        });
        debug_assert!(reordered.is_ok(), "a task ended while it was listed");
    }
    IS_REORDERING.set(false);
    while let Some(queue) = to_grant {
        to_grant = queue.next_to_grant.take().flatten();
        RawSemaphore(queue).grant();
    }
}
