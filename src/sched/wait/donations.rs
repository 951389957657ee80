//! The donations that one task has: the mutexes that it holds while others wait for them.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;

use intrusive_collections::{KeyAdapter, RBTree, RBTreeLink, intrusive_adapter};

use super::queue::WaitQueue;
use crate::sched::{Priority, Urgency};

intrusive_adapter!(ByDonation = Rc<WaitQueue>: WaitQueue { donation_link => RBTreeLink });

/// What the mutex donates, and its address, which makes the key unique.
type Key = (Option<Urgency>, usize);

#[inline]
fn key(mutex: &WaitQueue) -> Key {
    let donation = mutex.permits.mutex.as_ref().and_then(|mutex| mutex.donation.get());
    (donation.map(|(_, urgency)| urgency), ptr::from_ref(mutex).addr())
}

impl KeyAdapter<'_> for ByDonation {
    type Key = Key;

    fn get_key(&self, mutex: &WaitQueue) -> Key {
        key(mutex)
    }
}

#[derive(Default)]
pub(in crate::sched) struct Donations {
    mutexes: RefCell<RBTree<ByDonation>>,
    effective: Cell<Option<Urgency>>,
}

impl Donations {
    /// The greatest donation as of the last [update](Self::update_effective), unless that was below
    /// the task's own priority.
    pub(in crate::sched) fn effective(&self) -> Option<Urgency> {
        self.effective.get()
    }

    pub(in crate::sched) fn update_effective(&self, own: Priority) -> Option<Urgency> {
        let greatest = self.mutexes.borrow().back().get().and_then(|mutex| key(mutex).0);
        self.effective.set(greatest.filter(|urgency| urgency.class.priority() >= own));
        self.effective()
    }

    pub(in crate::sched) fn clear(&self) {
        self.mutexes.borrow_mut().clear();
        self.effective.set(None);
    }

    #[inline]
    pub(super) fn add(&self, mutex: &Rc<WaitQueue>) {
        self.mutexes.borrow_mut().insert(Rc::clone(mutex));
    }

    #[inline]
    pub(super) fn remove(&self, mutex: &WaitQueue) {
        self.mutexes.borrow_mut().find_mut(&key(mutex)).remove();
    }
}
