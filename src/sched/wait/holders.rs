//! Priority inheritance for a counting semaphore: the tasks that hold its permits.
//!
//! A waiter needs only one of them to finish, but nothing says which will. So all inherit the
//! urgency of the first waiter. There may be very many, so a change reaches them in portions.
//!
//! A holder can wait for another permit too, and must not keep itself urgent that way. So the first
//! waiter's own task inherits nothing. And when a waiter comes first whose urgency may be what it
//! has inherited here, all donations are taken back before they are worked out again.

use std::cell::{Cell, RefCell};

use slab::Slab;

use super::RawSemaphore;
use crate::sched::{PORTION, QueueClass, Task, TaskRef, Urgency};

/// A holder's place among a semaphore's holders.
#[derive(Clone, Copy)]
pub(crate) struct HolderKey(usize);

struct Holder {
    task: TaskRef,
    donation: Option<Urgency>,
}

#[derive(Default)]
pub(super) struct Holders {
    list: RefCell<Slab<Holder>>,
    /// The least class of any task that has become a holder since there was none.
    lowest: Cell<Option<QueueClass>>,
    /// What the holders are to inherit.
    donation: Cell<Option<Urgency>>,
    /// The first waiter's task.
    donor: Cell<Option<TaskRef>>,
    /// All donations are being taken back.
    is_resetting: Cell<bool>,
    /// The holders whose keys are below this may have yet to hear of that.
    outdated: Cell<usize>,
    /// The greatest class that any of those inherits, or is to.
    outdated_class: Cell<Option<QueueClass>>,
    /// Every key is below this.
    end: Cell<usize>,
}

impl Holders {
    /// Whether a waiter of `class` is more urgent than some holder may be.
    #[inline]
    pub(super) fn may_inherit(&self, class: QueueClass) -> bool {
        self.lowest.get().is_some_and(|lowest| class > lowest)
    }

    #[inline]
    pub(super) fn are_unaffected(&self) -> bool {
        self.lowest.get().is_none() && self.donation.get().is_none() && !self.is_resetting.get()
    }

    pub(super) fn deferred_class(&self) -> Option<QueueClass> {
        self.outdated_class.get().filter(|_| self.outdated.get() > 0)
    }

    /// Takes note of the first waiter, and its urgency in the queue. True if some holders must be
    /// [updated](Self::update_some), after which this must be called again.
    pub(super) fn set_first_waiter(&self, first: Option<(TaskRef, Urgency)>) -> bool {
        // Its place in the queue may have yet to follow a fall.
        let state = first.map(|(task, queued)| {
            task.with(|task| (task.urgency().min(queued), task.inherits()))
                .unwrap_or((queued, false))
        });
        let (urgency, donor) = (state.map(|(urgency, _)| urgency), first.map(|(task, _)| task));
        if self.is_resetting.get() {
            self.is_resetting.set(self.outdated.get() > 0);
        } else if donor != self.donor.get() && state.is_some_and(|(_, inherits)| inherits) {
            self.is_resetting.set(self.donation.get() >= urgency);
        }
        self.donor.set(donor);
        self.set_donation(
            urgency.filter(|it| self.may_inherit(it.class) && !self.is_resetting.get()),
        )
    }

    fn set_donation(&self, new: Option<Urgency>) -> bool {
        let old = self.donation.replace(new);
        // Waiters with deadlines all differ. Holders keep an earlier one, or each hand-off would
        // take as long as there are holders.
        let class_of = |urgency: Option<Urgency>| urgency.map(|it| it.class);
        let has_changed = class_of(new) != class_of(old) || new > old;
        if has_changed {
            self.outdated_class.set(self.deferred_class().max(class_of(new.max(old))));
            self.outdated.set(self.end.get());
        }
        has_changed
    }

    /// Updates a portion of the holders, and says whether any are left. This may run wakers.
    pub(super) fn update_some(&self) -> bool {
        // Each makes a spurious poll, so they are dearer than wakes.
        for _ in 0..PORTION / 4 {
            let Some(key) = self.outdated.get().checked_sub(1) else { break };
            self.outdated.set(key);
            self.update(key);
        }
        self.outdated.get() > 0
    }

    fn update(&self, key: usize) {
        let mut list = self.list.borrow_mut();
        let Some(Holder { task, donation }) = list.get_mut(key) else { return };
        let (task, new) = (*task, self.donation.get().filter(|_| Some(*task) != self.donor.get()));
        let old = std::mem::replace(donation, new);
        drop(list);
        task.replace_donation(old, new);
    }
}

impl RawSemaphore {
    /// Makes sure that so many holders need no memory.
    pub(crate) fn reserve_holders(&self, holders: usize) {
        self.0.permits.holders.list.borrow_mut().reserve_exact(holders);
    }

    /// Notes that `task` holds permits that it will give back.
    #[inline]
    pub(crate) fn add_holder(&self, task: Task<'_>) -> HolderKey {
        let holders = &self.0.permits.holders;
        let key =
            holders.list.borrow_mut().insert(Holder { task: TaskRef::new(task), donation: None });
        let class = QueueClass::fifo_of(task.base_priority());
        holders.lowest.update(|lowest| Some(lowest.map_or(class, |lowest| lowest.min(class))));
        holders.end.update(|end| end.max(key + 1));
        if !self.0.is_empty() {
            self.donate_to_new_holder(key);
        }
        HolderKey(key)
    }

    #[inline(never)]
    fn donate_to_new_holder(&self, key: usize) {
        let holders = &self.0.permits.holders;
        if self.0.lone().is_some_and(|request| holders.may_inherit(request.class)) {
            self.leave_fast_path();
        }
        self.update_donation();
        if holders.donation.get().is_some() {
            holders.update(key);
        }
    }

    /// Releases `amount` permits, and takes back what their holder has inherited.
    #[inline]
    pub(crate) fn release_held(&self, holder: Option<HolderKey>, amount: usize) {
        if let Some(holder) = holder {
            self.remove_holder(holder);
        }
        self.release(amount);
    }

    #[inline]
    pub(crate) fn remove_holder(&self, HolderKey(key): HolderKey) {
        let holders = &self.0.permits.holders;
        let mut list = holders.list.borrow_mut();
        let Holder { task, donation } = list.remove(key);
        if list.is_empty() {
            holders.lowest.set(None);
            holders.end.set(0);
        }
        drop(list);
        if donation.is_some() {
            task.replace_donation(donation, None);
        }
    }
}
