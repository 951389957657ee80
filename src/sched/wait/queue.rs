//! A waiter's record, which lives in its pinned future, and its link to the task that waits.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell, UnsafeCell};
use std::ptr::NonNull;

use intrusive_collections::RBTreeLink;

use super::list::{List, Node};
use super::{Task, TaskRef, Units, Urgency, Wakeup};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Idle,
    /// The only waiter. Nothing about its order matters, so it has no seat.
    Alone,
    Seated,
    Granted,
    /// Sent away without units.
    Dismissed,
}

pub(super) struct Ticket {
    pub(super) amount: usize,
    pub(super) state: Cell<State>,
    pub(super) waker: Cell<Option<Wakeup>>,
    owner: Cell<Option<TaskRef>>,
    /// `Some` exactly while the state is `Seated`.
    seat: UnsafeCell<Option<Node<Seat>>>,
}

/// A ticket's place in a line.
pub(super) struct Seat {
    pub(super) tree_link: RBTreeLink,
    /// Changes only while the seat is out of its line.
    pub(super) urgency: Cell<Urgency>,
    /// Keeps the queue alive for the task's sake, even if the future is forgotten.
    pub(super) units: Units,
    /// The task that `in_task` is linked into, until the seat is given up or the task ends.
    task: Cell<Option<Task>>,
    in_task: Node<Waiter>,
}

/// A pinned ticket that is waiting, and so cannot be dropped without its queue hearing of it. This
/// must not be kept while user code runs, except by that queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Waiter(NonNull<Ticket>);

impl Ticket {
    #[inline]
    pub(super) fn new(amount: usize) -> Self {
        Self {
            amount,
            state: Cell::new(State::Idle),
            waker: Cell::new(None),
            owner: Cell::new(None),
            seat: UnsafeCell::new(None),
        }
    }

    #[inline]
    pub(super) fn owner(&self) -> TaskRef {
        self.owner.get().unwrap_or(TaskRef::ENDED)
    }

    #[inline]
    pub(super) fn set_owner(&self, task: Option<Task>) {
        self.owner.set(Some(TaskRef::of(task)));
    }
}

impl Seat {
    #[inline]
    pub(super) fn waiter(&self) -> Waiter {
        self.in_task.value
    }

    #[inline]
    fn leave_task(&self) {
        if let Some(task) = self.task.take() {
            // SAFETY: `task` said that the node is in this list.
            unsafe { task.claims().0.borrow_mut().remove(NonNull::from(&self.in_task)) };
        }
    }
}

impl Waiter {
    /// # Safety
    ///
    /// `ticket` is pinned, and its owner will withdraw it from its queue before it is dropped.
    #[inline]
    pub(super) unsafe fn new(ticket: &Ticket) -> Self {
        Self(NonNull::from(ticket))
    }

    #[inline]
    pub(super) fn ticket(&self) -> &Ticket {
        // SAFETY: the ticket is alive, by this type's contract.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(super) fn seat(&self) -> &Node<Seat> {
        // SAFETY: only `sit` and `stand` write the cell, and no reference is kept across them.
        unsafe { &*self.ticket().seat.get() }.as_ref().expect("a waiter in line has a seat")
    }

    /// Gives the ticket a seat, which the caller then puts in the line of `units`.
    #[inline(always)]
    pub(super) fn sit(self, units: &Units, task: Option<Task>) {
        let seat = Seat {
            tree_link: RBTreeLink::new(),
            urgency: Cell::new(Urgency::of(task)),
            units: units.clone(),
            task: Cell::new(task),
            in_task: Node::new(self),
        };
        self.ticket().state.set(State::Seated);
        // SAFETY: the ticket has no seat, so nothing is overwritten. The node is pinned with the
        // ticket, and `stand` takes it out of the list.
        unsafe {
            self.ticket().seat.get().write(Some(Node::new(seat)));
            task.inspect(|task| {
                task.claims().0.borrow_mut().push_back(NonNull::from(&self.seat().value.in_task))
            });
        }
    }

    /// Gives up a seat that has left its line.
    #[inline(always)]
    pub(super) fn stand(self) {
        self.seat().value.leave_task();
        // SAFETY: no list has the seat any more.
        unsafe { *self.ticket().seat.get() = None };
    }
}

/// The seats that one task has.
pub(super) struct Claims(RefCell<List<Waiter>>);

impl Default for Claims {
    fn default() -> Self {
        Self(RefCell::new(List::EMPTY))
    }
}

impl Claims {
    pub(super) fn is_empty(&self) -> bool {
        self.0.borrow().first().is_none()
    }

    /// `visit` must not run user code.
    pub(super) fn for_each(&self, visit: impl FnMut(Waiter)) {
        // SAFETY: a node in the list is alive.
        self.0.borrow().iter().map(|node| unsafe { node.as_ref() }.value).for_each(visit);
    }

    /// Lets go of the seats that outlive their task. They stay in line.
    pub(super) fn disown(&self) {
        while let Some(node) = { self.0.borrow().first() } {
            // SAFETY: a node in the list is alive.
            unsafe { node.as_ref() }.value.seat().value.leave_task();
        }
    }
}
