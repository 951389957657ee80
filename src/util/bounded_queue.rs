//! A bounded MPMC queue in which no thread ever waits for another.
//!
//! This is Dmitry Vyukov's bounded MPMC queue, with two changes:
//!
//! - A slot that is still being written counts as empty, and one that is still being read as full.
//!   crossbeam's `ArrayQueue` yields until a preempted thread has finished there, which a real-time
//!   thread cannot afford.
//! - A caller that is about to wait *subscribes*: it sets a bit in the stamp of the slot that it
//!   needs. The operation that changes that stamp finds the bit, and tells its caller to notify. So
//!   going to sleep needs no fence on the fast path.
//!
//! A position is a lap and an index. A slot's stamp is the position that may write it next, plus one
//! while it holds that position's value.
#![allow(unsafe_code)]

use std::collections::TryReserveError;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam_utils::CachePadded;

use super::sync::{AtomicBool, AtomicU64, UnsafeCell};

/// A bit of the tail.
const CLOSED: u64 = 1 << 63;
/// The bits of a stamp.
const CONSUMER_WAITS: u64 = 1 << 63;
const PRODUCER_WAITS: u64 = 1 << 62;
const POSITION: u64 = PRODUCER_WAITS - 1;

/// Who was waiting for the slot that an operation changed. The caller must wake them.
#[derive(Clone, Copy)]
#[must_use]
pub(crate) struct Subscribers(u64);

impl Subscribers {
    #[inline]
    pub(crate) fn has_consumer(self) -> bool {
        self.0 & CONSUMER_WAITS != 0
    }

    #[inline]
    pub(crate) fn has_producer(self) -> bool {
        self.0 & PRODUCER_WAITS != 0
    }
}

/// Why a queue did not take or give a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// A word, so that the `T` of a `Result<T, QueueError>` is not copied from an odd offset, which stalls.
#[repr(usize)]
pub(crate) enum QueueError {
    /// It is full, or empty, for now.
    WouldBlock,
    /// It is closed; and for a consumer, it will never have another value.
    Closed,
}

struct Slot<T> {
    stamp: AtomicU64,
    value: UnsafeCell<MaybeUninit<T>>,
}

pub(crate) struct BoundedQueue<T> {
    head: CachePadded<AtomicU64>,
    tail: CachePadded<AtomicU64>,
    /// Set before the tail is closed, so that a consumer with nothing to do need not read the tail's
    /// cache line.
    is_closing: AtomicBool,
    /// A power of two above the capacity.
    lap: u64,
    slots: Box<[Slot<T>]>,
}

// SAFETY: a slot's value belongs to the one thread that has claimed its position.
unsafe impl<T: Send> Sync for BoundedQueue<T> {}

impl<T> BoundedQueue<T> {
    pub(crate) const SLOT_BYTES: usize = size_of::<Slot<T>>();

    /// Makes and touches `capacity` slots, which is at least one.
    pub(crate) fn new(capacity: usize) -> Result<Self, TryReserveError> {
        assert!(capacity > 0);
        let mut slots = Vec::new();
        slots.try_reserve_exact(capacity)?;
        slots.extend((0..capacity as u64).map(|index| Slot {
            stamp: AtomicU64::new(index),
            value: UnsafeCell::new(MaybeUninit::zeroed()),
        }));
        let [head, tail] = [0, 0].map(|start| CachePadded::new(AtomicU64::new(start)));
        let lap = (capacity as u64 + 1).next_power_of_two();
        Ok(Self { head, tail, is_closing: AtomicBool::new(false), lap, slots: slots.into() })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    fn slot(&self, position: u64) -> &Slot<T> {
        &self.slots[(position & (self.lap - 1)) as usize]
    }

    #[inline]
    fn after(&self, position: u64) -> u64 {
        let is_last = (position & (self.lap - 1)) + 1 == self.slots.len() as u64;
        if is_last { (position | (self.lap - 1)) + 1 } else { position + 1 }
    }

    /// The position of `end` and its slot's stamp, at a moment when that was not stale. `ready` is
    /// how far above the position the stamp is when the slot can be claimed.
    #[inline]
    fn peek(&self, end: &AtomicU64, ready: u64) -> (u64, u64) {
        loop {
            let position = end.load(Acquire);
            let stamp = self.slot(position & POSITION).stamp.load(Acquire);
            if stamp & POSITION <= (position & POSITION) + ready {
                return (position, stamp);
            }
            super::sync::spin_loop();
        }
    }

    #[inline]
    pub(crate) fn push(&self, value: T) -> Result<Subscribers, (QueueError, T)> {
        loop {
            let (tail, stamp) = self.peek(&self.tail, 0);
            if tail & CLOSED != 0 {
                return Err((QueueError::Closed, value));
            } else if stamp & POSITION != tail {
                return Err((QueueError::WouldBlock, value));
            } else if self.tail.compare_exchange(tail, self.after(tail), AcqRel, Relaxed).is_ok() {
                let slot = self.slot(tail);
                // SAFETY: the stamp said that the slot is empty, and we have claimed its position.
                slot.value.with_mut(|place| unsafe { place.write(MaybeUninit::new(value)) });
                return Ok(Subscribers(slot.stamp.swap(tail + 1, AcqRel)));
            }
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Result<(T, Subscribers), QueueError> {
        loop {
            let (head, stamp) = self.peek(&self.head, 1);
            if stamp & POSITION != head + 1 {
                return Err(if self.is_exhausted(head) {
                    QueueError::Closed
                } else {
                    QueueError::WouldBlock
                });
            } else if self.head.compare_exchange(head, self.after(head), AcqRel, Relaxed).is_ok() {
                let slot = self.slot(head);
                // SAFETY: the stamp said that the slot is full, and we have claimed its position.
                let value = slot.value.with_mut(|place| unsafe { (*place).assume_init_read() });
                return Ok((value, Subscribers(slot.stamp.swap(head + self.lap, AcqRel))));
            }
        }
    }

    /// Subscribes to the operation that will let `pop` go on. False if it can go on now.
    pub(crate) fn subscribe_consumer(&self) -> bool {
        let (head, stamp) = self.peek(&self.head, 1);
        stamp & POSITION != head + 1
            && !self.is_exhausted(head)
            && self.subscribe(head, stamp, CONSUMER_WAITS)
    }

    /// Subscribes to the operation that will let `push` go on. False if it can go on now.
    pub(crate) fn subscribe_producer(&self) -> bool {
        let (tail, stamp) = self.peek(&self.tail, 0);
        tail & CLOSED == 0
            && stamp & POSITION != tail
            && self.subscribe(tail, stamp, PRODUCER_WAITS)
    }

    /// Subscribes a consumer to the next push, or an operation near it. Returns the length.
    pub(crate) fn subscribe_to_next_push(&self) -> usize {
        self.slot(self.tail.load(Acquire) & POSITION).stamp.fetch_or(CONSUMER_WAITS, AcqRel);
        self.len()
    }

    /// Subscribes a producer to the next pop, or an operation near it. Returns the free room.
    pub(crate) fn subscribe_to_next_pop(&self) -> usize {
        self.slot(self.head.load(Acquire)).stamp.fetch_or(PRODUCER_WAITS, AcqRel);
        self.capacity() - self.len()
    }

    fn subscribe(&self, position: u64, stamp: u64, bit: u64) -> bool {
        self.slot(position).stamp.compare_exchange(stamp, stamp | bit, AcqRel, Acquire).is_ok()
    }

    /// Refuses later pushes. The caller must wake everybody.
    pub(crate) fn close(&self) {
        self.is_closing.store(true, Relaxed);
        self.tail.fetch_or(CLOSED, AcqRel);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.tail.load(Acquire) & CLOSED != 0
    }

    fn is_exhausted(&self, head: u64) -> bool {
        self.is_closing.load(Relaxed) && self.tail.load(Acquire) == head | CLOSED
    }

    /// Whether it seems to hold more than `count` values. This does not read the tail.
    pub(crate) fn holds_more_than(&self, count: usize) -> bool {
        let head = self.head.load(Relaxed);
        let wraps = (head & (self.lap - 1)) as usize + count >= self.capacity();
        let position = head + count as u64 + u64::from(wraps) * (self.lap - self.capacity() as u64);
        count < self.capacity()
            && self.slot(position).stamp.load(Relaxed) & POSITION == position + 1
    }

    /// About how many values it holds.
    pub(crate) fn len(&self) -> usize {
        let count = |end: &AtomicU64| {
            let position = end.load(Relaxed) & POSITION;
            position / self.lap * self.slots.len() as u64 + position % self.lap
        };
        (count(&self.tail).saturating_sub(count(&self.head)) as usize).min(self.capacity())
    }
}

impl<T> Drop for BoundedQueue<T> {
    fn drop(&mut self) {
        while self.pop().is_ok() {}
    }
}
