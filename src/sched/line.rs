//! Waiters in order of urgency, linked through their own pinned futures.
//!
//! Each priority has a FIFO list. Waiters with a deadline are in one balanced tree instead, so
//! neither joining nor leaving ever takes more than logarithmic time.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::cmp::Reverse;
use std::ptr::NonNull;

use intrusive_collections::{KeyAdapter, RBTree, RBTreeLink, UnsafeRef, intrusive_adapter};

use super::lane::Order;
use super::list::{List, Node};
use super::units::Ticket;
use super::{Priority, Urgency};

/// A waiter's links.
pub(super) type Place = Node<Seat>;

pub(super) struct Seat {
    tree_link: RBTreeLink,
    /// Does not change while the waiter is in line.
    pub(super) urgency: Cell<Urgency>,
    pub(super) ticket: Ticket,
}

impl Seat {
    #[inline]
    pub(super) fn new(urgency: Urgency, ticket: Ticket) -> Self {
        Self { tree_link: RBTreeLink::new(), urgency: Cell::new(urgency), ticket }
    }
}

intrusive_adapter!(ByUrgency = UnsafeRef<Seat>: Seat { tree_link => RBTreeLink });

impl KeyAdapter<'_> for ByUrgency {
    type Key = Reverse<Urgency>;

    fn get_key(&self, seat: &Seat) -> Self::Key {
        Reverse(seat.urgency.get())
    }
}

pub(super) struct Line {
    lists: [List<Seat>; Priority::LEVELS],
    /// A bit for each list that is not empty.
    occupied: u8,
    deadlines: RBTree<ByUrgency>,
}

impl Line {
    pub(super) fn new() -> Self {
        Self {
            lists: [List::EMPTY; Priority::LEVELS],
            occupied: 0,
            deadlines: RBTree::new(ByUrgency::new()),
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.occupied == 0 && self.deadlines.is_empty()
    }

    /// The most urgent waiter, and of those the oldest.
    #[inline]
    pub(super) fn first(&self) -> Option<NonNull<Place>> {
        let level = self.occupied.checked_ilog2();
        if let Some(seat) = self.deadlines.front().get()
            && Some(u32::from(seat.urgency.get().lane.priority().level())) >= level
        {
            return Some(seat.ticket.place());
        }
        self.lists[level? as usize].first()
    }

    /// The first waiter in line that `accept`s.
    pub(super) fn find(&self, accept: impl Fn(&Ticket) -> bool) -> Option<NonNull<Place>> {
        // SAFETY: waiters in line are alive.
        let mut listed = self
            .lists
            .iter()
            .rev()
            .flat_map(List::iter)
            .map(|place| unsafe { &place.as_ref().value });
        let candidates = [
            listed.find(|seat| accept(&seat.ticket)),
            self.deadlines.iter().find(|seat| accept(&seat.ticket)),
        ];
        candidates
            .into_iter()
            .flatten()
            .max_by_key(|seat| seat.urgency.get())
            .map(|seat| seat.ticket.place())
    }

    /// # Safety
    ///
    /// As for [`List::push_back`].
    #[inline]
    pub(super) unsafe fn insert(&mut self, place: NonNull<Place>) {
        // SAFETY: the caller keeps the waiter alive and in place until it is removed.
        unsafe {
            let seat = &place.as_ref().value;
            let lane = seat.urgency.get().lane;
            if lane.is(Order::EarliestDeadline) {
                // After its equals.
                self.deadlines.insert(UnsafeRef::from_raw(seat));
            } else {
                self.lists[usize::from(lane.priority().level())].push_back(place);
                self.occupied |= 1 << lane.priority().level();
            }
        }
    }

    /// # Safety
    ///
    /// `place` is in this line.
    #[inline]
    pub(super) unsafe fn remove(&mut self, place: NonNull<Place>) {
        // SAFETY: it is alive, and its urgency still says where `insert` put it.
        unsafe {
            let seat = &place.as_ref().value;
            let lane = seat.urgency.get().lane;
            if lane.is(Order::EarliestDeadline) {
                self.deadlines.cursor_mut_from_ptr(seat).remove();
            } else {
                let list = &mut self.lists[usize::from(lane.priority().level())];
                list.remove(place);
                if list.first().is_none() {
                    self.occupied &= !(1 << lane.priority().level());
                }
            }
        }
    }
}
