//! A hierarchical timing wheel (Varghese and Lauck), with nanosecond slots at the bottom.
//!
//! A timer's level is the highest base-64 digit in which its time differs from the wheel's cursor.
//! So a lower level is earlier. It differs from the usual wheel in four ways:
//!
//! - It has no tick. Each slot knows its earliest time, which is when the loop wakes, and the
//!   cursor jumps there.
//! - A slot cascades to the lower levels one timer at a time, so the loop can stop in between.
//! - A crowded slot cascades *early*, one slot's width before it begins. Otherwise its first timer,
//!   and every other timer of its class, would be late by the whole cascade. To have room for that,
//!   each level is a ring that spans two slots of the level above.
//! - A slot that can hold very many timers is split into several lists, its *ways*, which are taken
//!   in turn. Walking one long list would wait for a cache miss at every link; these overlap.
//!
//! This file only decides which list a timer goes in. The lists themselves are in `entry.rs`.

use std::iter;
use std::ops::Range;

use super::Time;
use crate::sched::TimerClass;

const DIGIT_BITS: usize = 6;
const SLOTS: usize = 2 << DIGIT_BITS;
const LEVELS: usize = (u64::BITS as usize).div_ceil(DIGIT_BITS);

/// A slot with this many timers takes some tens of microseconds to cascade.
const CROWD: u32 = 512;
/// Slots below this level are so narrow that their timers are due by the end of any long cascade.
const FIRST_EARLY_LEVEL: usize = 4;

const WAYS: usize = u8::BITS as usize;
/// The slots that have all the ways: those from a quarter of a millisecond to a second wide.
const SPLIT: Range<usize> = 3 * SLOTS..6 * SLOTS;
const LISTS_PER_WHEEL: usize = LEVELS * SLOTS + (SPLIT.end - SPLIT.start) * (WAYS - 1);

/// How many lists all the wheels have.
pub(super) const LISTS: usize = TimerClass::COUNT * LISTS_PER_WHEEL;

/// Nanoseconds since the wheels' origin.
type Offset = u64;

/// How much time a slot of `level` spans.
#[inline]
fn width(level: usize) -> Offset {
    1 << (level * DIGIT_BITS)
}

/// Where the slot of `level` that has `time` begins.
#[inline]
fn slot_start(level: usize, time: Offset) -> Offset {
    time & !(width(level) - 1)
}

#[inline]
fn slot_index(level: usize, time: Offset) -> usize {
    level * SLOTS + (time >> (level * DIGIT_BITS)) as usize % SLOTS
}

/// The numbers of the bits that are set, lowest first.
#[inline]
fn bits(mut set: u16) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let bit = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(bit)
    })
}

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
        let (slot, way) = (usize::from(self.slot), usize::from(self.way));
        let other_way = || LEVELS * SLOTS + (slot - SPLIT.start) * (WAYS - 1) + way - 1;
        usize::from(self.class.0) * LISTS_PER_WHEEL + if way == 0 { slot } else { other_way() }
    }

    #[inline]
    fn level(self) -> usize {
        usize::from(self.slot) / SLOTS
    }

    /// Whether the list's timers are so near that what they wake is worth prefetching.
    #[inline]
    pub(super) fn is_near(self) -> bool {
        self.level() == SPLIT.start / SLOTS
    }
}

struct Slot {
    /// A bit for each way that has timers.
    ways: u8,
    len: u32,
    /// No later than any of them. Removals can leave it early.
    earliest: Offset,
}

struct Wheel {
    /// No later than the clock, nor than any timer.
    cursor: Offset,
    /// Like the cursor, and no earlier. The rings begin here, and an earlier time counts as this.
    floor: Offset,
    /// For each level, the last time whose slot has cascaded, so that it belongs on a lower level.
    cascaded: [Offset; LEVELS],
    /// The slot that has come due and is cascading. It is emptied before any other is served.
    ///
    /// New timers still join a slot that cascades, which keeps those of the same time in order.
    cascading: Option<usize>,
    /// A bit for each level whose first slot is cascading early. It ends as it began, one level
    /// down and with the cursor outside it: what it has passed down may be earlier than what would
    /// go further.
    cascading_early: u16,
    /// How many slots hold a [`CROWD`].
    crowds: u32,
    occupied_levels: u16,
    occupied_slots: [u128; LEVELS],
    slots: [Slot; LEVELS * SLOTS],
    last_way: u32,
}

impl Wheel {
    /// The first slot of a level that has timers.
    #[inline]
    fn first_slot_of(&self, level: usize) -> usize {
        let start = slot_index(level, self.floor) % SLOTS;
        let skipped = self.occupied_slots[level].rotate_right(start as u32).trailing_zeros();
        level * SLOTS + (start + skipped as usize) % SLOTS
    }

    /// The slot to serve next.
    #[inline]
    fn first_slot(&self) -> Option<usize> {
        self.cascading.or_else(|| {
            let lowest = self.first_slot_of(bits(self.occupied_levels).next()?);
            // One that cascades early may hold earlier timers than it has passed down, so it wins a
            // tie.
            let early = bits(self.cascading_early).map(|level| self.first_slot_of(level));
            let is_first =
                |slot: usize, other: usize| self.slots[slot].earliest <= self.slots[other].earliest;
            Some(early.fold(lowest, |first, slot| if is_first(slot, first) { slot } else { first }))
        })
    }

    /// Whether `time` falls in a slot that has timers.
    #[inline]
    fn spans(&self, slot: usize, time: Offset) -> bool {
        (self.slots[slot].earliest ^ time) < width(slot / SLOTS)
    }

    /// The level, of `levels`, whose slot for `time` is cascading early.
    #[cold]
    fn early_level(&self, time: Offset, levels: Range<usize>) -> Option<usize> {
        let spans =
            |level: &usize| levels.contains(level) && self.spans(self.first_slot_of(*level), time);
        bits(self.cascading_early).find(spans)
    }

    /// The slots that can cascade early, lowest level first, and from when.
    #[cold]
    fn early_cascades(&self) -> impl Iterator<Item = (usize, Offset)> {
        bits(self.occupied_levels).filter(|&level| level >= FIRST_EARLY_LEVEL).filter_map(|level| {
            let slot = self.first_slot_of(level);
            let start = slot_start(level, self.slots[slot].earliest);
            // A slot above may still have timers to pass down to this one.
            if self.early_level(start, level + 1..LEVELS).is_some() {
                return None;
            }
            if self.slots[slot].len >= CROWD || self.cascading_early & 1 << level != 0 {
                return Some((slot, start.saturating_sub(width(level))));
            }
            // Slots cascade in order, so this one must make way for a crowd behind it.
            let next = slot_index(level, start.wrapping_add(width(level)));
            (self.slots[next].len >= CROWD).then_some((slot, start))
        })
    }

    #[inline]
    fn has_early_work(&self) -> bool {
        self.crowds > 0 || self.cascading_early != 0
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
    origin: Time,
}

impl Wheels {
    pub(super) fn new() -> Self {
        let wheel = || Wheel {
            cursor: 0,
            floor: 0,
            cascaded: [0; LEVELS],
            cascading: None,
            cascading_early: 0,
            crowds: 0,
            occupied_levels: 0,
            occupied_slots: [0; LEVELS],
            slots: [const { Slot { ways: 0, len: 0, earliest: Offset::MAX } }; LEVELS * SLOTS],
            last_way: 0,
        };
        let by_class = iter::repeat_with(wheel).take(TimerClass::COUNT).collect();
        Self { by_class, used: 0, origin: Time::ZERO }
    }

    /// Starts empty wheels again, for a clock that starts at `origin`. Counting from there makes a
    /// timer take the same steps in every run on a virtual clock, whatever the time of day.
    pub(super) fn restart(&mut self, origin: Time) {
        self.origin = origin;
        for wheel in self.by_class.iter_mut().filter(|wheel| wheel.occupied_levels == 0) {
            (wheel.cursor, wheel.floor, wheel.cascaded, wheel.last_way) = Default::default();
        }
    }

    #[inline]
    fn time_at(&self, offset: Offset) -> Time {
        Time(self.origin.0.saturating_add(offset))
    }

    #[inline]
    fn offset_of(&self, time: Time) -> Offset {
        time.0.saturating_sub(self.origin.0)
    }

    #[inline]
    fn of(&mut self, class: TimerClass) -> &mut Wheel {
        &mut self.by_class[usize::from(class.0)]
    }

    /// The classes that may have timers, most urgent first.
    pub(super) fn classes(&self) -> impl Iterator<Item = TimerClass> + use<> {
        bits(self.used.reverse_bits()).map(|bit| TimerClass((TimerClass::COUNT - 1 - bit) as u8))
    }

    /// When the first timer of `class` may be due.
    #[inline]
    pub(super) fn earliest_of(&self, class: TimerClass) -> Time {
        let wheel = &self.by_class[usize::from(class.0)];
        wheel.first_slot().map_or(Time::NEVER, |slot| self.time_at(wheel.slots[slot].earliest))
    }

    /// When the first timer may be due, and when the first early cascade is.
    pub(super) fn earliest(&mut self) -> (Time, Time) {
        let (mut timer, mut cascade) = (Time::NEVER, Offset::MAX);
        for class in self.classes() {
            timer = timer.min(self.earliest_of(class));
            let wheel = self.of(class);
            if wheel.has_early_work() {
                cascade = wheel.early_cascades().fold(cascade, |first, (_, from)| first.min(from));
            } else if wheel.occupied_levels == 0 {
                self.used &= !(1 << class.0);
            }
        }
        (timer, self.time_at(cascade))
    }

    /// Chooses the list for a timer, to which the caller must add it. A timer that cascades goes
    /// below the list that it came `from`. Also returns a time by which the wheel must be served.
    #[inline]
    pub(super) fn insert(
        &mut self,
        class: TimerClass,
        time: Time,
        from: Option<Position>,
    ) -> (Position, Time) {
        self.used |= 1 << class.0;
        let (offset, limit) = (self.offset_of(time), from.map_or(LEVELS, Position::level));
        let wheel = self.of(class);
        let offset = offset.max(wheel.floor);
        let mut level =
            (((offset ^ wheel.cursor) | 1).ilog2() as usize / DIGIT_BITS).min(limit - 1);
        while offset <= wheel.cascaded[level] && level > 0 {
            level -= 1;
        }
        if let Some(slot) = wheel.cascading.filter(|&it| from.is_none() && wheel.spans(it, offset))
        {
            level = slot / SLOTS;
        } else if wheel.cascading_early != 0 {
            level = wheel.early_level(offset, 0..limit).unwrap_or(level);
        }
        let index = slot_index(level, offset);
        // By a Fibonacci hash of the time, so that timers of the same time keep their order.
        let hash = offset.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - WAYS.ilog2());
        let way = if SPLIT.contains(&index) { hash as u8 } else { 0 };

        let slot = &mut wheel.slots[index];
        if slot.len == 0 {
            wheel.occupied_levels |= 1 << level;
            wheel.occupied_slots[level] |= 1 << (index % SLOTS);
        }
        slot.earliest = slot.earliest.min(offset);
        slot.ways |= 1 << way;
        slot.len += 1;
        let position = Position { class, way, slot: index as u16 };
        if slot.len == CROWD && level >= FIRST_EARLY_LEVEL {
            wheel.crowds += 1;
            return (
                position,
                self.time_at(slot_start(level, offset).saturating_sub(width(level))),
            );
        }
        (position, time)
    }

    /// Follows the removal of a timer from a list, which may have left that empty. Says whether its
    /// slot is too crowded to be in the cache.
    #[inline]
    pub(super) fn removed(&mut self, position: Position, is_empty: bool) -> bool {
        let (wheel, index) = (self.of(position.class), usize::from(position.slot));
        let (slot, level) = (&mut wheel.slots[index], position.level());
        if slot.len == CROWD && level >= FIRST_EARLY_LEVEL {
            wheel.crowds -= 1;
        }
        slot.len -= 1;
        slot.ways &= !(u8::from(is_empty) << position.way);
        if slot.len > 0 {
            return slot.len > 16 * CROWD;
        }
        wheel.cascading.take_if(|cascading| *cascading == index);
        if wheel.cascading_early & 1 << level != 0 && wheel.first_slot_of(level) == index {
            wheel.cascading_early &= !(1 << level);
            wheel.cascaded[level] = wheel.slots[index].earliest | (width(level) - 1);
        }
        wheel.slots[index].earliest = Offset::MAX;
        wheel.occupied_slots[level] &= !(1 << (index % SLOTS));
        if wheel.occupied_slots[level] == 0 {
            wheel.occupied_levels &= !(1 << level);
        }
        false
    }

    /// If a timer of `class` may be due at `now`, moves the cursor to that time, and returns it
    /// with the list to serve. That list's first timer fires if it is no later, and otherwise
    /// cascades.
    #[inline]
    pub(super) fn advance(&mut self, class: TimerClass, now: Time) -> Option<(Time, Position)> {
        let now = self.offset_of(now);
        let wheel = self.of(class);
        let slot = wheel.first_slot().filter(|&slot| wheel.slots[slot].earliest <= now)?;
        if wheel.cascading_early & 1 << (slot / SLOTS) != 0 {
            return Some((Time::ZERO, wheel.next_list(class, slot)));
        }
        let cursor = wheel.slots[slot].earliest;
        (wheel.cursor, wheel.floor) = (cursor, cursor);
        wheel.cascading = (slot >= SLOTS).then_some(slot);
        let position = wheel.next_list(class, slot);
        Some((self.time_at(cursor), position))
    }

    /// A list of `class` whose first timer is to cascade early. No timer of that class may be due.
    pub(super) fn advance_early(&mut self, class: TimerClass, now: Time) -> Option<Position> {
        let now = self.offset_of(now);
        let wheel = Some(self.of(class)).filter(|wheel| wheel.has_early_work())?;
        let (slot, _) = wheel.early_cascades().find(|&(_, from)| from <= now)?;
        let level = slot / SLOTS;
        let start = slot_start(level, wheel.slots[slot].earliest);
        wheel.floor = wheel.floor.max(start.saturating_sub(width(level)));
        wheel.cascaded[level] = wheel.cascaded[level].max(start.saturating_sub(1));
        wheel.cascading_early |= 1 << level;
        Some(wheel.next_list(class, slot))
    }

    /// Any list that has a timer.
    pub(super) fn any_list(&mut self) -> Option<Position> {
        (0..).zip(&mut self.by_class).find_map(|(class, wheel)| {
            let slot = wheel.first_slot()?;
            Some(wheel.next_list(TimerClass(class), slot))
        })
    }
}
