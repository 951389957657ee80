//! The doubly linked list algorithm, for any way of storing the links.
//!
//! The run queue links tasks, [`PinnedList`](super::PinnedList) links pointers, and
//! [`WakerLists`](super::WakerLists) links slab indices.

use std::iter;

/// One link of a list.
#[derive(Clone, Copy)]
pub(crate) enum Link<N> {
    Head,
    Tail,
    Prev(N),
    Next(N),
}

/// The head's `Prev` and the tail's `Next` are stale, and never followed. So removing from either
/// end touches no other node, which saves a cache miss.
pub(crate) trait LinkedList {
    type Node: Copy + PartialEq;

    fn link(&self, link: Link<Self::Node>) -> Option<Self::Node>;

    fn set_link(&mut self, link: Link<Self::Node>, to: Option<Self::Node>);

    /// Appends a node that is in no list. Returns whether the list was empty.
    #[inline]
    fn push_back(&mut self, node: Self::Node) -> bool {
        let tail = self.link(Link::Tail);
        self.set_link(Link::Tail, Some(node));
        self.set_link(Link::Prev(node), tail);
        match tail {
            Some(tail) => self.set_link(Link::Next(tail), Some(node)),
            None => self.set_link(Link::Head, Some(node)),
        }
        tail.is_none()
    }

    /// Inserts a node that is in no list in front of `next`, which is in this one.
    fn insert_before(&mut self, next: Self::Node, node: Self::Node) {
        let prev = self.prev(next);
        self.set_link(prev.map_or(Link::Head, Link::Next), Some(node));
        self.set_link(Link::Prev(node), prev);
        self.set_link(Link::Next(node), Some(next));
        self.set_link(Link::Prev(next), Some(node));
    }

    /// Removes a node that is in this list. Returns whether the list is now empty.
    #[inline]
    fn remove(&mut self, node: Self::Node) -> bool {
        let (prev, next) = (self.link(Link::Prev(node)), self.link(Link::Next(node)));
        let is_head = self.link(Link::Head) == Some(node);
        let is_tail = self.link(Link::Tail) == Some(node);
        match (is_head, is_tail) {
            (true, false) => self.set_link(Link::Head, next),
            (false, true) => self.set_link(Link::Tail, prev),
            (true, true) => {
                self.set_link(Link::Head, None);
                self.set_link(Link::Tail, None);
            }
            (false, false) => {
                if let (Some(prev), Some(next)) = (prev, next) {
                    self.set_link(Link::Next(prev), Some(next));
                    self.set_link(Link::Prev(next), Some(prev));
                }
            }
        }
        is_head && is_tail
    }

    fn prev(&self, node: Self::Node) -> Option<Self::Node> {
        if self.link(Link::Head) == Some(node) { None } else { self.link(Link::Prev(node)) }
    }

    fn next(&self, node: Self::Node) -> Option<Self::Node> {
        if self.link(Link::Tail) == Some(node) { None } else { self.link(Link::Next(node)) }
    }

    /// The nodes, from the head.
    fn nodes(&self) -> impl Iterator<Item = Self::Node> {
        iter::successors(self.link(Link::Head), |&node| self.next(node))
    }
}
