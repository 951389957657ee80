//! A counting semaphore whose waiters are served in order of urgency.
//!
//! Permits that are released are handed straight to the most urgent waiter, so nobody can barge in
//! before that runs. If it is cancelled first, they go on to the next.

use std::cell::Cell;
use std::cmp::Reverse;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Waker;

use super::permits::{MutexState, Permits};
use super::queue::{RawSemaphore, Status, WaitQueue, Waiter};
use crate::sched::wait_reason::{Subject, WaitKind, WaitReason};
use crate::sched::{StoredWaker, Task, TaskRef, Urgency};

pub(crate) static MUTEX: WaitKind = WaitKind::new("a mutex");

impl RawSemaphore {
    /// A semaphore with `available` permits, which drops any that would take it past `limit`.
    pub(crate) fn new(available: usize, limit: usize, kind: &'static WaitKind) -> Self {
        Self::of(Permits { available: Cell::new(available), limit, kind, mutex: None })
    }

    /// One permit, whose holder inherits the urgency of those who wait for it.
    pub(crate) fn mutex() -> Self {
        let mutex = Some(MutexState::default());
        Self::of(Permits { available: Cell::new(1), limit: 1, kind: &MUTEX, mutex })
    }

    fn of(permits: Permits) -> Self {
        Self(Rc::new(WaitQueue::new(permits)))
    }

    #[inline]
    pub(crate) fn available(&self) -> usize {
        self.0.permits.available.get()
    }

    /// What its waiters are shown to wait for.
    #[inline]
    pub(crate) fn wait_reason(&self) -> WaitReason {
        self.0.permits.kind.reason()
    }

    /// Takes permits for a task if there are enough, and no waiter is as urgent. Only a mutex, or a
    /// semaphore with waiters, asks which task that is.
    #[inline]
    pub(crate) fn try_acquire<'a>(
        &self,
        amount: usize,
        task: impl Fn() -> Option<Task<'a>>,
    ) -> bool {
        let may_take =
            amount <= self.available() && (self.0.is_empty() || self.may_overtake(amount, task()));
        if may_take {
            self.take(self.available() - amount, || TaskRef::of(task()));
        }
        may_take
    }

    #[cold]
    fn may_overtake(&self, amount: usize, task: Option<Task<'_>>) -> bool {
        self.leave_fast_path();
        let first = self.0.first().map(|(_, urgency)| urgency);
        amount == 0 || first < Some(task.map(Task::urgency).unwrap_or_default())
    }

    #[inline]
    fn take(&self, remaining: usize, taker: impl FnOnce() -> TaskRef) {
        self.0.permits.available.set(remaining);
        if let Some(mutex) = &self.0.permits.mutex {
            mutex.holder.set(Some(taker()));
            mutex.has_guard.set(false);
        }
    }

    /// Adds permits, and hands them to the waiters that they satisfy.
    #[inline(always)]
    pub(crate) fn release(&self, amount: usize) {
        let available = self.available().saturating_add(amount).min(self.0.permits.limit);
        if let Some(request) = self.0.lone()
            && let Some(remaining) = available.checked_sub(request.amount)
        {
            self.take(remaining, || request.task);
            if let Some(waker) = self.0.pop_lone(true) {
                waker.wake();
            }
            return;
        }
        self.0.permits.available.set(available);
        if self.0.has_queued() {
            self.grant();
        }
    }

    /// Drops the permits that are available.
    pub(crate) fn clear(&self) {
        self.0.permits.available.set(0);
    }

    /// Ends every wait, without permits.
    pub(crate) fn notify_all(&self) {
        if let Some(waker) = self.0.pop_lone(false) {
            return waker.wake();
        }
        while self.0.has_queued() {
            self.wake_first(false);
        }
    }

    /// Ends the first wait, without permits.
    pub(super) fn notify_one(&self) {
        self.0.enqueue_lone();
        self.wake_first(false);
    }

    /// The first waiter's urgency, and then how little it asks for.
    pub(super) fn first_rank(&self) -> Option<(Urgency, Reverse<usize>)> {
        self.0.enqueue_lone();
        self.0.first().map(|(request, urgency)| (urgency, Reverse(request.amount)))
    }

    pub(super) fn can_grant(&self) -> bool {
        self.0.first().is_some_and(|(request, _)| request.amount <= self.available())
    }

    /// Grants permits in order. A large request holds back those behind it, so it cannot starve.
    #[inline(never)]
    pub(super) fn grant(&self) {
        while self.available() > 0
            && let Some((request, _)) = self.0.first()
            && let Some(remaining) = self.available().checked_sub(request.amount)
        {
            self.take(remaining, || request.task);
            self.wake_first(true);
        }
    }

    #[inline]
    fn wake_first(&self, is_granted: bool) {
        let waker = self.0.pop_first(is_granted);
        self.update_donation();
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// Queues the lone waiter like any other, so that it donates its urgency.
    #[inline]
    pub(super) fn leave_fast_path(&self) {
        if self.0.lone().is_some() {
            std::hint::cold_path();
            self.0.enqueue_lone();
            self.update_donation();
        }
    }

    /// Notes that this mutex's holder has seen its grant.
    #[inline]
    pub(crate) fn note_guard(&self) {
        if let Some(mutex) = &self.0.permits.mutex {
            mutex.has_guard.set(true);
        }
    }
}

/// Visits what `task` waits for in each queue that it is in.
pub(in crate::sched) fn for_each_queue(task: Task<'_>, mut visit: impl FnMut(WaitReason)) {
    for queue in task.trailer().into_iter().flat_map(|trailer| trailer.waiters.queues()) {
        let Permits { kind, mutex, .. } = &queue.permits;
        visit(kind.on(mutex.as_ref().map_or(Subject::None, |mutex| Subject::Holder {
            task: mutex.holder.get().unwrap_or(TaskRef::ENDED),
            has_guard: mutex.has_guard.get(),
        })));
    }
}

pin_project_lite::pin_project! {
    /// A wait for permits. Dropping it leaves the queue, and passes on any permits that it was granted.
    pub(crate) struct Acquire<'a> {
        #[pin]
        waiter: Waiter<'a>,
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
        Self { waiter: Waiter::new(semaphore, amount) }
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

    /// Begins to wait on behalf of `task`, which could not take the permits.
    #[inline(always)]
    pub(crate) fn begin(self: Pin<&Self>, task: Option<Task<'_>>, waker: &Waker) {
        let (semaphore, waker) = (self.semaphore(), StoredWaker::new(waker));
        let may_be_lone = (semaphore.0.permits.mutex.is_none()
            || semaphore.0.is_empty() && task.is_some_and(|task| semaphore.try_fast_path(task)))
            && semaphore.available() < self.waiter.request().amount;
        if !self.project_ref().waiter.begin(task, waker, may_be_lone) {
            self.enqueue(task);
        }
    }

    #[inline(never)]
    fn enqueue(self: Pin<&Self>, task: Option<Task<'_>>) {
        self.project_ref().waiter.enqueue(task);
        self.semaphore().update_donation();
        if self.semaphore().available() > 0 {
            self.semaphore().grant();
        }
    }

    /// Once the wait is over: true if the permits were granted, false if it ended without any.
    #[inline]
    pub(crate) fn take_result(&self) -> Option<bool> {
        self.waiter.take_result()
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
        } else {
            // The future has moved to another task, which starts at the back. The old waker's
            // destructor could end the wait, so it runs only once the waiter is queued again.
            let _old = self.waiter.replace_waker(None);
            self.cancel();
            self.begin(task, waker);
        }
    }

    #[cold]
    fn cancel(&self) {
        let _waker = self.waiter.replace_waker(None);
        match self.waiter.leave() {
            Status::Queued => {
                self.semaphore().update_donation();
                // A smaller request may have been held back by this one.
                self.semaphore().grant();
            }
            Status::Granted => self.semaphore().release(self.waiter.request().amount),
            Status::Idle | Status::Lone | Status::EndedWithoutPermits => {}
        }
    }
}
