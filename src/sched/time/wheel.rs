//! A hierarchical timing wheel (Varghese and Lauck), with nanosecond slots at the bottom.
//!
//! A timer's level is the highest base-64 digit in which its time differs from the wheel's cursor,
//! and its slot is its own value of that digit. So a lower level is earlier, and so is a lower slot.
//! It differs from the usual wheel in three ways:
//!
//! - It has no tick. Each slot knows its earliest time, which is when the loop wakes, and the cursor
//!   jumps there.
//! - A slot cascades to the lower levels one timer at a time, so the loop can stop in between.
//! - A slot that can hold very many timers is split into several lists, its *ways*, which are taken
//!   in turn. Walking one long list would wait for a cache miss at every link; these overlap.
//!
//! This file only decides which list a timer goes in. The lists themselves are in `entry.rs`.

use std::iter;
use std::ops::Range;

use super::Time;
use crate::sched::TimerClass;

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;

const WAYS: usize = u8::BITS as usize;
/// The slots that have all the ways: those from a quarter of a millisecond to a second wide.
const SPLIT: Range<usize> = 3 * SLOTS..6 * SLOTS;
const LISTS_PER_WHEEL: usize = LEVELS * SLOTS + (SPLIT.end - SPLIT.start) * WAYS;

/// How many lists all the wheels have.
pub(super) const LISTS: usize = TimerClass::COUNT * LISTS_PER_WHEEL;

/// Names one list.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub(super) class: TimerClass,
    way: u8,
    slot: u16,
}

impl Position {
    /// A number below [`LISTS`].
    #[inline]
    pub(super) fn list(self) -> usize {
        let slot = usize::from(self.slot);
        let split = || LEVELS * SLOTS + (slot - SPLIT.start) * WAYS + usize::from(self.way);
        usize::from(self.class.0) * LISTS_PER_WHEEL
            + if SPLIT.contains(&slot) { split() } else { slot }
    }

    /// Whether the list's timers are so near that what they wake is worth prefetching.
    #[inline]
    pub(super) fn is_near(self) -> bool {
        usize::from(self.slot) / SLOTS == SPLIT.start / SLOTS
    }
}

struct Slot {
    /// A bit for each way that has timers.
    ways: u8,
    /// No later than any of them. Removals can leave it early.
    earliest: Time,
}

struct Wheel {
    /// No later than the clock, nor than any timer.
    cursor: Time,
    /// The slot that is cascading. It must be emptied before any other is served.
    cascading: Option<usize>,
    occupied_levels: u16,
    occupied_slots: [u64; LEVELS],
    slots: [Slot; LEVELS * SLOTS],
    last_way: u32,
}

impl Wheel {
    #[inline]
    fn first_slot(&self) -> Option<usize> {
        self.cascading.or_else(|| {
            let level = self.occupied_levels.trailing_zeros() as usize;
            Some(level * SLOTS + self.occupied_slots.get(level)?.trailing_zeros() as usize)
        })
    }

    /// The list whose turn it is, in a slot that has timers.
    #[inline]
    fn next_list(&mut self, class: TimerClass, slot: usize) -> Position {
        let (ways, mut way) = (self.slots[slot].ways, 0);
        if ways != 1 {
            let skipped = ways.rotate_right(self.last_way + 1).trailing_zeros();
            self.last_way = (self.last_way + 1 + skipped) % u8::BITS;
            way = self.last_way as u8;
        }
        Position { class, way, slot: slot as u16 }
    }
}

/// A wheel for each class.
pub(super) struct Wheels {
    by_class: Box<[Wheel]>,
    /// A bit for each wheel that may have timers.
    used: u16,
}

impl Wheels {
    pub(super) fn new() -> Self {
        let wheel = || Wheel {
            cursor: Time::ZERO,
            cascading: None,
            occupied_levels: 0,
            occupied_slots: [0; LEVELS],
            slots: [const { Slot { ways: 0, earliest: Time::NEVER } }; LEVELS * SLOTS],
            last_way: 0,
        };
        Self { by_class: iter::repeat_with(wheel).take(TimerClass::COUNT).collect(), used: 0 }
    }

    #[inline]
    fn of(&mut self, class: TimerClass) -> &mut Wheel {
        &mut self.by_class[usize::from(class.0)]
    }

    /// The classes that may have timers, most urgent first.
    pub(super) fn classes(&self) -> impl Iterator<Item = TimerClass> + use<> {
        let mut rest = self.used;
        iter::from_fn(move || {
            let bit = rest.checked_ilog2()?;
            rest &= !(1 << bit);
            Some(TimerClass(bit as u8))
        })
    }

    /// When the wheel of `class` next has something to do.
    #[inline]
    pub(super) fn earliest_of(&mut self, class: TimerClass) -> Time {
        let wheel = self.of(class);
        wheel.first_slot().map_or(Time::NEVER, |slot| wheel.slots[slot].earliest)
    }

    pub(super) fn earliest(&mut self) -> Time {
        let mut earliest = Time::NEVER;
        for class in self.classes() {
            match self.earliest_of(class) {
                Time::NEVER => self.used &= !(1 << class.0),
                time => earliest = earliest.min(time),
            }
        }
        earliest
    }

    /// Chooses the list for a timer, to which the caller must add it.
    #[inline]
    pub(super) fn insert(&mut self, class: TimerClass, time: Time) -> Position {
        self.used |= 1 << class.0;
        let wheel = self.of(class);
        let time = time.max(wheel.cursor);
        let level = ((time.0 ^ wheel.cursor.0) | 1).ilog2() / DIGIT_BITS;
        let digit = (time.0 >> (level * DIGIT_BITS)) as usize % SLOTS;
        let index = level as usize * SLOTS + digit;
        // By a Fibonacci hash of the time, so that timers of the same time keep their order.
        let hash = time.0.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - WAYS.ilog2());
        let way = if SPLIT.contains(&index) { hash as u8 } else { 0 };

        wheel.occupied_levels |= 1 << level;
        wheel.occupied_slots[level as usize] |= 1 << digit;
        let slot = &mut wheel.slots[index];
        slot.earliest = slot.earliest.min(time);
        slot.ways |= 1 << way;
        Position { class, way, slot: index as u16 }
    }

    /// Follows the removal of a timer from a list, which may have left that empty.
    #[inline]
    pub(super) fn removed(&mut self, position: Position, is_empty: bool) {
        let (wheel, index) = (self.of(position.class), usize::from(position.slot));
        let slot = &mut wheel.slots[index];
        slot.ways &= !(u8::from(is_empty) << position.way);
        if slot.ways == 0 {
            slot.earliest = Time::NEVER;
            wheel.cascading.take_if(|cascading| *cascading == index);
            wheel.occupied_slots[index / SLOTS] &= !(1 << (index % SLOTS));
            if wheel.occupied_slots[index / SLOTS] == 0 {
                wheel.occupied_levels &= !(1 << (index / SLOTS));
            }
        }
    }

    /// Moves the cursor to [`earliest_of`](Self::earliest_of), which must have come, and returns it
    /// with the list to serve. That list's first timer fires if it is no later than the cursor, and
    /// is otherwise inserted again, which puts it on a lower level.
    #[inline]
    pub(super) fn advance(&mut self, class: TimerClass) -> Option<(Time, Position)> {
        let wheel = self.of(class);
        let slot = wheel.first_slot()?;
        wheel.cursor = wheel.slots[slot].earliest;
        wheel.cascading = (slot >= SLOTS).then_some(slot);
        Some((wheel.cursor, wheel.next_list(class, slot)))
    }

    /// Any list that has a timer. If there is none, rewinds the wheels for a clock that is further
    /// back.
    pub(super) fn any_list_or_rewind(&mut self) -> Option<Position> {
        (0..).zip(&mut self.by_class).find_map(|(class, wheel)| {
            let slot = wheel.first_slot();
            if slot.is_none() {
                wheel.cursor = Time::ZERO;
            }
            Some(wheel.next_list(TimerClass(class), slot?))
        })
    }
}
