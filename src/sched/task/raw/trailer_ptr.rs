//! One word of a header that holds the task's extras, or else whoever waits for its end.
//!
//! Most tasks have neither, or only a joiner that is one pointer. A task that has extras keeps its
//! joiner in those. This saves every task 16 bytes.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::task::Waker;

use super::StoredWaker;
use super::header::{RemoteTask, Task, Trailer};
use super::inbox::Linked;

/// The low bits of the word. Everything that it points at is aligned to at least four bytes.
const TAG: usize = 3;
const EXTRAS: usize = 1;
const TASK: usize = 2;
const FOLLOWER: usize = 3;

/// Who is told when a task ends.
pub(super) enum Joiner {
    Task(RemoteTask),
    Follower(Follower),
    Other(StoredWaker),
}

/// Points at a function, which is called once with that pointer. It is the start of a larger value.
pub(super) struct Follower(NonNull<OnEnd>);

pub(super) type OnEnd = unsafe fn(NonNull<()>);

impl Follower {
    /// # Safety
    ///
    /// The function at `start` stays there until it has been called, and may be called with `start`
    /// by the task's end.
    #[inline]
    pub(super) unsafe fn new(start: NonNull<OnEnd>) -> Self {
        Self(start)
    }
}

impl Joiner {
    #[inline]
    pub(super) fn of(waker: &Waker) -> Self {
        RemoteTask::of(waker).map_or_else(|| Self::Other(StoredWaker::new(waker)), Self::Task)
    }

    /// The task has ended.
    #[inline]
    pub(super) fn tell(self) {
        match self {
            Self::Task(task) => task.wake(),
            // SAFETY: `Follower::new`'s contract, and the follower is used up.
            Self::Follower(Follower(start)) => unsafe { start.read()(start.cast()) },
            Self::Other(waker) => waker.wake(),
        }
    }
}

pub(super) struct TrailerPtr(Cell<*mut ()>);

impl TrailerPtr {
    pub(super) const fn new() -> Self {
        Self(Cell::new(ptr::null_mut()))
    }

    #[inline]
    pub(super) fn get(&self) -> Option<&'static Trailer> {
        // SAFETY: only `attach` writes this tag, over a reference that is good for ever.
        (self.0.get().addr() & TAG == EXTRAS).then(|| unsafe { self.untagged().as_ref() })
    }

    /// Gives extras to a task that has none.
    pub(super) fn attach(&self, extras: &'static Trailer) {
        extras.joiner.set(self.take_joiner());
        self.set(NonNull::from(extras), EXTRAS);
    }

    /// Takes the extras from a task that has no joiner.
    #[inline]
    pub(super) fn detach(&self) {
        self.0.set(ptr::null_mut());
    }

    #[inline]
    pub(super) fn take_joiner(&self) -> Option<Joiner> {
        if self.0.get().is_null() {
            return None;
        }
        let joiner = match self.0.get().addr() & TAG {
            // SAFETY: `set_joiner` got the pointer from `into_raw`.
            TASK => Joiner::Task(unsafe { RemoteTask::from_raw(self.untagged()) }),
            FOLLOWER => Joiner::Follower(Follower(self.untagged())),
            _ => return self.get()?.joiner.take(),
        };
        self.0.set(ptr::null_mut());
        Some(joiner)
    }

    #[inline]
    fn set<T>(&self, pointer: NonNull<T>, tag: usize) {
        self.0.set(pointer.as_ptr().map_addr(|address| address | tag).cast());
    }

    #[inline]
    fn untagged<T>(&self) -> NonNull<T> {
        // SAFETY: a word with a tag was made from a pointer that is not null.
        unsafe { NonNull::new_unchecked(self.0.get().map_addr(|address| address & !TAG).cast()) }
    }
}

impl Task {
    /// Replaces the joiner. The old one, which may be user code, is dropped last.
    #[inline]
    pub(super) fn set_joiner(self, joiner: Joiner) {
        match (joiner, self.extras.get()) {
            (Joiner::Task(task), None) => self.extras.set(task.into_raw(), TASK),
            (Joiner::Follower(Follower(start)), None) => self.extras.set(start, FOLLOWER),
            (joiner, _) => self.home.slots.extras_of(self).joiner.set(Some(joiner)),
        }
    }
}
