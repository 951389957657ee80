//! How many tasks live in each lane.

use std::cell::Cell;

use super::Scheduler;
use super::header::{Flag, State, Task};
use super::lane::{ClassSet, Order, QueueClass};

/// How many tasks a runtime has. The future of `block_on` is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskCounts {
    /// Tasks that have been spawned and have not ended, the running one included.
    pub live: usize,
    /// Tasks that wait only for their turn.
    pub ready: usize,
    /// Tasks that wait to be woken.
    pub blocked: usize,
}

#[derive(Default)]
pub(super) struct LiveCounts {
    pub(super) all: Tally,
    pub(super) using_io: Tally,
}

impl LiveCounts {
    #[inline]
    pub(super) fn add(&self, task: Task) {
        self.all.add(task.lane.get());
        if task.has(Flag::UsesIo) {
            self.using_io.add(task.lane.get());
        }
    }

    #[inline]
    pub(super) fn remove(&self, task: Task) {
        task.lane.get().specialised(
            #[inline(always)]
            |lane| self.all.remove(lane),
        );
        if task.has(Flag::UsesIo) {
            self.using_io.remove(task.lane.get());
        }
    }

    pub(super) fn with_deadlines(&self) -> usize {
        self.all.sum(|lane| lane.is(Order::EarliestDeadline))
    }
}

#[derive(Default)]
pub(super) struct Tally {
    counts: [Cell<usize>; QueueClass::COUNT],
    occupied: Cell<ClassSet>,
}

impl Tally {
    #[inline]
    pub(super) fn lanes(&self) -> ClassSet {
        self.occupied.get()
    }

    #[inline]
    pub(super) fn add(&self, lane: QueueClass) {
        let count = &self.counts[lane.index()];
        if count.replace(count.get() + 1) == 0 {
            self.occupied.set(self.lanes().with(lane));
        }
    }

    #[inline]
    fn remove(&self, lane: QueueClass) {
        let count = &self.counts[lane.index()];
        if count.replace(count.get() - 1) == 1 {
            self.occupied.set(self.lanes().without(lane));
        }
    }

    fn sum(&self, include: impl Fn(&QueueClass) -> bool) -> usize {
        self.lanes().iter().filter(include).map(|lane| self.counts[lane.index()].get()).sum()
    }
}

impl Scheduler {
    /// Whether any task, or the root, has yet to end.
    #[inline]
    pub(crate) fn has_tasks(&self) -> bool {
        self.census.all.lanes().top().is_some()
    }

    /// How many tasks have yet to end, with the root.
    #[inline]
    pub(crate) fn live(&self) -> usize {
        self.census.all.sum(|_| true)
    }

    pub(crate) fn counts(&self) -> TaskCounts {
        self.take_remote_wakes();
        let root = self.root.get();
        let root_is_ready = root.is_some_and(|root| root.state.get() == State::Ready);
        let running = self.current().filter(|&task| Some(task) != root);

        let live = self.live() - usize::from(root.is_some());
        let ready = self.ready.len() - usize::from(root_is_ready);
        TaskCounts { live, ready, blocked: live - ready - usize::from(running.is_some()) }
    }
}
