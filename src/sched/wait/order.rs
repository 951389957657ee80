//! Waiters in order of urgency, linked through their own pinned futures.
//!
//! Each priority has a FIFO list. Waiters with a deadline are in one balanced tree instead, so
//! neither joining nor leaving ever takes more than logarithmic time.
#![allow(unsafe_code)]

use std::cmp::Reverse;
use std::ptr::NonNull;

use intrusive_collections::{KeyAdapter, RBTree, RBTreeLink, UnsafeRef, intrusive_adapter};

use super::lane::Order;
use super::list::{List, Node};
use super::ticket::{WaitNode, WaiterPtr};
use super::{Priority, Urgency};

intrusive_adapter!(ByUrgency = UnsafeRef<WaitNode>: WaitNode { tree_link => RBTreeLink });

impl KeyAdapter<'_> for ByUrgency {
    type Key = Reverse<Urgency>;

    fn get_key(&self, seat: &WaitNode) -> Self::Key {
        Reverse(seat.urgency.get())
    }
}

pub(super) struct WaitOrder {
    lists: [List<WaitNode>; Priority::LEVELS],
    /// A bit for each list that is not empty.
    occupied: u8,
    deadlines: RBTree<ByUrgency>,
}

impl WaitOrder {
    pub(super) fn new() -> Self {
        Self {
            lists: [List::EMPTY; Priority::LEVELS],
            occupied: 0,
            deadlines: RBTree::new(ByUrgency::new()),
        }
    }

    /// The most urgent waiter, and of those the oldest.
    #[inline]
    pub(super) fn first(&self) -> Option<WaiterPtr> {
        let level = self.occupied.checked_ilog2();
        if !self.deadlines.is_empty()
            && let Some(seat) = self.deadlines.front().get()
            && Some(u32::from(seat.urgency.get().lane.priority().level())) >= level
        {
            return Some(seat.waiter());
        }
        self.lists[level? as usize].first().map(waiter_of)
    }

    /// The first waiter in line that `accept`s.
    pub(super) fn find(&self, accept: impl Fn(&WaiterPtr) -> bool) -> Option<WaiterPtr> {
        let listed = self.lists.iter().rev().flat_map(List::iter).map(waiter_of).find(&accept);
        let with_deadline = self.deadlines.iter().map(WaitNode::waiter).find(&accept);
        listed
            .into_iter()
            .chain(with_deadline)
            .max_by_key(|waiter| waiter.seat().value.urgency.get())
    }

    /// Puts a waiter after its equals.
    ///
    /// # Safety
    ///
    /// Its seat is in no line, and is not given up until it has been removed.
    #[inline]
    pub(super) unsafe fn insert(&mut self, waiter: WaiterPtr) {
        let seat = waiter.seat();
        let lane = seat.value.urgency.get().lane;
        // SAFETY: the caller's promise.
        unsafe {
            if lane.is(Order::EarliestDeadline) {
                self.insert_by_deadline(UnsafeRef::from_raw(&seat.value));
            } else {
                self.lists[usize::from(lane.priority().level())].push_back(NonNull::from(seat));
                self.occupied |= 1 << lane.priority().level();
            }
        }
    }

    #[inline(never)]
    fn insert_by_deadline(&mut self, seat: UnsafeRef<WaitNode>) {
        self.deadlines.insert(seat);
    }

    /// # Safety
    ///
    /// `seat` is in the tree.
    #[inline(never)]
    unsafe fn remove_by_deadline(&mut self, seat: &WaitNode) {
        // SAFETY: the caller's promise.
        unsafe { self.deadlines.cursor_mut_from_ptr(seat) }.remove();
    }

    /// # Safety
    ///
    /// `waiter` is in this line.
    #[inline(always)]
    pub(super) unsafe fn remove(&mut self, waiter: WaiterPtr) {
        let seat = waiter.seat();
        let lane = seat.value.urgency.get().lane;
        // SAFETY: its urgency still says where `insert` put it.
        unsafe {
            if lane.is(Order::EarliestDeadline) {
                self.remove_by_deadline(&seat.value);
            } else {
                let list = &mut self.lists[usize::from(lane.priority().level())];
                list.remove(NonNull::from(seat));
                if list.first().is_none() {
                    self.occupied &= !(1 << lane.priority().level());
                }
            }
        }
    }
}

/// `seat` is in a line.
#[inline]
fn waiter_of(seat: NonNull<Node<WaitNode>>) -> WaiterPtr {
    // SAFETY: a seat in a line is alive.
    unsafe { seat.as_ref() }.value.waiter()
}
