//! An intrusive list whose nodes live inside pinned futures, so that waiting needs no memory.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomPinned;
use std::ptr::NonNull;

pub(crate) struct Node<T> {
    next: Cell<NonNull<Self>>,
    prev: Cell<NonNull<Self>>,
    pub(crate) value: T,
    _pinned: PhantomPinned,
}

impl<T> Node<T> {
    #[inline]
    pub(crate) const fn new(value: T) -> Self {
        Self {
            next: Cell::new(NonNull::dangling()),
            prev: Cell::new(NonNull::dangling()),
            value,
            _pinned: PhantomPinned,
        }
    }
}

/// A ring, known by its first node.
pub(crate) struct List<T>(Option<NonNull<Node<T>>>);

impl<T> List<T> {
    pub(crate) const EMPTY: Self = Self(None);

    #[inline]
    pub(crate) fn first(&self) -> Option<NonNull<Node<T>>> {
        self.0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = NonNull<Node<T>>> {
        // SAFETY: the nodes of this list are alive, by `push_back`'s contract.
        let next = |node: &NonNull<Node<T>>| unsafe { node.as_ref() }.next.get();
        std::iter::successors(self.0, move |node| {
            Some(next(node)).filter(|&next| Some(next) != self.0)
        })
    }

    /// # Safety
    ///
    /// `node` is in no list. Until it is removed it stays where it is, and its links are touched
    /// only through this list.
    #[inline]
    pub(crate) unsafe fn push_back(&mut self, node: NonNull<Node<T>>) {
        // SAFETY: `node` and the nodes of this list are alive, by this function's contract.
        unsafe {
            let (first, last) = match self.0 {
                Some(first) => (first, first.as_ref().prev.replace(node)),
                None => (*self.0.insert(node), node),
            };
            last.as_ref().next.set(node);
            node.as_ref().next.set(first);
            node.as_ref().prev.set(last);
        }
    }

    /// # Safety
    ///
    /// `node` is in this list.
    #[inline]
    pub(crate) unsafe fn remove(&mut self, node: NonNull<Node<T>>) {
        // SAFETY: the nodes of this list are alive, by `push_back`'s contract.
        unsafe {
            let (prev, next) = (node.as_ref().prev.get(), node.as_ref().next.get());
            prev.as_ref().next.set(next);
            next.as_ref().prev.set(prev);
            if self.0 == Some(node) {
                self.0 = (next != node).then_some(next);
            }
        }
    }
}
