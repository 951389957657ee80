//! The donations that one task has received.
//!
//! A mutex has one holder, so it is itself the node that records its donation. Other donors, such
//! as a semaphore, have no node to spare for each task, and are only counted.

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
    /// How many counted donations have each priority, and no deadline.
    counts: [Cell<u32>; Priority::LEVELS],
    /// How many have a deadline, and the greatest since there were none.
    with_deadlines: Cell<(u32, Option<Urgency>)>,
    effective: Cell<Option<Urgency>>,
    /// The task has lent its own urgency, and must be polled to follow any change of that.
    pub(in crate::sched) is_lender: Cell<bool>,
}

impl Donations {
    /// The greatest donation as of the last [update](Self::update_effective), unless that was below
    /// the task's own priority.
    pub(in crate::sched) fn effective(&self) -> Option<Urgency> {
        self.effective.get()
    }

    pub(in crate::sched) fn update_effective(&self, own: Priority) -> Option<Urgency> {
        let greatest = self.mutexes.borrow().back().get().and_then(|mutex| key(mutex).0);
        let level = self.counts.iter().rposition(|count| count.get() > 0);
        let counted = level.map(|level| Urgency::of(Priority::from_bits(level as u8)));
        let greatest = greatest.max(counted).max(self.with_deadlines.get().1);
        self.effective.set(greatest.filter(|urgency| urgency.class.priority() >= own));
        self.effective()
    }

    pub(in crate::sched) fn clear(&self) {
        self.mutexes.borrow_mut().clear();
        for count in &self.counts {
            count.set(0);
        }
        self.with_deadlines.take();
        self.is_lender.set(false);
        self.effective.set(None);
    }

    pub(in crate::sched) fn replace_counted(&self, old: Option<Urgency>, new: Option<Urgency>) {
        for (urgency, change) in [(old, -1), (new, 1)] {
            let Some(urgency) = urgency else { continue };
            if urgency.class.is_edf() {
                let (count, greatest) = self.with_deadlines.get();
                let count = count.saturating_add_signed(change);
                self.with_deadlines.set((count, greatest.max(Some(urgency)).filter(|_| count > 0)));
            } else {
                let count = &self.counts[usize::from(urgency.priority().level())];
                count.update(|count| count.saturating_add_signed(change));
            }
        }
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
