//! An indexed binary min-heap by priority, deadline and arrival, which can remove any entry.

use std::io;

use slab::Slab;

use crate::sched::{Priority, Time};
use crate::util::{reserve_touched, touched_slab};

/// The low bits of a rank, which break ties.
const TIE_BITS: u32 = 61;
const TIE: u128 = (1 << TIE_BITS) - 1;

#[derive(Clone, Copy)]
struct Entry {
    /// Least first: by priority, then deadline, then arrival. As one number, it needs no branches.
    rank: u128,
    key: usize,
}

pub(crate) struct EdfHeap<T> {
    entries: Vec<Entry>,
    /// By key: each item, and where its entry is. `None` only fills preallocated memory.
    items: Slab<(Option<T>, usize)>,
    arrivals: u64,
}

impl<T> Default for EdfHeap<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), items: Slab::new(), arrivals: 0 }
    }
}

impl<T> EdfHeap<T> {
    pub(crate) const BYTES_PER_ITEM: usize =
        size_of::<Entry>() + size_of::<(usize, (Option<T>, usize))>();

    /// Makes room for `len` items in all.
    pub(crate) fn reserve(&mut self, len: usize) {
        let additional = len.saturating_sub(self.entries.len());
        self.entries.reserve(additional);
        self.items.reserve(additional);
    }

    /// As [`reserve`](Self::reserve) for an empty heap, and touches the memory.
    pub(crate) fn preallocate(&mut self, len: usize) -> io::Result<()> {
        self.items = touched_slab(len, || (None, 0))?;
        reserve_touched(&mut self.entries, len)
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn first(&self) -> Option<&T> {
        self.get(self.first_key()?)
    }

    pub(crate) fn first_key(&self) -> Option<usize> {
        self.entries.first().map(|entry| entry.key)
    }

    pub(crate) fn get(&self, key: usize) -> Option<&T> {
        self.items.get(key)?.0.as_ref()
    }

    /// Returns the item's key.
    pub(crate) fn push(&mut self, item: T, priority: Priority, due: Time) -> usize {
        self.arrivals += 1;
        let level = Priority::HIGHEST.level() - priority.level();
        let urgency = u128::from(level) << u64::BITS | u128::from(due.as_nanos());
        let rank = urgency << TIE_BITS | u128::from(self.arrivals) & TIE;
        let entry = Entry { rank, key: self.items.insert((Some(item), 0)) };
        self.entries.push(entry);
        self.sift_up(self.entries.len() - 1, entry);
        entry.key
    }

    pub(crate) fn remove(&mut self, key: usize) -> Option<T> {
        let (item, index) = self.items.remove(key);
        if let Some(last) = self.entries.pop().filter(|last| last.key != key) {
            self.fill_hole(index, last);
        }
        item
    }

    /// Lets `tie`, and not its arrival, place an item among those of the same deadline.
    pub(crate) fn break_ties_by(&mut self, key: usize, tie: u64) {
        let index = self.items[key].1;
        let rank = self.entries[index].rank & !TIE | u128::from(tie) & TIE;
        self.fill_hole(index, Entry { rank, key });
    }

    /// Floyd's bottom-up sift: most entries belong near the bottom, so the hole goes all the way
    /// down first, at one comparison a level, and `entry` rises from there.
    #[inline]
    fn fill_hole(&mut self, mut index: usize, entry: Entry) {
        while let Some(left) = self.entries.get(2 * index + 1) {
            let right = self.entries.get(2 * index + 2).unwrap_or(left);
            let child = 2 * index + 1 + usize::from(right.rank < left.rank);
            self.put(index, self.entries[child]);
            index = child;
        }
        self.sift_up(index, entry);
    }

    #[inline]
    fn sift_up(&mut self, mut index: usize, entry: Entry) {
        while index > 0 && entry.rank < self.entries[(index - 1) / 2].rank {
            self.put(index, self.entries[(index - 1) / 2]);
            index = (index - 1) / 2;
        }
        self.put(index, entry);
    }

    #[inline]
    fn put(&mut self, index: usize, entry: Entry) {
        self.items[entry.key].1 = index;
        self.entries[index] = entry;
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_agrees_with_a_sorted_list() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut heap, mut model) = (EdfHeap::default(), Vec::new());
            for item in 1..400_u64 {
                match (rng.u8(..5), model.len()) {
                    (0..3, _) | (_, 0) => {
                        let priority = Priority::from_bits(rng.u8(..));
                        let due = [Time::ZERO + Duration::from_nanos(rng.u64(..8)), Time::NEVER];
                        let due = due[usize::from(rng.u8(..8) == 0)];
                        let key = heap.push(item, priority, due);
                        model.push((Reverse(priority), due, heap.arrivals, item, key));
                    }
                    (3, len) => _ = heap.remove(model.remove(rng.usize(..len)).4),
                    (_, len) => {
                        let (_, _, tie, _, key) = &mut model[rng.usize(..len)];
                        *tie = rng.u64(1..1000) * 1000 + item;
                        heap.break_ties_by(*key, *tie);
                    }
                }
                model.sort();
                assert_eq!(heap.first(), model.first().map(|entry| &entry.3), "seed {seed}");
            }
            for (.., item, key) in model {
                assert_eq!(heap.first(), Some(&item), "seed {seed}");
                heap.remove(key);
            }
            assert_eq!(heap.first(), None);
        }
    }
}
