//! Counted units with waiters in order of urgency: the core of every synchronisation primitive.
//!
//! RawSemaphore that are given back go straight to the most urgent waiter, so nobody can overtake it before
//! it runs. If it is cancelled first, they go on to the next.
//!
//! A lone waiter is only pointed at. With a second, both get seats in a [`WaitOrder`]; a seat is also
//! linked into its task, so that it moves when the task's urgency changes.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::marker::PhantomPinned;
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, Waker};

use intrusive_collections::RBTreeLink;

use super::inheritance::Lock;
use super::line::WaitOrder;
use super::loans::Donations;
use super::ticket::{State, Waiter, WaiterPtr};
use super::{StoredWaker, Task, TaskRef, Urgency, Wait};

#[derive(Clone)]
pub(crate) struct RawSemaphore(pub(super) Rc<WaitQueue>);

pub(super) struct WaitQueue {
    available: Cell<usize>,
    /// RawSemaphore beyond this are dropped.
    limit: usize,
    /// Only while nobody is seated.
    alone: Cell<Option<WaiterPtr>>,
    seated: Cell<usize>,
    line: RefCell<WaitOrder>,
    pub(super) lock: Option<Lock>,
    /// A lock's place among its holder's loans.
    pub(super) loan_link: RBTreeLink,
    pub(super) lent_to: Cell<*const Donations>,
    /// What its waiters wait for, unless it is a lock.
    purpose: Option<&'static Wait>,
    /// Chains the queues whose first waiter may fit, now that the order has changed.
    next_unserved: Cell<Option<Unserved>>,
}

impl RawSemaphore {
    pub(crate) fn new(available: usize, limit: usize, purpose: &'static Wait) -> Self {
        Self::build(available, limit, Some(purpose))
    }

    /// One unit, whose holder is lent the urgency of those who wait for it.
    pub(crate) fn lock() -> Self {
        Self::build(1, 1, None)
    }

    fn build(available: usize, limit: usize, purpose: Option<&'static Wait>) -> Self {
        let lock = purpose.is_none().then(Lock::default);
        let (available, line) = (Cell::new(available), RefCell::new(WaitOrder::new()));
        let (alone, seated, loan_link, lent_to, next_unserved) = Default::default();
        Self(Rc::new(WaitQueue {
            available,
            limit,
            alone,
            seated,
            line,
            lock,
            loan_link,
            lent_to,
            purpose,
            next_unserved,
        }))
    }

    #[cold]
    pub(super) fn awaited(&self) -> Wait {
        self.0.purpose.copied().unwrap_or_else(|| Wait::Mutex {
            holder: self.as_lock().holder.get().unwrap_or(TaskRef::ENDED),
            has_guard: self.as_lock().has_guard.get(),
        })
    }

    #[inline]
    pub(crate) fn available(&self) -> usize {
        self.0.available.get()
    }

    /// Takes units for `task` if there are enough, and no waiter is as urgent.
    #[inline(always)]
    pub(crate) fn try_take(&self, amount: usize, task: Option<Task>) -> bool {
        let nobody_waits = self.0.alone.get().is_none() && self.0.seated.get() == 0;
        let may_take =
            amount <= self.available() && (nobody_waits || self.may_overtake(amount, task));
        if may_take {
            self.take(amount, || TaskRef::of(task));
        }
        may_take
    }

    #[cold]
    fn may_overtake(&self, amount: usize, task: Option<Task>) -> bool {
        self.formalise();
        amount == 0 || self.first_urgency() < Some(Urgency::of(task))
    }

    #[inline(always)]
    fn take(&self, amount: usize, taker: impl FnOnce() -> TaskRef) {
        self.0.available.set(self.available() - amount);
        if let Some(lock) = &self.0.lock {
            lock.holder.set(Some(taker()));
            lock.has_guard.set(false);
        }
    }

    #[inline(always)]
    pub(crate) fn give(&self, amount: usize) {
        let available = self.available().saturating_add(amount).min(self.0.limit);
        if let Some(waiter) = self.0.alone.get()
            && let Some(rest) = available.checked_sub(waiter.ticket().amount)
        {
            self.0.available.set(rest);
            self.take(0, || waiter.ticket().owner());
            return self.send_off_alone(waiter, State::Granted);
        }
        self.0.available.set(available);
        if self.0.seated.get() > 0 {
            self.serve();
        }
    }

    /// Drops the units that are free.
    pub(crate) fn clear(&self) {
        self.0.available.set(0);
    }

    /// Wakes every waiter, without units.
    pub(crate) fn dismiss_all(&self) {
        if let Some(waiter) = self.0.alone.get() {
            return self.send_off_alone(waiter, State::Dismissed);
        }
        while let Some(first) = self.first() {
            self.send_off(first, State::Dismissed);
        }
    }

    /// The first waiter's urgency, and then how little it wants.
    pub(super) fn first_rank(&self) -> Option<(Urgency, Reverse<usize>)> {
        self.seat_lone_waiter();
        self.first_urgency().zip(self.first().map(|first| Reverse(first.ticket().amount)))
    }

    /// Wakes the first waiter, without units.
    pub(super) fn dismiss_first(&self) {
        self.seat_lone_waiter();
        self.first().into_iter().for_each(|first| self.send_off(first, State::Dismissed));
    }

    #[inline]
    fn first(&self) -> Option<WaiterPtr> {
        self.0.line.borrow().first()
    }

    #[inline]
    fn first_urgency(&self) -> Option<Urgency> {
        self.first().map(|first| first.seat().value.urgency.get())
    }

    #[inline]
    fn first_that_fits(&self) -> Option<WaiterPtr> {
        self.first().filter(|first| first.ticket().amount <= self.available())
    }

    /// Grants units in order. A large request holds back those behind it, so it cannot starve.
    #[inline(never)]
    fn serve(&self) {
        while self.available() > 0
            && let Some(first) = self.first_that_fits()
        {
            self.send_off(first, State::Granted);
        }
    }

    #[inline(always)]
    fn send_off_alone(&self, waiter: WaiterPtr, state: State) {
        self.0.alone.set(None);
        waiter.ticket().state.set(state);
        if let Some(waker) = waiter.ticket().waker.take() {
            waker.wake();
        }
    }

    #[inline(always)]
    fn send_off(&self, waiter: WaiterPtr, state: State) {
        self.unseat(waiter, state);
        let ticket = waiter.ticket();
        if state == State::Granted {
            self.take(ticket.amount, || ticket.owner());
        }
        let waker = ticket.waker.take();
        // From here on user code may run, and drop the ticket.
        self.update_loan();
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    #[inline(always)]
    fn seat(&self, waiter: WaiterPtr, task: Option<Task>) {
        waiter.enqueue(self, task);
        self.0.seated.set(self.0.seated.get() + 1);
        // SAFETY: the seat is new, and only `unseat` gives it up.
        unsafe { self.0.line.borrow_mut().insert(waiter) };
    }

    /// `waiter` is in this line.
    #[inline(always)]
    fn unseat(&self, waiter: WaiterPtr, state: State) {
        // SAFETY: the caller says so.
        unsafe { self.0.line.borrow_mut().remove(waiter) };
        self.0.seated.set(self.0.seated.get() - 1);
        waiter.dequeue();
        waiter.ticket().state.set(state);
    }

    /// Has a lock's lone waiter donate its urgency like any other.
    #[inline]
    pub(super) fn formalise(&self) {
        if self.0.alone.get().is_some() {
            self.seat_and_lend();
        }
    }

    #[cold]
    fn seat_and_lend(&self) {
        self.seat_lone_waiter();
        self.update_loan();
    }

    #[inline]
    fn seat_lone_waiter(&self) {
        if let Some(waiter) = self.0.alone.take() {
            std::hint::cold_path();
            self.seat(waiter, waiter.ticket().owner().local().ok());
        }
    }

    #[inline(never)]
    fn join_line(&self, waiter: WaiterPtr, task: Option<Task>) {
        self.seat_lone_waiter();
        self.seat(waiter, task);
        self.update_loan();
        if self.available() > 0 {
            self.serve();
        }
    }

    /// Has a lock's holder run as urgently as its first waiter.
    #[inline(always)]
    fn update_loan(&self) {
        if let Some(lock) = &self.0.lock {
            // A holder that waits for its own lock must not keep itself urgent.
            let is_other = |waiter: &WaiterPtr| Some(waiter.ticket().owner()) != lock.holder.get();
            let first = match self.first() {
                Some(first) if !is_other(&first) => self.0.line.borrow().find(is_other),
                first => first,
            };
            self.donate(first.map(|first| first.seat().value.urgency.get()));
        }
    }

    #[inline]
    pub(super) fn as_lock(&self) -> &Lock {
        self.0.lock.as_ref().expect("only locks donate")
    }

    #[inline]
    pub(super) fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

/// A wait for units. Dropping it leaves the line, and passes on any units that it was granted.
pub(crate) struct Acquire<'a> {
    units: &'a RawSemaphore,
    /// An idle ticket holds nothing, which saves every wait the tests of its destructor.
    ticket: ManuallyDrop<Waiter>,
    _pinned: PhantomPinned,
}

impl<'a> Acquire<'a> {
    #[inline(always)]
    pub(crate) fn new(units: &'a RawSemaphore, amount: usize) -> Self {
        Self { units, ticket: ManuallyDrop::new(Waiter::new(amount)), _pinned: PhantomPinned }
    }

    /// What it is for, unless it has begun to wait.
    #[inline(always)]
    pub(crate) fn request(&self) -> Option<(&'a RawSemaphore, usize)> {
        (self.ticket.state.get() == State::Idle).then_some((self.units, self.ticket.amount))
    }

    /// Begins to wait on behalf of `task`, which could not take the units.
    #[inline(always)]
    pub(crate) fn begin(self: Pin<&Self>, task: Option<Task>, waker: &Waker) {
        let (queue, ticket, waker) = (&*self.units.0, &*self.ticket, StoredWaker::new(waker));
        assert!(ticket.state.get() == State::Idle);
        self.note_wait_of(task);
        ticket.set_owner(task);
        mem::forget(ticket.waker.replace(Some(waker)));
        // SAFETY: it is pinned, and `drop` withdraws it.
        let waiter = unsafe { WaiterPtr::new(ticket) };
        if queue.alone.get().is_none()
            && queue.seated.get() == 0
            && queue.available.get() < ticket.amount
            && (queue.lock.is_none()
                || matches!(task, Some(task) if self.units.may_wait_alone(task)))
        {
            ticket.state.set(State::Alone);
            queue.alone.set(Some(waiter));
        } else {
            self.units.join_line(waiter, task);
        }
    }

    /// Goes on waiting. True if the units were granted, false if the wait was dismissed.
    #[inline(always)]
    pub(crate) fn poll(
        self: Pin<&Self>,
        task: impl FnOnce() -> Option<Task>,
        waker: &Waker,
    ) -> Poll<bool> {
        match self.ticket.state.get() {
            State::Granted | State::Dismissed => {
                Poll::Ready(self.ticket.state.replace(State::Idle) == State::Granted)
            }
            _ => {
                self.renew(task(), waker);
                Poll::Pending
            }
        }
    }

    #[cold]
    fn renew(self: Pin<&Self>, task: Option<Task>, waker: &Waker) {
        if self.ticket.owner() == TaskRef::of(task) {
            self.note_wait_of(task);
            let new = StoredWaker::new(waker);
            // A foreign waker's `clone` can end the wait, which has then woken the old one.
            match self.ticket.state.get() {
                State::Alone | State::Seated => self.ticket.waker.set(Some(new)),
                _ => new.wake(),
            }
        } else {
            // The future has moved to another task, which starts at the back. The old waker's
            // destructor could end the wait, so it runs once the ticket is waiting again.
            let _old = self.ticket.waker.take();
            self.withdraw();
            self.begin(task, waker);
        }
    }

    #[inline(always)]
    fn note_wait_of(&self, task: Option<Task>) {
        task.inspect(|task| task.home.note_wait(|| self.units.awaited()));
    }

    #[cold]
    fn withdraw(&self) {
        let Self { units, ticket, .. } = self;
        let _waker = ticket.waker.take();
        match ticket.state.replace(State::Idle) {
            State::Alone => units.0.alone.set(None),
            State::Seated => {
                // SAFETY: a seated ticket is pinned, and this is its withdrawal.
                units.unseat(unsafe { WaiterPtr::new(ticket) }, State::Idle);
                units.update_loan();
                units.serve();
            }
            State::Granted => units.give(ticket.amount),
            State::Idle | State::Dismissed => {}
        }
    }
}

impl Drop for Acquire<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.ticket.state.get() != State::Idle {
            self.withdraw();
        }
    }
}

/// A chain of queues that must be [served](Self::serve), which runs user code.
#[derive(Default)]
pub(super) struct Unserved(Option<RawSemaphore>);

impl Unserved {
    /// Moves a seated waiter to where `urgency` belongs. No user code runs.
    pub(super) fn reorder(&mut self, waiter: WaiterPtr, urgency: Urgency) {
        let seat = &waiter.seat().value;
        let units = &seat.units;
        if seat.urgency.get() == urgency {
            return;
        }
        // SAFETY: a seat is in the line of its units, and goes straight back.
        unsafe {
            let mut line = units.0.line.borrow_mut();
            line.remove(waiter);
            seat.urgency.set(urgency);
            line.insert(waiter);
        }
        units.update_loan();
        if units.first_that_fits().is_some() {
            let rest =
                units.0.next_unserved.take().unwrap_or_else(|| Self(self.0.replace(units.clone())));
            units.0.next_unserved.set(Some(rest));
        }
    }

    pub(super) fn serve(mut self) {
        while let Some(units) = self.0 {
            self = units.0.next_unserved.take().unwrap_or_default();
            units.serve();
        }
    }
}
