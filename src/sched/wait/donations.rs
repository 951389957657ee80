//! The locks that a task holds while others wait for them, in a tree by the urgency that they donate.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;

use intrusive_collections::{KeyAdapter, RBTree, RBTreeLink, intrusive_adapter};

use super::units::WaitQueue;
use super::{Priority, RawSemaphore, Urgency};

intrusive_adapter!(ByLoan = Rc<WaitQueue>: WaitQueue { loan_link => RBTreeLink });

impl KeyAdapter<'_> for ByLoan {
    type Key = Option<Urgency>;

    fn get_key(&self, queue: &WaitQueue) -> Self::Key {
        lent_by(queue)
    }
}

#[inline]
fn lent_by(queue: &WaitQueue) -> Option<Urgency> {
    Some(queue.lock.as_ref()?.loan.get()?.1)
}

#[derive(Default)]
pub(super) struct Donations {
    locks: RefCell<RBTree<ByLoan>>,
    /// The most urgent loan when the task was last ranked, unless that was below its own priority.
    pub(super) best: Cell<Option<Urgency>>,
}

impl Donations {
    /// Brings [`best`](Self::best) up to date.
    pub(super) fn review(&self, own: Priority) -> Option<Urgency> {
        let best = self.locks.borrow().back().get().and_then(lent_by);
        self.best.set(best.filter(|best| best.lane.priority() >= own));
        self.best.get()
    }

    pub(super) fn clear(&self) {
        let mut locks = self.locks.borrow_mut();
        while let Some(queue) = locks.front_mut().remove() {
            queue.lent_to.set(ptr::null());
        }
        self.best.set(None);
    }

    #[inline]
    pub(super) fn add(&self, lock: &RawSemaphore) {
        self.locks.borrow_mut().insert(Rc::clone(&lock.0));
        lock.0.lent_to.set(self);
    }

    #[inline]
    pub(super) fn remove(&self, lock: &RawSemaphore) {
        if ptr::eq(lock.0.lent_to.get(), self) {
            lock.0.lent_to.set(ptr::null());
            let mut locks = self.locks.borrow_mut();
            // SAFETY: `lent_to` names these loans, which never move, only while it is in their tree.
            unsafe { locks.cursor_mut_from_ptr(Rc::as_ptr(&lock.0)) }.remove();
        }
    }
}
