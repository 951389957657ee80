//! An intrusive list whose nodes live inside pinned futures, so that waiting allocates nothing.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomPinned;
use std::ptr::NonNull;

use super::linked_list::{Link, LinkedList};

type Pointer<T> = Option<NonNull<Node<T>>>;

pub(crate) struct Node<T> {
    next: Cell<Pointer<T>>,
    prev: Cell<Pointer<T>>,
    pub(crate) value: T,
    _pinned: PhantomPinned,
}

impl<T> Node<T> {
    #[inline]
    pub(crate) const fn new(value: T) -> Self {
        Self { next: Cell::new(None), prev: Cell::new(None), value, _pinned: PhantomPinned }
    }
}

pub(crate) struct PinnedList<T>(Ends<T>);

/// Private, as its safe methods follow raw pointers.
struct Ends<T>(Pointer<T>, Pointer<T>);

impl<T> LinkedList for Ends<T> {
    type Node = NonNull<Node<T>>;

    #[inline]
    fn link(&self, link: Link<Self::Node>) -> Pointer<T> {
        // SAFETY: the algorithm names only nodes of this list, and the one that is being added.
        // `push_back`'s contract keeps those alive.
        unsafe {
            match link {
                Link::Head => self.0,
                Link::Tail => self.1,
                Link::Prev(node) => node.as_ref().prev.get(),
                Link::Next(node) => node.as_ref().next.get(),
            }
        }
    }

    #[inline]
    fn set_link(&mut self, link: Link<Self::Node>, to: Pointer<T>) {
        // SAFETY: as in `link`.
        unsafe {
            match link {
                Link::Head => self.0 = to,
                Link::Tail => self.1 = to,
                Link::Prev(node) => node.as_ref().prev.set(to),
                Link::Next(node) => node.as_ref().next.set(to),
            }
        }
    }
}

impl<T> PinnedList<T> {
    pub(crate) const EMPTY: Self = Self(Ends(None, None));

    #[inline]
    pub(crate) fn first(&self) -> Pointer<T> {
        self.0.0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = NonNull<Node<T>>> {
        self.0.nodes()
    }

    /// # Safety
    ///
    /// `node` is in no list. Until it is removed it stays where it is, and its links are touched
    /// only through this list.
    #[inline]
    pub(crate) unsafe fn push_back(&mut self, node: NonNull<Node<T>>) {
        self.0.push_back(node);
    }

    /// Returns whether the list is now empty.
    ///
    /// # Safety
    ///
    /// `node` is in this list.
    #[inline]
    pub(crate) unsafe fn remove(&mut self, node: NonNull<Node<T>>) -> bool {
        let was_first = self.first() == Some(node);
        let is_empty = self.0.remove(node);
        // The new head is likely to be taken next. Nothing reads this link, but the store starts to
        // fetch that node without waiting for it, which halves the time of a long list.
        if let Some(head) = self.first().filter(|_| was_first) {
            self.0.set_link(Link::Prev(head), None);
        }
        is_empty
    }
}
