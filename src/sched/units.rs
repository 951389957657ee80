//! Counted units with waiters in order of urgency: the core of every synchronisation primitive.
//!
//! Units that are given back go straight to the most urgent waiter, so nobody can overtake it before
//! it runs. If it is cancelled first, they go on to the next.
//!
//! A waiting [`Claim`] is also linked into its task, so that it moves in line when the task's
//! urgency changes. It keeps the queue alive, so forgetting one only leaks.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::ptr::NonNull;
use std::rc::Rc;
use std::task::{Poll, Waker};

use super::line::{Line, Place, Seat};
use super::list::{List, Node};
use super::{Task, TaskRef, Urgency};

#[derive(Clone)]
pub(crate) struct Units(Rc<Queue>);

struct Queue {
    available: Cell<usize>,
    /// Units beyond this are dropped.
    limit: usize,
    line: RefCell<Line>,
    /// For a lock: who has it, and the urgency that it has been lent.
    lock: Option<Lock>,
    /// Chains the queues whose first waiter may fit, now that the order has changed.
    next_unserved: Cell<Option<Unserved>>,
}

#[derive(Default)]
struct Lock {
    holder: Cell<Option<TaskRef>>,
    loan: Cell<Option<(TaskRef, Urgency)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    InLine,
    Granted,
    /// Sent away without units.
    Dismissed,
}

pub(super) struct Ticket {
    units: Units,
    amount: usize,
    state: Cell<State>,
    waker: Cell<Option<Waker>>,
    /// The task that `in_task` is linked into. That ends when it leaves the line or the task ends.
    task: Cell<Option<Task>>,
    /// Points back at the whole waiter, once that is pinned.
    in_task: Node<Cell<NonNull<Place>>>,
}

impl Ticket {
    #[inline]
    pub(super) fn place(&self) -> NonNull<Place> {
        self.in_task.value.get()
    }

    #[inline]
    fn leave_task(&self) -> Option<Task> {
        let task = self.task.take()?;
        // SAFETY: `task` said that the node is in this list.
        unsafe { task.claims().0.borrow_mut().remove(NonNull::from(&self.in_task)) };
        Some(task)
    }
}

impl Units {
    pub(crate) fn new(available: usize, limit: usize) -> Self {
        Self::build(available, limit, None)
    }

    /// One unit, whose holder is lent the urgency of those who wait for it.
    pub(crate) fn lock() -> Self {
        Self::build(1, 1, Some(Lock::default()))
    }

    fn build(available: usize, limit: usize, lock: Option<Lock>) -> Self {
        let (available, line) = (Cell::new(available), RefCell::new(Line::new()));
        Self(Rc::new(Queue { available, limit, line, lock, next_unserved: Cell::new(None) }))
    }

    #[inline]
    pub(crate) fn available(&self) -> usize {
        self.0.available.get()
    }

    /// Takes units for `task` if there are enough, and no waiter is as urgent.
    #[inline]
    pub(crate) fn try_take(&self, amount: usize, task: Option<Task>) -> bool {
        let may_take = amount <= self.available()
            && (self.0.line.borrow().is_empty()
                || amount == 0
                || self.first_urgency() < Some(Urgency::of(task)));
        if may_take {
            self.take(amount, task);
        }
        may_take
    }

    #[inline]
    fn take(&self, amount: usize, task: Option<Task>) {
        self.0.available.set(self.available() - amount);
        if let Some(lock) = &self.0.lock {
            lock.holder.set(task.map(TaskRef::new));
        }
    }

    #[inline]
    pub(crate) fn give(&self, amount: usize) {
        self.0.available.set(self.available().saturating_add(amount).min(self.0.limit));
        if !self.0.line.borrow().is_empty() {
            self.serve();
        }
    }

    /// Drops the units that are free.
    pub(crate) fn clear(&self) {
        self.0.available.set(0);
    }

    /// Wakes every waiter, without units.
    pub(crate) fn dismiss_all(&self) {
        while let Some(first) = self.first() {
            self.send_off(first, State::Dismissed);
        }
    }

    /// Wakes the first waiter that wants no more than `amount`, without units.
    pub(crate) fn dismiss_one(&self, amount: usize) {
        let found = self.0.line.borrow().find(|ticket| ticket.amount <= amount);
        found.into_iter().for_each(|place| self.send_off(place, State::Dismissed));
    }

    /// A wait for `amount` units.
    #[inline]
    pub(crate) fn claim(&self, amount: usize) -> Claim {
        let ticket = Ticket {
            units: self.clone(),
            amount,
            state: Cell::new(State::Idle),
            waker: Cell::new(None),
            task: Cell::new(None),
            in_task: Node::new(Cell::new(NonNull::dangling())),
        };
        Claim(Node::new(Seat::new(Urgency::of(None), ticket)))
    }

    #[inline]
    fn first(&self) -> Option<NonNull<Place>> {
        self.0.line.borrow().first()
    }

    #[inline]
    fn first_urgency(&self) -> Option<Urgency> {
        // SAFETY: waiters in line are alive.
        self.first().map(|first| unsafe { first.as_ref() }.value.urgency.get())
    }

    /// The first waiter, if there are enough units for it.
    #[inline]
    fn first_that_fits(&self) -> Option<NonNull<Place>> {
        // SAFETY: waiters in line are alive.
        self.first()
            .filter(|first| unsafe { first.as_ref() }.value.ticket.amount <= self.available())
    }

    /// Grants units in order. A large request holds back those behind it, so it cannot starve.
    #[inline]
    fn serve(&self) {
        while let Some(first) = self.first_that_fits() {
            self.send_off(first, State::Granted);
        }
    }

    /// `place` is in this line.
    #[inline]
    fn send_off(&self, place: NonNull<Place>, state: State) {
        // SAFETY: it is in this line, so it is alive until user code runs, which is last.
        let ticket = unsafe {
            self.0.line.borrow_mut().remove(place);
            &place.as_ref().value.ticket
        };
        let (task, waker) = (ticket.leave_task(), ticket.waker.take());
        ticket.state.set(state);
        if state == State::Granted {
            self.take(ticket.amount, task);
        }
        self.update_loan();
        waker.into_iter().for_each(Waker::wake);
    }

    /// Has a lock's holder run as urgently as its first waiter.
    #[inline]
    fn update_loan(&self) {
        if let Some(lock) = &self.0.lock {
            let loan = lock.holder.get().zip(self.first_urgency());
            let old = lock.loan.replace(loan);
            if old != loan {
                TaskRef::move_loan(old, loan);
            }
        }
    }
}

/// A wait for units. Dropping it leaves the line, and passes on any units that it was granted.
pub(crate) struct Claim(Place);

impl Claim {
    /// Polls on behalf of `task`. True if the units were granted, false if the wait was dismissed.
    #[inline]
    pub(crate) fn poll(self: Pin<&Self>, task: Option<Task>, waker: &Waker) -> Poll<bool> {
        let ticket = &self.0.value.ticket;
        if let State::Idle | State::InLine = ticket.state.get() {
            let _old = ticket.waker.replace(Some(waker.clone()));
            if ticket.state.get() == State::Idle || ticket.task.get() != task {
                self.join(task);
            }
        }
        match ticket.state.get() {
            State::Idle | State::InLine => Poll::Pending,
            State::Granted | State::Dismissed => {
                Poll::Ready(ticket.state.replace(State::Idle) == State::Granted)
            }
        }
    }

    #[inline]
    fn join(self: Pin<&Self>, task: Option<Task>) {
        let (place, seat) = (NonNull::from(&self.0), &self.0.value);
        let Ticket { units, state, in_task, .. } = &seat.ticket;
        match state.get() {
            State::Idle => {}
            State::InLine => self.leave(),
            // Cloning the waker was user code.
            State::Granted | State::Dismissed => return,
        }
        state.set(State::InLine);
        seat.urgency.set(Urgency::of(task));
        seat.ticket.task.set(task);
        in_task.value.set(place);
        // SAFETY: the nodes are in no list. They are pinned, and `drop` takes them out.
        unsafe {
            units.0.line.borrow_mut().insert(place);
            task.inspect(|task| task.claims().0.borrow_mut().push_back(NonNull::from(in_task)));
        }
        units.update_loan();
        if units.available() > 0 {
            units.serve();
        }
    }

    /// The claim is in line.
    fn leave(&self) {
        let ticket = &self.0.value.ticket;
        ticket.state.set(State::Idle);
        ticket.leave_task();
        // SAFETY: its state said that it is in this line.
        unsafe { ticket.units.0.line.borrow_mut().remove(ticket.place()) };
    }

    #[cold]
    fn cancel(&self) {
        let ticket = &self.0.value.ticket;
        match ticket.state.get() {
            State::InLine => {
                self.leave();
                ticket.units.update_loan();
                ticket.units.serve();
            }
            State::Granted => ticket.units.give(ticket.amount),
            State::Idle | State::Dismissed => {}
        }
    }
}

impl Drop for Claim {
    #[inline]
    fn drop(&mut self) {
        if self.0.value.ticket.state.get() != State::Idle {
            self.cancel();
        }
    }
}

/// The claims that one task has in line.
pub(super) struct Claims(RefCell<List<Cell<NonNull<Place>>>>);

impl Default for Claims {
    fn default() -> Self {
        Self(RefCell::new(List::EMPTY))
    }
}

/// A chain of queues that must be [served](Self::serve), which runs user code.
#[derive(Default)]
pub(super) struct Unserved(Option<Units>);

impl Unserved {
    pub(super) fn serve(mut self) {
        while let Some(units) = self.0 {
            self = units.0.next_unserved.take().unwrap_or_default();
            units.serve();
        }
    }

    fn add(&mut self, units: &Units) {
        let rest =
            units.0.next_unserved.take().unwrap_or_else(|| Self(self.0.replace(units.clone())));
        units.0.next_unserved.set(Some(rest));
    }
}

impl Claims {
    pub(super) fn is_empty(&self) -> bool {
        self.0.borrow().first().is_none()
    }

    /// Moves each claim to where `urgency` belongs. No user code runs.
    pub(super) fn reorder(&self, urgency: Urgency, unserved: &mut Unserved) {
        for node in self.0.borrow().iter() {
            // SAFETY: a claim in its task's list is alive, pinned, and in its queue's line.
            let units = unsafe {
                let place = node.as_ref().value.get();
                let Seat { urgency: placed_by, ticket, .. } = &place.as_ref().value;
                if placed_by.get() == urgency {
                    continue;
                }
                let mut line = ticket.units.0.line.borrow_mut();
                line.remove(place);
                placed_by.set(urgency);
                line.insert(place);
                &ticket.units
            };
            units.update_loan();
            if units.first_that_fits().is_some() {
                unserved.add(units);
            }
        }
    }

    /// Lets go of the claims that outlive their task. They stay in line.
    pub(super) fn disown(&self) {
        while let Some(node) = { self.0.borrow().first() } {
            // SAFETY: a claim in its task's list is alive.
            unsafe { node.as_ref().value.get().as_ref() }.value.ticket.leave_task();
        }
    }
}
