//! A waiter's record, which lives in its pinned future, and its link to the task that waits.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell, UnsafeCell};
use std::ptr::NonNull;

use intrusive_collections::RBTreeLink;

use super::list::{List, Node};
use super::{RawSemaphore, StoredWaker, Task, TaskRef, Urgency};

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

pub(super) struct Waiter {
    pub(super) amount: usize,
    pub(super) state: Cell<State>,
    pub(super) waker: Cell<Option<StoredWaker>>,
    owner: Cell<Option<TaskRef>>,
    /// `Some` exactly while the state is `Seated`.
    seat: UnsafeCell<Option<Node<WaitNode>>>,
}

/// A ticket's place in a line.
pub(super) struct WaitNode {
    pub(super) tree_link: RBTreeLink,
    /// Changes only while the seat is out of its line.
    pub(super) urgency: Cell<Urgency>,
    /// Keeps the queue alive for the task's sake, even if the future is forgotten.
    pub(super) units: RawSemaphore,
    /// The task that `in_task` is linked into, until the seat is given up or the task ends.
    task: Cell<Option<Task>>,
    in_task: Node<WaiterPtr>,
}

/// A pinned ticket that is waiting, and so cannot be dropped without its queue hearing of it. This
/// must not be kept while user code runs, except by that queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct WaiterPtr(NonNull<Waiter>);

impl Waiter {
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

impl WaitNode {
    #[inline]
    pub(super) fn waiter(&self) -> WaiterPtr {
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

impl WaiterPtr {
    /// # Safety
    ///
    /// `ticket` is pinned, and its owner will withdraw it from its queue before it is dropped.
    #[inline]
    pub(super) unsafe fn new(ticket: &Waiter) -> Self {
        Self(NonNull::from(ticket))
    }

    #[inline]
    pub(super) fn ticket(&self) -> &Waiter {
        // SAFETY: the ticket is alive, by this type's contract.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(super) fn seat(&self) -> &Node<WaitNode> {
        // SAFETY: only `enqueue` and `dequeue` write the cell, and no reference is kept across them.
        unsafe { &*self.ticket().seat.get() }.as_ref().expect("a waiter in line has a seat")
    }

    /// Gives the ticket a seat, which the caller then puts in the line of `units`.
    #[inline(always)]
    pub(super) fn enqueue(self, units: &RawSemaphore, task: Option<Task>) {
        let seat = WaitNode {
            tree_link: RBTreeLink::new(),
            urgency: Cell::new(Urgency::of(task)),
            units: units.clone(),
            task: Cell::new(task),
            in_task: Node::new(self),
        };
        self.ticket().state.set(State::Seated);
        // SAFETY: the ticket has no seat, so nothing is overwritten. The node is pinned with the
        // ticket, and `dequeue` takes it out of the list.
        unsafe {
            self.ticket().seat.get().write(Some(Node::new(seat)));
            task.inspect(|task| {
                task.claims().0.borrow_mut().push_back(NonNull::from(&self.seat().value.in_task))
            });
        }
    }

    /// Gives up a seat that has left its line.
    #[inline(always)]
    pub(super) fn dequeue(self) {
        self.seat().value.leave_task();
        // SAFETY: no list has the seat any more.
        unsafe { *self.ticket().seat.get() = None };
    }
}

/// The seats that one task has.
pub(super) struct TaskWaiters(RefCell<List<WaiterPtr>>);

impl Default for TaskWaiters {
    fn default() -> Self {
        Self(RefCell::new(List::EMPTY))
    }
}

impl TaskWaiters {
    pub(super) fn is_empty(&self) -> bool {
        self.0.borrow().first().is_none()
    }

    /// `visit` must not run user code.
    pub(super) fn for_each(&self, visit: impl FnMut(WaiterPtr)) {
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
