//! ClassSet: the ready queues of one priority level, numbered so that the greatest runs first.

use super::Priority;

/// How a lane orders its tasks, from the least urgent kind to the most.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Fifo = 0,
    /// Tasks spawned at the front of their level, until their first poll.
    NewestFirst = 1,
    EarliestDeadline = 2,
}

/// A priority level times four, plus an [`Order`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueClass(u8);

impl QueueClass {
    pub(super) const COUNT: usize = 32;
    /// Where whatever is not a task belongs.
    pub(super) const NORMAL: Self = Self::new(Priority::NORMAL, Order::Fifo);
    /// No task is in this one.
    pub(super) const NONE: Self = Self(u8::MAX);

    #[inline]
    pub(super) const fn new(priority: Priority, order: Order) -> Self {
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

    /// Calls `work`, which is compiled a second time for the lane that most tasks are in.
    #[inline(always)]
    pub(super) fn specialised(self, work: impl Fn(Self)) {
        if self == Self::NORMAL { work(Self::NORMAL) } else { work(self) }
    }

    #[inline]
    pub(crate) fn band(self) -> TimerClass {
        TimerClass(self.0 >> 1)
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        usize::from(self.0) % Self::COUNT
    }
}

/// ClassSet whose tasks are alike in how urgent their wake-ups are: those of one priority that have a
/// deadline, or those that have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimerClass(pub(super) u8);

impl TimerClass {
    pub(super) const COUNT: usize = QueueClass::COUNT / 2;
}

/// A set of lanes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ClassSet(u32);

impl ClassSet {
    pub(super) const NORMAL: Self = Self(1 << QueueClass::NORMAL.0);

    #[inline]
    pub(super) fn with(self, lane: QueueClass) -> Self {
        Self(self.0 | 1 << lane.index())
    }

    #[inline]
    pub(super) fn without(self, lane: QueueClass) -> Self {
        Self(self.0 & !(1 << lane.index()))
    }

    /// The most urgent lane.
    #[inline]
    pub(super) fn top(self) -> Option<QueueClass> {
        self.0.checked_ilog2().map(|bit| QueueClass(bit as u8))
    }

    /// Whether a task of one of these lanes could be more urgent than a task of `lane`: it has a
    /// greater priority, or the same and a deadline.
    #[inline]
    pub(super) fn may_outrank(self, lane: QueueClass) -> bool {
        self.0 >> QueueClass::new(lane.priority(), Order::EarliestDeadline).index() != 0
    }

    /// The lanes, most urgent first.
    pub(super) fn iter(mut self) -> impl Iterator<Item = QueueClass> {
        std::iter::from_fn(move || self.top().inspect(|&lane| self = self.without(lane)))
    }
}
