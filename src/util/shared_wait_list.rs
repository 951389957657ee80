//! A list that any thread can join, leave or empty, without allocating.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, PoisonError};

use super::list::{List, Node};
use crate::sys::sync::{AtomicBool, Mutex, MutexGuard};

/// A node is in the list exactly while its cell holds a value. Both belong to the lock's holder.
type Seat<T> = Cell<Option<T>>;

pub(crate) struct SharedWaitList<T> {
    seats: Mutex<List<Seat<T>>>,
    is_closed: AtomicBool,
}

/// One place on a roster, which is given up when this is dropped.
pub(crate) struct WaitListEntry<T> {
    node: Node<Seat<T>>,
    /// The roster that it last joined.
    roster: Mutex<Option<Arc<SharedWaitList<T>>>>,
}

// SAFETY: nodes are touched only under the roster's lock, and values only move.
unsafe impl<T: Send> Send for SharedWaitList<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for SharedWaitList<T> {}
// SAFETY: the node is touched only under the lock of the roster that `roster` names.
unsafe impl<T: Send> Send for WaitListEntry<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for WaitListEntry<T> {}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Default for SharedWaitList<T> {
    fn default() -> Self {
        Self { seats: Mutex::new(List::EMPTY), is_closed: AtomicBool::new(false) }
    }
}

impl<T> SharedWaitList<T> {
    /// Takes the oldest value off the roster.
    pub(crate) fn pop(&self) -> Option<T> {
        let mut seats = lock(&self.seats);
        let node = seats.first()?;
        // SAFETY: the node is in this list, and its entry cannot finish dropping without the lock.
        unsafe {
            seats.remove(node);
            node.as_ref().value.take()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.seats).first().is_none()
    }

    pub(crate) fn len(&self) -> usize {
        lock(&self.seats).iter().count()
    }

    /// Refuses all later joins. Whoever closes a roster then empties it.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Release);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Acquire)
    }
}

impl<T> Default for WaitListEntry<T> {
    fn default() -> Self {
        Self { node: Node::new(Cell::new(None)), roster: Mutex::new(None) }
    }
}

impl<T> WaitListEntry<T> {
    /// Puts `value` at the back of `roster`, in place of whatever this entry held. False if the
    /// roster is closed.
    pub(crate) fn join(self: Pin<&Self>, roster: &Arc<SharedWaitList<T>>, value: T) -> bool {
        // Declared first, so that they are dropped after the locks are released.
        let (_old, mut value) = (Cell::new(None), Some(value));
        let mut joined = lock(&self.roster);
        _old.set(self.leave_locked(&mut joined));
        let mut seats = lock(&roster.seats);
        if roster.is_closed() {
            return false;
        }
        *joined = Some(Arc::clone(roster));
        self.node.value.set(value.take());
        // SAFETY: the node is in no list. It is pinned, and `drop` takes it out.
        unsafe { seats.push_back(NonNull::from(&self.node)) };
        true
    }

    /// Leaves the roster, and returns the value unless it was popped.
    pub(crate) fn leave(&self) -> Option<T> {
        self.leave_locked(&mut lock(&self.roster))
    }

    fn leave_locked(&self, joined: &mut Option<Arc<SharedWaitList<T>>>) -> Option<T> {
        let roster = joined.take()?;
        let mut seats = lock(&roster.seats);
        // SAFETY: a node with a value is in the list that it last joined.
        self.node.value.take().inspect(|_| unsafe { seats.remove(NonNull::from(&self.node)) })
    }
}

impl<T> Drop for WaitListEntry<T> {
    fn drop(&mut self) {
        self.leave();
    }
}
