//! One tagged word of a header, which points at the task's trailer, or else at its joiner.
//!
//! Most tasks have neither, or only a joiner that is one pointer. A task that has a trailer keeps
//! its joiner beside that. This saves every task 16 bytes.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::Pin;
use std::ptr::NonNull;

use super::header::{Task, TaskPtr};
use super::remote_wakes::Linked;
use super::waker::StoredWaker;
use crate::sched::task::trailer::Trailer;
use crate::util::reserve_touched;

/// The low bits of the word. Everything that it points at is aligned to at least four bytes.
const TAG: usize = 3;
const TRAILER: usize = 1;
const TASK: usize = 2;
const FORWARDER: usize = 3;

/// Trailers are allocated this many at a time.
const CHUNK: usize = 32;

/// Who is notified when a task ends.
pub(super) enum Joiner {
    Task(TaskPtr),
    /// Points at a `Forwarder`, which `storage` alone makes and follows.
    Forwarder(NonNull<()>),
    Waker(StoredWaker),
}

#[derive(Default)]
pub(super) struct Slot {
    trailer: Trailer,
    joiner: Cell<Option<Joiner>>,
    next_free: Cell<Option<NonNull<Slot>>>,
}

/// A scheduler's trailers. None moves or is freed before the pool is, with the arena's last strong
/// reference.
#[derive(Default)]
pub(super) struct TrailerPool {
    chunks: RefCell<Vec<Vec<Slot>>>,
    free: Cell<Option<NonNull<Slot>>>,
}

impl TrailerPool {
    pub(super) fn grow(&self, count: usize, with_details: bool) -> io::Result<()> {
        let (mut chunks, mut chunk) = (self.chunks.borrow_mut(), Vec::new());
        reserve_touched(&mut chunk, count)?;
        chunk.resize_with(count, Slot::default);
        // In reverse, so that tasks get them in address order, which the processor prefetches.
        for slot in chunks.push_mut(chunk).iter().rev() {
            if with_details {
                slot.trailer.details();
            }
            slot.next_free.set(self.free.replace(Some(slot.into())));
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct TrailerPtr(Cell<Option<NonNull<()>>>);

impl TrailerPtr {
    #[inline]
    fn get<T>(&self, tag: usize) -> Option<NonNull<T>> {
        let word = self.0.get().filter(|word| word.addr().get() & TAG == tag)?;
        // SAFETY: `set` added this tag to a pointer, within what that points at.
        Some(unsafe { word.byte_sub(tag) }.cast())
    }

    #[inline]
    fn set<T>(&self, pointer: NonNull<T>, tag: usize) {
        self.0.set(Some(pointer.map_addr(|address| address | tag).cast()));
    }
}

impl<'a> Task<'a> {
    #[inline]
    fn slot(self) -> Option<&'a Slot> {
        // SAFETY: it points into the pool, which this thread's strong reference keeps alive
        // throughout `'a`.
        self.0.trailer.get(TRAILER).map(|slot| unsafe { slot.as_ref() })
    }

    #[inline(never)]
    fn attach_slot(self) -> &'a Slot {
        // A free header outlives the pool, so it must not point there.
        assert!(self.0.stage.get() != 0, "a task was used after its end");
        // SAFETY: this thread has a strong reference throughout `'a`.
        let pool = unsafe { &self.0.arena.occupant().trailers };
        if pool.free.get().is_none() {
            pool.grow(CHUNK, false).expect("no memory for a task's trailer");
        }
        // SAFETY: the free list holds only this pool's slots.
        let slot = unsafe { pool.free.get().expect("the pool has grown").as_ref() };
        pool.free.set(slot.next_free.get());
        // A free slot has no joiner. Dropping one here would run user code in the middle of a wait.
        let stale = slot.joiner.replace(self.take_joiner());
        debug_assert!(stale.is_none(), "a trailer was recycled with its joiner");
        std::mem::forget(stale);
        self.0.trailer.set(NonNull::from(slot), TRAILER);
        slot
    }

    #[inline]
    pub(in crate::sched) fn trailer(self) -> Option<&'a Trailer> {
        self.slot().map(|slot| &slot.trailer)
    }

    #[inline]
    pub(in crate::sched) fn trailer_or_init(self) -> Pin<&'a Trailer> {
        let slot = self.slot().unwrap_or_else(|| self.attach_slot());
        // SAFETY: a slot never moves, and is dropped before its memory is freed.
        unsafe { Pin::new_unchecked(&slot.trailer) }
    }

    /// Gives the trailer of a task that has no joiner back to the pool.
    #[inline]
    pub(super) fn recycle_trailer(self) {
        if let Some(slot) = self.slot() {
            self.0.trailer.0.set(None);
            if slot.trailer.reset() {
                // SAFETY: this thread has a strong reference.
                let pool = unsafe { &self.0.arena.occupant().trailers };
                slot.next_free.set(pool.free.replace(Some(slot.into())));
            }
        }
    }

    #[inline]
    pub(super) fn take_joiner(self) -> Option<Joiner> {
        let word = &self.0.trailer;
        word.0.get()?;
        let joiner = if let Some(header) = word.get(TASK) {
            // SAFETY: `set_joiner` got the pointer from `into_raw`.
            Joiner::Task(unsafe { TaskPtr::from_raw(header) })
        } else if let Some(forwarder) = word.get(FORWARDER) {
            Joiner::Forwarder(forwarder)
        } else {
            return self.slot()?.joiner.take();
        };
        word.0.set(None);
        Some(joiner)
    }

    /// The task that awaits this one's handle, if that is of the same scheduler.
    pub(in crate::sched::task) fn joining_task(self) -> Option<Self> {
        let joiner = self.take_joiner()?;
        let task = if let Joiner::Task(task) = joiner { task.beside(self) } else { None };
        self.set_joiner(joiner);
        task
    }

    /// Replaces the joiner. The old one, which may be user code, is dropped last.
    #[inline]
    pub(super) fn set_joiner(self, joiner: Joiner) {
        match (joiner, self.slot()) {
            (Joiner::Task(task), None) => self.0.trailer.set(task.into_raw(), TASK),
            (Joiner::Forwarder(forwarder), None) => self.0.trailer.set(forwarder, FORWARDER),
            (joiner, slot) => slot.unwrap_or_else(|| self.attach_slot()).joiner.set(Some(joiner)),
        }
    }
}
