//! How urgent a task is, in the forms that the run queue, timers and wait queues compare.

use std::cmp::Ordering;
use std::iter;

use crate::sched::{Priority, Time};

/// How one list of the run queue orders its tasks, from the least urgent kind to the most.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sched) enum Order {
    Fifo = 0,
    /// Tasks spawned at the front of their level, until their first poll.
    Lifo = 1,
    /// Earliest deadline first.
    Edf = 2,
}

/// Names one list of the run queue: a priority level times four, plus an [`Order`]. The greatest
/// runs first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueClass(u8);

impl QueueClass {
    pub(super) const COUNT: usize = 32;
    /// Normal priority with no deadline, which is also how anything that is not a task counts.
    pub(in crate::sched) const NORMAL: Self = Self::new(Priority::NORMAL, Order::Fifo);
    /// No task is in this one.
    pub(in crate::sched) const NONE: Self = Self(u8::MAX);
    /// Nor in this. It counts as live while there are deferred wakes. As it outranks every task,
    /// the loop then takes its slow path, and the fast path needs no test for them.
    pub(super) const DEFERRED: Self = Self(Self::COUNT as u8 - 1);

    #[inline]
    pub(in crate::sched) const fn new(priority: Priority, order: Order) -> Self {
        Self(priority.level() << 2 | order as u8)
    }

    #[inline]
    pub(crate) fn priority(self) -> Priority {
        Priority::from_bits(self.0 >> 2)
    }

    #[inline]
    pub(super) fn is(self, order: Order) -> bool {
        self.0 & 3 == order as u8
    }

    #[inline]
    pub(in crate::sched) fn is_edf(self) -> bool {
        self.is(Order::Edf)
    }

    /// The class of the tasks of `priority` that have no deadline.
    #[inline]
    pub(in crate::sched) const fn fifo_of(priority: Priority) -> Self {
        Self::new(priority, Order::Fifo)
    }

    #[inline]
    pub(crate) const fn timer_class(self) -> TimerClass {
        TimerClass(self.0 >> 1)
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        usize::from(self.0) % Self::COUNT
    }
}

/// The class of a timer, or of anything else that a task waits for. Each priority has two: for
/// tasks with a deadline, and for those without.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimerClass(pub(in crate::sched) u8);

impl TimerClass {
    pub(crate) const COUNT: usize = QueueClass::COUNT / 2;

    #[inline]
    pub(crate) const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }

    pub(crate) fn from_index(index: usize) -> Self {
        Self((index % Self::COUNT) as u8)
    }

    /// Whether a task of this class could be more urgent than one of `other`: it has a greater
    /// class, or the same and perhaps an earlier deadline.
    #[inline]
    pub(crate) fn may_outrank(self, other: Option<QueueClass>) -> bool {
        other.is_none_or(|other| self.0 >= other.timer_class().0 | 1)
    }
}

/// A task's effective priority and deadline, by which waiters and helper jobs are ordered. The
/// greater goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Urgency {
    pub(in crate::sched) class: QueueClass,
    /// `NEVER` unless the class is EDF.
    pub(in crate::sched) due: Time,
}

impl Urgency {
    /// That of a task of `priority` that has no deadline.
    #[inline]
    pub(in crate::sched) fn of(priority: Priority) -> Self {
        Self { class: QueueClass::fifo_of(priority), due: Time::NEVER }
    }

    #[inline]
    pub(crate) fn priority(self) -> Priority {
        self.class.priority()
    }

    #[inline]
    pub(crate) fn due(self) -> Time {
        self.due
    }
}

/// That of anything that is not a task.
impl Default for Urgency {
    #[inline]
    fn default() -> Self {
        Self { class: QueueClass::NORMAL, due: Time::NEVER }
    }
}

impl Ord for Urgency {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.class.cmp(&other.class).then(other.due.cmp(&self.due))
    }
}

impl PartialOrd for Urgency {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A bitmap of classes, so that finding the most urgent is one instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::sched) struct ClassSet(u32);

impl ClassSet {
    #[inline]
    pub(super) fn with(self, class: QueueClass) -> Self {
        Self(self.0 | 1 << class.index())
    }

    #[inline]
    pub(super) fn without(self, class: QueueClass) -> Self {
        Self(self.0 & !(1 << class.index()))
    }

    #[inline]
    pub(in crate::sched) fn is_only_normal(self) -> bool {
        self.0 == 1 << QueueClass::NORMAL.0
    }

    #[inline]
    pub(in crate::sched) fn has_several(self) -> bool {
        self.0 & self.0.wrapping_sub(1) != 0
    }

    /// The most urgent class.
    #[inline]
    pub(in crate::sched) fn top(self) -> Option<QueueClass> {
        self.0.checked_ilog2().map(|bit| QueueClass(bit as u8))
    }

    /// Whether a task of one of these classes could be more urgent than a task of `class`: it has a
    /// greater priority, or the same and a deadline.
    #[inline]
    pub(in crate::sched) fn may_outrank(self, class: QueueClass) -> bool {
        self.0 >> QueueClass::new(class.priority(), Order::Edf).index() != 0
    }

    /// The classes, most urgent first.
    pub(super) fn iter(mut self) -> impl Iterator<Item = QueueClass> {
        iter::from_fn(move || {
            let top = self.top()?;
            self = self.without(top);
            Some(top)
        })
    }
}
