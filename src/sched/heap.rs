//! The ready tasks that have a deadline, in a binary heap that can remove from its middle.

use std::cmp::Reverse;
use std::io;

use super::header::{Extras, Task};
use super::{Priority, Time};
use crate::sys::reserve_touched;

/// Least first: by priority, then deadline, then arrival.
type Key = (Reverse<Priority>, Time, u64);

#[derive(Default)]
pub(super) struct DeadlineHeap {
    entries: Vec<(Key, Task)>,
    arrivals: u64,
}

pub(super) const ENTRY_BYTES: usize = size_of::<(Key, Task)>();

fn extras(task: Task) -> &'static Extras {
    task.extras.get().expect("a task with a deadline has extras")
}

impl DeadlineHeap {
    pub(super) fn reserve_total(&mut self, tasks: usize) {
        self.entries.reserve(tasks.saturating_sub(self.entries.len()));
    }

    pub(super) fn prepare(&mut self, tasks: usize) -> io::Result<()> {
        reserve_touched(&mut self.entries, tasks)
    }

    pub(super) fn first(&self) -> Option<Task> {
        self.entries.first().map(|&(_, task)| task)
    }

    pub(super) fn push(&mut self, task: Task) {
        self.arrivals += 1;
        let key = (Reverse(task.priority()), task.due(), self.arrivals);
        self.entries.push((key, task));
        self.settle(self.entries.len() - 1);
    }

    pub(super) fn remove(&mut self, task: Task) {
        let index = extras(task).heap_index.get();
        self.entries.swap_remove(index);
        if index < self.entries.len() {
            self.settle(index);
        }
    }

    /// Has `rank`, and not its arrival, place `task` among those of the same deadline.
    pub(super) fn break_ties_by(&mut self, task: Task, rank: u64) {
        let index = extras(task).heap_index.get();
        self.entries[index].0.2 = rank;
        self.settle(index);
    }

    /// Moves the entry at `index` up or down to where it belongs.
    fn settle(&mut self, mut index: usize) {
        let entry = self.entries[index];
        while index > 0 && entry.0 < self.entries[(index - 1) / 2].0 {
            self.put(index, self.entries[(index - 1) / 2]);
            index = (index - 1) / 2;
        }
        while let Some(child) = self.least_child(index)
            && self.entries[child].0 < entry.0
        {
            self.put(index, self.entries[child]);
            index = child;
        }
        self.put(index, entry);
    }

    fn least_child(&self, index: usize) -> Option<usize> {
        let children = 2 * index + 1..self.entries.len().min(2 * index + 3);
        children.min_by_key(|&child| self.entries[child].0)
    }

    fn put(&mut self, index: usize, entry: (Key, Task)) {
        extras(entry.1).heap_index.set(index);
        self.entries[index] = entry;
    }
}
