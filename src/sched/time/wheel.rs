//! A hierarchical timing wheel with nanosecond slots at the bottom.
//!
//! A timer's level is the highest base-64 digit in which its time differs from the wheel's cursor,
//! and its slot is its own value of that digit. So a lower level is earlier, and so is a lower slot.
//! Each slot knows its earliest time, which is when the loop wakes: the cursor jumps there, and the
//! slot's timers sink to lower levels one [`step`](Wheel::step) at a time. Every operation is O(1),
//! so a million timers never make one long pause.
//!
//! Walking one long list waits for a cache miss at every link. So a slot that can hold a crowd has
//! several lists, its ways, which take turns, and whose misses overlap.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;

use super::Time;
use super::list::{List, Node};

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;

const WAYS: usize = u8::BITS as usize;
/// The slots that have all the ways: those from a quarter of a millisecond to a second wide.
const WIDE: Range<usize> = 3 * SLOTS..6 * SLOTS;
const LISTS: usize = LEVELS * SLOTS + (WIDE.end - WIDE.start) * WAYS;

#[inline]
fn list_of(slot: usize, way: usize) -> usize {
    if WIDE.contains(&slot) { LEVELS * SLOTS + (slot - WIDE.start) * WAYS + way } else { slot }
}

/// What a wheel holds.
pub(super) trait Scheduled {
    /// When it fires. This does not change while it is in a wheel.
    fn time(&self) -> Time;
    /// Where the wheel notes its slot and way.
    fn slot(&self) -> &Cell<u16>;
    /// Starts to fetch the memory that firing it will need.
    fn prefetch(&self);
}

struct Slot {
    /// A bit for each way that has timers.
    ways: u8,
    /// No later than any of them. Removals can leave it early.
    earliest: Time,
}

pub(super) struct Wheel<T> {
    /// No later than the clock, nor than any timer.
    cursor: Time,
    /// The slot whose timers are cascading. It must be emptied before anything fires.
    cascading: Option<usize>,
    occupied_levels: u16,
    occupied_slots: [u64; LEVELS],
    slots: [Slot; LEVELS * SLOTS],
    lists: [List<T>; LISTS],
    /// The way that was last taken from.
    turn: u32,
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
            cascading: None,
            occupied_levels: 0,
            occupied_slots: [0; LEVELS],
            slots: [const { Slot { ways: 0, earliest: Time::NEVER } }; LEVELS * SLOTS],
            lists: [List::EMPTY; LISTS],
            turn: 0,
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
        let level = ((time.0 ^ self.cursor.0) | 1).ilog2() / DIGIT_BITS;
        let digit = (time.0 >> (level * DIGIT_BITS)) as usize % SLOTS;
        let index = level as usize * SLOTS + digit;
        // By a hash of the time, so timers of the same time keep their order.
        let hash = time.0.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - WAYS.ilog2());
        let way = if WIDE.contains(&index) { hash as usize } else { 0 };
        timer.slot().set((index * WAYS + way) as u16);

        self.occupied_levels |= 1 << level;
        self.occupied_slots[level as usize] |= 1 << digit;
        let slot = &mut self.slots[index];
        slot.earliest = slot.earliest.min(time);
        slot.ways |= 1 << way;
        // SAFETY: the caller's promise.
        unsafe { self.lists[list_of(index, way)].push_back(node) };
    }

    /// # Safety
    ///
    /// `node` is in this wheel.
    #[inline]
    pub(super) unsafe fn remove(&mut self, node: NonNull<Node<T>>) {
        // SAFETY: a node in the wheel is alive.
        let place = usize::from(unsafe { node.as_ref() }.value.slot().get());
        let (index, way) = (place / WAYS, place % WAYS);
        let (slot, list) = (&mut self.slots[index], &mut self.lists[list_of(index, way)]);
        // SAFETY: `insert` noted the list that it put the node in.
        unsafe { list.remove(node) };
        slot.ways &= !(u8::from(list.first().is_none()) << way);
        if slot.ways == 0 {
            slot.earliest = Time::NEVER;
            self.cascading.take_if(|cascading| *cascading == index);
            self.occupied_slots[index / SLOTS] &= !(1 << (index % SLOTS));
            if self.occupied_slots[index / SLOTS] == 0 {
                self.occupied_levels &= !(1 << (index / SLOTS));
            }
        }
    }

    /// Does one unit of the work that is due at `now`. Timers fire in the order of their times.
    pub(super) fn step(&mut self, now: Time) -> Step<T> {
        let due = self.first_slot().filter(|&index| self.slots[index].earliest <= now);
        let Some((index, node)) = due.and_then(|index| Some((index, self.next_in(index)?))) else {
            return Step::NothingDue;
        };
        self.cursor = self.slots[index].earliest;
        self.cascading = (index >= SLOTS).then_some(index);
        // SAFETY: the node is in this wheel, and keeps the promises made when it was inserted.
        unsafe {
            self.remove(node);
            if node.as_ref().value.time() <= self.cursor {
                return Step::Fired(node);
            }
            if index / SLOTS == WIDE.start / SLOTS {
                node.as_ref().value.prefetch();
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
        self.next_in(index).inspect(|&node| unsafe { self.remove(node) })
    }

    /// The first timer of the way whose turn it is, in a slot that has timers.
    #[inline]
    fn next_in(&mut self, index: usize) -> Option<NonNull<Node<T>>> {
        let ways = self.slots[index].ways;
        if ways == 1 {
            return self.lists[list_of(index, 0)].first();
        }
        let skipped = ways.rotate_right(self.turn + 1).trailing_zeros();
        self.turn = (self.turn + 1 + skipped) % u8::BITS;
        self.lists[list_of(index, self.turn as usize)].first()
    }

    #[inline]
    fn first_slot(&self) -> Option<usize> {
        self.cascading.or_else(|| {
            let level = self.occupied_levels.trailing_zeros() as usize;
            Some(level * SLOTS + self.occupied_slots.get(level)?.trailing_zeros() as usize)
        })
    }
}
