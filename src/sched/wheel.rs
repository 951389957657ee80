//! A hierarchical timing wheel with nanosecond slots at the bottom.
//!
//! A timer's tier is the highest base-64 digit in which its time differs from the wheel's cursor,
//! and its slot is its own value of that digit. So a lower tier is earlier, and so is a lower slot.
//! Each slot knows its earliest time, which is when the loop wakes: the cursor jumps there, and the
//! slot's timers sink to lower tiers one [`step`](Wheel::step) at a time. Every operation is O(1),
//! so a million timers never make one long pause.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;

use super::Time;
use super::list::{List, Node};

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
const TIERS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;

/// What a wheel holds.
pub(super) trait Scheduled {
    /// When it fires. This does not change while it is in a wheel.
    fn time(&self) -> Time;
    /// Where the wheel notes its slot.
    fn slot(&self) -> &Cell<u16>;
}

struct Slot<T> {
    timers: List<T>,
    /// No later than any of `timers`. Removals can leave it early.
    earliest: Time,
}

pub(super) struct Wheel<T> {
    /// No later than the clock, nor than any timer.
    cursor: Time,
    /// The slot whose timers are sinking. It must be emptied before anything fires.
    sinking: Option<usize>,
    occupied_tiers: u16,
    occupied_slots: [u64; TIERS],
    slots: [Slot<T>; TIERS * SLOTS],
}

pub(super) enum Step<T> {
    /// This timer is due, and has left the wheel.
    Fired(NonNull<Node<T>>),
    Moved,
    NothingDue,
}

impl<T: Scheduled> Wheel<T> {
    pub(super) fn new() -> Self {
        Self {
            cursor: Time::ZERO,
            sinking: None,
            occupied_tiers: 0,
            occupied_slots: [0; TIERS],
            slots: [const { Slot { timers: List::EMPTY, earliest: Time::NEVER } }; TIERS * SLOTS],
        }
    }

    /// When there is next something to do.
    #[inline]
    pub(super) fn earliest(&self) -> Time {
        self.first_slot().map_or(Time::NEVER, |slot| self.slots[slot].earliest)
    }

    /// # Safety
    ///
    /// As for [`List::push_back`].
    #[inline]
    pub(super) unsafe fn insert(&mut self, node: NonNull<Node<T>>) {
        // SAFETY: the caller keeps the node alive.
        let timer = unsafe { &node.as_ref().value };
        let time = timer.time().max(self.cursor);
        let tier = ((time.0 ^ self.cursor.0) | 1).ilog2() / DIGIT_BITS;
        let digit = (time.0 >> (tier * DIGIT_BITS)) as usize % SLOTS;
        let index = tier as usize * SLOTS + digit;
        timer.slot().set(index as u16);

        self.occupied_tiers |= 1 << tier;
        self.occupied_slots[tier as usize] |= 1 << digit;
        let slot = &mut self.slots[index];
        slot.earliest = slot.earliest.min(time);
        // SAFETY: the caller's promise.
        unsafe { slot.timers.push_back(node) };
    }

    /// # Safety
    ///
    /// `node` is in this wheel.
    #[inline]
    pub(super) unsafe fn remove(&mut self, node: NonNull<Node<T>>) {
        // SAFETY: a node in the wheel is alive.
        let index = usize::from(unsafe { node.as_ref() }.value.slot().get());
        let slot = &mut self.slots[index];
        // SAFETY: `insert` noted the slot that it put the node in.
        unsafe { slot.timers.remove(node) };
        if slot.timers.first().is_none() {
            slot.earliest = Time::NEVER;
            self.sinking.take_if(|sinking| *sinking == index);
            self.occupied_slots[index / SLOTS] &= !(1 << (index % SLOTS));
            if self.occupied_slots[index / SLOTS] == 0 {
                self.occupied_tiers &= !(1 << (index / SLOTS));
            }
        }
    }

    /// Does one unit of the work that is due at `now`. Timers fire in the order of their times.
    pub(super) fn step(&mut self, now: Time) -> Step<T> {
        let due = self.first_slot().filter(|&index| self.slots[index].earliest <= now);
        let Some((index, node)) =
            due.and_then(|index| Some((index, self.slots[index].timers.first()?)))
        else {
            return Step::NothingDue;
        };
        self.cursor = self.slots[index].earliest;
        self.sinking = (index >= SLOTS).then_some(index);
        // SAFETY: the node is in this wheel, and keeps the promises made when it was inserted.
        unsafe {
            self.remove(node);
            if node.as_ref().value.time() <= self.cursor {
                return Step::Fired(node);
            }
            self.insert(node);
        }
        Step::Moved
    }

    /// Takes out any timer. Once there are none, the wheel can serve a clock that is further back.
    pub(super) fn evict(&mut self) -> Option<NonNull<Node<T>>> {
        let Some(index) = self.first_slot() else {
            self.cursor = Time::ZERO;
            return None;
        };
        // SAFETY: the node is in this wheel.
        self.slots[index].timers.first().inspect(|&node| unsafe { self.remove(node) })
    }

    #[inline]
    fn first_slot(&self) -> Option<usize> {
        self.sinking.or_else(|| {
            let tier = self.occupied_tiers.trailing_zeros() as usize;
            Some(tier * SLOTS + self.occupied_slots.get(tier)?.trailing_zeros() as usize)
        })
    }
}
