//! The ready queues.
//!
//! Every lane is a list in order of arrival, so its head has waited longest. A FIFO lane runs its
//! head next, a newest-first lane its tail, and a deadline lane whatever tops the deadline heap.

use std::cell::{Cell, RefCell};
use std::iter;

use fastrand::Rng;

use super::Time;
use super::clock::STAMP_BITS;
use super::header::{State, Task};
use super::heap::EdfHeap;
use super::lane::{ClassSet, Order, QueueClass};

#[derive(Default)]
pub(super) struct RunQueue {
    lists: [Ends; QueueClass::COUNT],
    occupied: Cell<ClassSet>,
    len: Cell<usize>,
    deadlines: RefCell<EdfHeap>,
    shuffle: RefCell<Option<Rng>>,
}

/// A shuffled task overtakes at most this many, so that queueing takes bounded time.
const SHUFFLE_DEPTH: usize = 256;

/// The head's `prev` and the tail's `next` are stale, so a pop touches only its own task.
#[derive(Default)]
struct Ends {
    head: Cell<Option<Task>>,
    tail: Cell<Option<Task>>,
}

/// Truncates a time to the unit of `ready_since`.
#[inline]
fn stamp(time: Time) -> u16 {
    (time.0 >> STAMP_BITS) as u16
}

impl RunQueue {
    #[inline]
    pub(super) fn lanes(&self) -> ClassSet {
        self.occupied.get()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Task> {
        self.lanes().iter().flat_map(|lane| {
            let list = &self.lists[lane.index()];
            let next = |&task: &Task| task.next.get().filter(|_| list.tail.get() != Some(task));
            iter::successors(list.head.get(), next)
        })
    }

    pub(super) fn len(&self) -> usize {
        self.len.get()
    }

    #[inline]
    pub(super) fn push(&self, task: Task, now: Time) {
        task.state.set(State::Ready);
        if task.lane.get() == QueueClass::NORMAL {
            self.link(QueueClass::NORMAL, task, now)
        } else {
            self.push_ranked(task, now)
        }
    }

    #[inline(never)]
    fn push_ranked(&self, task: Task, now: Time) {
        self.link(task.lane.get(), task, now);
        if task.lane.get().is(Order::EarliestDeadline) {
            self.deadlines.borrow_mut().push(task);
        }
    }

    /// As [`push`](Self::push), for a task that is known to be in the normal lane.
    #[inline(always)]
    pub(super) fn push_normal(&self, task: Task, now: Time) {
        task.state.set(State::Ready);
        self.link(QueueClass::NORMAL, task, now);
    }

    pub(super) fn push_at_front(&self, task: Task, now: Time) {
        task.state.set(State::ReadyAtFront);
        self.link(QueueClass::new(task.priority(), Order::NewestFirst), task, now);
    }

    /// Takes the next task of the top lane.
    #[inline(always)]
    pub(super) fn pop(&self, lane: QueueClass) -> Task {
        if !lane.is(Order::Fifo) {
            return self.pop_out_of_order(lane);
        }
        let task = self.next_in(lane);
        self.unlink(lane, task);
        task
    }

    #[inline(never)]
    fn pop_out_of_order(&self, lane: QueueClass) -> Task {
        let task = self.next_in(lane);
        self.remove(task);
        task
    }

    /// Takes `task` out of its queue, if it is in one. The caller must push or poll it.
    pub(super) fn remove(&self, task: Task) -> bool {
        let lane = match task.state.get() {
            State::Ready => task.lane.get(),
            State::ReadyAtFront => QueueClass::new(task.priority(), Order::NewestFirst),
            _ => return false,
        };
        self.unlink(lane, task);
        if lane.is(Order::EarliestDeadline) {
            self.deadlines.borrow_mut().remove(task);
        }
        true
    }

    pub(super) fn shuffle_by(&self, seed: Option<u64>) {
        self.shuffle.replace(seed.map(Rng::with_seed));
    }

    /// If there is a seed, moves a task that was just pushed to a random place among its equals.
    pub(super) fn shuffle_in(&self, task: Task) {
        let (mut shuffle, lane) = (self.shuffle.borrow_mut(), task.lane.get());
        let Some(rng) = shuffle.as_mut().filter(|_| task.state.get() == State::Ready) else {
            return;
        };
        if lane.is(Order::EarliestDeadline) {
            return self.deadlines.borrow_mut().break_ties_by(task, rng.u64(..));
        }
        let list = &self.lists[lane.index()];
        let before = |&task: &Task| task.prev.get().filter(|_| list.head.get() != Some(task));
        let places = || iter::successors(Some(task), before).take(SHUFFLE_DEPTH);
        let overtaken = places().nth(rng.u32(..places().count() as u32) as usize);
        let Some(next) = overtaken.filter(|&next| next != task) else { return };
        list.tail.set(task.prev.replace(next.prev.get()));
        match before(&next) {
            Some(prev) => prev.next.set(Some(task)),
            None => list.head.set(Some(task)),
        }
        task.next.set(Some(next));
        next.prev.set(Some(task));
    }

    pub(super) fn reserve_deadlines(&self, tasks: usize) {
        self.deadlines.borrow_mut().reserve_total(tasks);
    }

    /// Makes and touches all the memory that queueing this many tasks can need.
    pub(super) fn prepare(&self, tasks: usize) -> std::io::Result<()> {
        self.deadlines.borrow_mut().prepare(tasks)
    }

    /// Whether the most urgent task with a deadline is due before `task`.
    pub(super) fn has_earlier_deadline(&self, task: Task) -> bool {
        let first = self.deadlines.borrow().first();
        first.is_some_and(|first| first.due() < task.due())
    }

    /// The task that has waited longest, unless that is the one to run next anyway.
    pub(super) fn passed_over(&self, now: Time) -> Option<Task> {
        let age = |task: &Task| stamp(now).wrapping_sub(task.ready_since.get());
        let next = self.next_in(self.lanes().top()?);
        let heads = self.lanes().iter().filter_map(|lane| self.lists[lane.index()].head.get());
        heads.filter(|&head| head != next && age(&head) >= age(&next)).max_by_key(age)
    }

    #[inline]
    fn next_in(&self, top: QueueClass) -> Task {
        let next = if top.is(Order::Fifo) {
            self.lists[top.index()].head.get()
        } else if top.is(Order::NewestFirst) {
            self.lists[top.index()].tail.get()
        } else {
            self.deadlines.borrow().first()
        };
        next.expect("the top lane is not empty")
    }

    #[inline]
    fn link(&self, lane: QueueClass, task: Task, now: Time) {
        let list = &self.lists[lane.index()];
        task.ready_since.set(stamp(now));
        let tail = list.tail.replace(Some(task));
        task.prev.set(tail);
        match tail {
            Some(tail) => tail.next.set(Some(task)),
            None => {
                list.head.set(Some(task));
                self.occupied.set(self.lanes().with(lane));
            }
        }
        self.len.set(self.len.get() + 1);
    }

    #[inline]
    fn unlink(&self, lane: QueueClass, task: Task) {
        let list = &self.lists[lane.index()];
        let (prev, next) = (task.prev.get(), task.next.get());
        match (list.head.get() == Some(task), list.tail.get() == Some(task)) {
            (true, false) => list.head.set(next),
            (true, true) => {
                list.head.set(None);
                list.tail.set(None);
                self.occupied.set(self.lanes().without(lane));
            }
            (false, true) => list.tail.set(prev),
            (false, false) => {
                prev.inspect(|prev| prev.next.set(next));
                next.inspect(|next| next.prev.set(prev));
            }
        }
        self.len.set(self.len.get() - 1);
    }
}
