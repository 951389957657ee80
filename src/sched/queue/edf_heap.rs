//! The ready tasks that have a deadline, in a binary heap that can remove from its middle.

use std::cell::Cell;
use std::io;

use super::Priority;
use super::header::Task;
use crate::sys::reserve_touched;

/// The low bits of a key, which break ties.
const RANK_BITS: u32 = 61;
const RANK: u128 = (1 << RANK_BITS) - 1;

#[derive(Clone, Copy)]
struct Entry {
    /// Least first: by priority, then deadline, then arrival. As one number, it needs no branches.
    key: u128,
    task: Task,
    /// The task's `heap_index`.
    index: &'static Cell<usize>,
}

#[derive(Default)]
pub(super) struct EdfHeap {
    entries: Vec<Entry>,
    arrivals: u64,
}

pub(super) const ENTRY_BYTES: usize = size_of::<Entry>();

fn index_of(task: Task) -> &'static Cell<usize> {
    &task.extras.get().expect("a task with a deadline has extras").heap_index
}

impl EdfHeap {
    pub(super) fn reserve_total(&mut self, tasks: usize) {
        self.entries.reserve(tasks.saturating_sub(self.entries.len()));
    }

    pub(super) fn prepare(&mut self, tasks: usize) -> io::Result<()> {
        reserve_touched(&mut self.entries, tasks)
    }

    pub(super) fn first(&self) -> Option<Task> {
        self.entries.first().map(|entry| entry.task)
    }

    pub(super) fn push(&mut self, task: Task) {
        self.arrivals += 1;
        let level = Priority::HIGHEST.level() - task.priority().level();
        let urgency = u128::from(level) << u64::BITS | u128::from(task.due().as_nanos());
        let key = urgency << RANK_BITS | u128::from(self.arrivals) & RANK;
        let entry = Entry { key, task, index: index_of(task) };
        self.entries.push(entry);
        self.rise(self.entries.len() - 1, entry);
    }

    pub(super) fn remove(&mut self, task: Task) {
        let index = index_of(task).get();
        if let Some(last) = self.entries.pop().filter(|last| last.task != task) {
            self.settle(index, last);
        }
    }

    /// Has `rank`, and not its arrival, place `task` among those of the same deadline.
    pub(super) fn break_ties_by(&mut self, task: Task, rank: u64) {
        let index = index_of(task).get();
        let entry = self.entries[index];
        self.settle(index, Entry { key: entry.key & !RANK | u128::from(rank) & RANK, ..entry });
    }

    /// Fills the gap at `index`. Most entries belong near the bottom, so the gap goes there first.
    #[inline]
    fn settle(&mut self, mut index: usize, entry: Entry) {
        while let Some(left) = self.entries.get(2 * index + 1) {
            let right = self.entries.get(2 * index + 2).unwrap_or(left);
            let child = 2 * index + 1 + usize::from(right.key < left.key);
            self.put(index, self.entries[child]);
            index = child;
        }
        self.rise(index, entry);
    }

    #[inline]
    fn rise(&mut self, mut index: usize, entry: Entry) {
        while index > 0 && entry.key < self.entries[(index - 1) / 2].key {
            self.put(index, self.entries[(index - 1) / 2]);
            index = (index - 1) / 2;
        }
        self.put(index, entry);
    }

    #[inline]
    fn put(&mut self, index: usize, entry: Entry) {
        entry.index.set(index);
        self.entries[index] = entry;
    }
}
