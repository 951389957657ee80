//! An intrusive priority queue behind a mutex, which any thread can use without allocating. Each
//! level is a FIFO list.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::pinned_list::{Node, PinnedList};
use super::sync::{AtomicBool, Mutex};

/// A node is in the list exactly while its cell holds a level and a value. Both belong to the
/// lock's holder.
type Value<T> = Cell<Option<(u8, T)>>;

const LEVELS: usize = 8;

pub(crate) struct SharedWaitList<T> {
    nodes: Mutex<[PinnedList<Value<T>>; LEVELS]>,
    is_closed: AtomicBool,
}

/// One place in a list. Dropping it removes it.
pub(crate) struct WaitListEntry<T> {
    node: Node<Value<T>>,
    /// The list that it was last inserted in.
    list: Mutex<Option<Arc<SharedWaitList<T>>>>,
}

// SAFETY: nodes are touched only under the list's lock, and values only move.
unsafe impl<T: Send> Send for SharedWaitList<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for SharedWaitList<T> {}
// SAFETY: the node is touched only under the lock of the list that `list` names.
unsafe impl<T: Send> Send for WaitListEntry<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for WaitListEntry<T> {}

impl<T> Default for SharedWaitList<T> {
    fn default() -> Self {
        Self { nodes: Mutex::new([PinnedList::EMPTY; LEVELS]), is_closed: AtomicBool::new(false) }
    }
}

impl<T> SharedWaitList<T> {
    /// Takes the oldest value of the greatest level.
    pub(crate) fn pop(&self) -> Option<T> {
        let mut nodes = self.nodes.lock();
        let (node, list) = nodes.iter_mut().rev().find_map(|list| Some((list.first()?, list)))?;
        // SAFETY: the node is in this list, and its entry cannot finish dropping without the lock.
        let value = unsafe {
            list.remove(node);
            node.as_ref().value.take()
        };
        value.map(|(_, value)| value)
    }

    /// The greatest level that has a value.
    pub(crate) fn first_level(&self) -> Option<u8> {
        let level = self.nodes.lock().iter().rposition(|list| list.first().is_some());
        level.map(|level| level as u8)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.first_level().is_none()
    }

    /// How many values it has, or `limit` if that is less.
    pub(crate) fn len_up_to(&self, limit: usize) -> usize {
        self.nodes.lock().iter().flat_map(PinnedList::iter).take(limit).count()
    }

    /// Refuses all later insertions. The caller then empties the list.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Release);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Acquire)
    }
}

impl<T> Default for WaitListEntry<T> {
    fn default() -> Self {
        Self { node: Node::new(Cell::new(None)), list: Mutex::new(None) }
    }
}

impl<T> WaitListEntry<T> {
    /// Appends `value` to a level of `list`, from 0 to 7, in place of whatever this entry held.
    /// False if the list is closed.
    pub(crate) fn insert(
        self: Pin<&Self>,
        list: &Arc<SharedWaitList<T>>,
        level: u8,
        value: T,
    ) -> bool {
        // Declared first, so that they are dropped after the locks are released.
        let (old, mut value) = (Cell::new(None), Some(value));
        let mut current = self.list.lock();
        old.set(self.remove_from(&mut current));
        let mut nodes = list.nodes.lock();
        if list.is_closed() {
            return false;
        }
        let nodes = &mut nodes[usize::from(level)];
        *current = Some(Arc::clone(list));
        self.node.value.set(value.take().map(|value| (level, value)));
        // SAFETY: the node is in no list. It is pinned, and `drop` takes it out.
        unsafe { nodes.push_back(NonNull::from(&self.node)) };
        true
    }

    /// Leaves the list, and returns the value unless it was popped.
    pub(crate) fn remove(&self) -> Option<T> {
        self.remove_from(&mut self.list.lock())
    }

    fn remove_from(&self, current: &mut Option<Arc<SharedWaitList<T>>>) -> Option<T> {
        let list = current.take()?;
        let mut nodes = list.nodes.lock();
        let (level, value) = self.node.value.take()?;
        // SAFETY: a node with a value is in the list and level that it was last inserted in.
        unsafe { nodes[usize::from(level)].remove(NonNull::from(&self.node)) };
        Some(value)
    }
}

impl<T> Drop for WaitListEntry<T> {
    fn drop(&mut self) {
        self.remove();
    }
}
