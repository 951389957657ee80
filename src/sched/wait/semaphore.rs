//! A counting semaphore whose waiters are served in order of urgency.
//!
//! Permits that are released are handed straight to the most urgent waiter, so only a more urgent
//! task can barge in before that runs. If it is cancelled first, they go on to the next.

use std::cmp::Reverse;
use std::iter;
use std::rc::Rc;

use super::permits::{MutexState, Permits};
use super::queue::{RawSemaphore, Request, WaitQueue};
use crate::sched::deferred::Crowd;
use crate::sched::wait_reason::{Subject, WaitKind, WaitReason};
use crate::sched::{PORTION, QueueClass, Task, TaskRef, Urgency};

pub(crate) static MUTEX: WaitKind = WaitKind::new("a mutex");

#[inline]
pub(super) fn class_of(task: Option<Task<'_>>) -> QueueClass {
    task.map_or(QueueClass::NORMAL, Task::class)
}

/// The index of the least class whose grants `task` may not take. One with a deadline may take
/// those of its own class unless it is outranked, as no waiter that has been woken then has an
/// earlier one.
pub(super) fn overtakes_below(task: Option<Task<'_>>) -> usize {
    let has_earliest = task.is_some_and(|it| it.class().is_edf() && !it.scheduler().is_outranked());
    class_of(task).timer_class().index() + usize::from(has_earliest)
}

impl RawSemaphore {
    /// A semaphore with `available` permits, which drops any that would take it past `limit`.
    pub(crate) fn new(available: usize, limit: usize, kind: &'static WaitKind) -> Self {
        Self::of(Permits::new(available, limit, kind))
    }

    /// At most one permit, which is a signal. A waiter that is granted that has had it for good.
    pub(crate) fn signal(kind: &'static WaitKind) -> Self {
        Self::of(Permits { allows_overtaking: false, ..Permits::new(0, 1, kind) })
    }

    /// One permit, whose holder inherits the urgency of those who wait for it.
    pub(crate) fn mutex() -> Self {
        Self::of(Permits { mutex: Some(MutexState::default()), ..Permits::new(1, 1, &MUTEX) })
    }

    fn of(permits: Permits) -> Self {
        Self(Rc::new(WaitQueue::new(permits)))
    }

    #[inline]
    pub(crate) fn available(&self) -> usize {
        self.0.permits.available.get()
    }

    /// How many permits are left once every waiter that can be served has been.
    #[inline]
    pub(crate) fn surplus(&self) -> usize {
        if self.0.has_queued() {
            self.grant_all();
        }
        self.available()
    }

    pub(in crate::sched) fn is_same(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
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
        let may_take = amount <= self.available() && self.0.is_empty()
            || self.may_have(amount, class_of(task())) && self.try_overtake(amount, task());
        if may_take {
            self.0.permits.available.update(|available| available - amount);
            if let Some(mutex) = &self.0.permits.mutex {
                mutex.pass_to(TaskRef::of(task()));
            }
        }
        may_take
    }

    /// False if a task of `class` is sure not to get `amount` permits now.
    #[inline]
    pub(super) fn may_have(&self, amount: usize, class: QueueClass) -> bool {
        // A task with a deadline may overtake its own class.
        let end = class.timer_class().index();
        amount <= self.available() || self.0.permits.grants.may_have_any_below(end + end % 2)
    }

    /// Makes `amount` permits available to `task`, if it is more urgent than those that it takes
    /// them from.
    #[cold]
    fn try_overtake(&self, amount: usize, task: Option<Task<'_>>) -> bool {
        self.leave_fast_path();
        let urgency = task.map(Task::urgency).unwrap_or_default();
        let is_first = || self.0.first().is_none_or(|(_, first)| first < urgency);
        if amount > 0 && !is_first() && (!self.grant_all() || !is_first()) {
            return false;
        }
        let end = overtakes_below(task);
        let missing = amount.saturating_sub(self.available());
        if missing <= self.0.permits.grants.total_below(end) {
            self.reclaim(end, amount);
        }
        amount <= self.available()
    }

    /// Takes back grants from the classes below the index `end`, until `amount` is available.
    pub(super) fn reclaim(&self, end: usize, amount: usize) {
        let Permits { available, grants, allows_overtaking, .. } = &self.0.permits;
        if *allows_overtaking {
            let taken = grants.take_below(end, amount.saturating_sub(available.get()));
            available.update(|available| available + taken);
        }
    }

    /// Gives a waiter its permits, of which `remaining` are then left.
    #[inline]
    fn hand_over(&self, request: Request, remaining: usize) {
        self.0.permits.available.set(remaining);
        match &self.0.permits.mutex {
            Some(mutex) => mutex.pass_to(request.task),
            None => self.0.permits.grants.add(request.class, request.amount),
        }
    }

    /// Takes as much as is left of what a waiter was granted.
    #[inline]
    pub(super) fn claim(&self, Request { amount, class, .. }: Request) -> usize {
        let Permits { mutex, grants, .. } = &self.0.permits;
        if mutex.is_some() { amount } else { grants.claim(class, amount) }
    }

    /// Adds permits, and hands them to the waiters that they satisfy.
    #[inline(always)]
    pub(crate) fn release(&self, amount: usize) {
        let available = self.available().saturating_add(amount).min(self.0.permits.limit);
        if let Some(request) = self.0.lone()
            && let Some(remaining) = available.checked_sub(request.amount)
        {
            self.hand_over(request, remaining);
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
        if self.0.len() > PORTION && !self.0.has_foreign_wakers() && self.0.mark_all_notified() {
            self.update_donation();
            if self.advance() {
                Crowd::Waiters(self.clone()).finish_or_defer(true);
            }
            return;
        }
        while self.0.has_queued() {
            self.wake_first(false);
        }
    }

    /// The class of the most urgent task that [`advance`](Self::advance) has yet to serve.
    pub(in crate::sched) fn deferred_class(&self) -> Option<QueueClass> {
        let to_grant = self.0.first().filter(|(request, _)| request.amount <= self.available());
        let waiter = self.0.first_notified().max(to_grant.map(|(_, urgency)| urgency));
        waiter.map(|urgency| urgency.class).max(self.0.permits.holders.deferred_class())
    }

    /// Does a portion of what has been deferred, and says whether any is left.
    pub(in crate::sched) fn advance(&self) -> bool {
        for waker in iter::from_fn(|| self.0.pop_notified()).take(PORTION) {
            waker.wake();
        }
        self.grant_some();
        if !self.0.permits.holders.update_some() {
            self.update_donation();
        }
        self.deferred_class().is_some()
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

    /// False if [`grant`](Self::grant) is sure to do nothing.
    pub(super) fn can_grant(&self) -> bool {
        self.0.first().is_some_and(|(request, _)| {
            request.amount <= self.available()
                || self.0.permits.grants.may_have_any_below(request.class.timer_class().index())
        })
    }

    /// Grants permits in order. A large request holds back those behind it, so it cannot starve.
    #[inline(never)]
    pub(super) fn grant(&self) {
        if self.grant_some() == PORTION {
            Crowd::Waiters(self.clone()).finish_or_defer(!self.0.has_foreign_wakers());
        }
    }

    /// Makes the grants that have been deferred, and says whether there were any.
    #[cold]
    fn grant_all(&self) -> bool {
        iter::repeat_with(|| self.grant_some()).take_while(|&granted| granted > 0).count() > 0
    }

    /// Serves up to a portion of the waiters, and returns how many.
    #[inline]
    fn grant_some(&self) -> usize {
        for granted in 0..PORTION {
            let Some((request, _)) = self.0.first() else { return granted };
            let end = request.class.timer_class().index();
            if request.amount > self.available() && self.0.permits.grants.may_have_any_below(end) {
                self.reclaim(end, request.amount);
            }
            let Some(remaining) = self.available().checked_sub(request.amount) else {
                return granted;
            };
            self.hand_over(request, remaining);
            self.wake_first(true);
        }
        PORTION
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
