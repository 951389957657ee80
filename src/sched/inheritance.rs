//! Priority inheritance, and the spread of a change in urgency through the queues a task waits in.

use std::cell::Cell;
use std::cmp::Ordering;

use super::header::Task;
use super::lane::{Lane, Order};
use super::units::Unserved;
use super::{Priority, TaskRef, Time};

/// A task's rank among waiters. The greater goes first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Urgency {
    pub(super) lane: Lane,
    /// `NEVER` unless the lane is one of deadlines.
    pub(super) due: Time,
}

impl Urgency {
    /// Whatever is not a task counts as normal.
    #[inline]
    pub(super) fn of(task: Option<Task>) -> Self {
        let lane = task.map_or(Lane::NORMAL, |task| task.lane.get());
        Self {
            lane,
            due: task.filter(|_| lane.is(Order::EarliestDeadline)).map_or(Time::NEVER, Task::due),
        }
    }
}

impl Ord for Urgency {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.lane.cmp(&other.lane).then(other.due.cmp(&self.due))
    }
}

impl PartialOrd for Urgency {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The urgency that a task has been lent: one loan for each contended lock that it holds.
#[derive(Default)]
pub(super) struct Loans {
    by_priority: [Cell<u32>; Priority::LEVELS],
    with_deadline: Cell<u32>,
    /// The earliest deadline lent since there were none. With several loans it can stay too early
    /// until the last is repaid, which errs towards releasing them.
    due: Cell<Option<Time>>,
}

impl Loans {
    pub(super) fn priority(&self) -> Priority {
        let level = self.by_priority.iter().rposition(|loans| loans.get() > 0);
        Priority::from_bits(level.unwrap_or(0) as u8)
    }

    pub(super) fn due(&self) -> Option<Time> {
        self.due.get()
    }

    pub(super) fn clear(&self) {
        self.by_priority.iter().chain([&self.with_deadline]).for_each(|loans| loans.set(0));
        self.due.set(None);
    }

    #[inline]
    fn count(&self, loan: Urgency, change: i32) {
        let adjust = |loans: &Cell<u32>| loans.set(loans.get().wrapping_add_signed(change));
        adjust(&self.by_priority[usize::from(loan.lane.priority().level())]);
        if loan.lane.is(Order::EarliestDeadline) {
            adjust(&self.with_deadline);
            let due = self.due().map_or(loan.due, |due| due.min(loan.due));
            self.due.set((self.with_deadline.get() > 0).then_some(due));
        }
    }
}

impl TaskRef {
    /// Repays one loan and makes another. A task that has ended owes and is lent nothing.
    #[inline]
    pub(super) fn move_loan(old: Option<(Self, Urgency)>, new: Option<(Self, Urgency)>) {
        let book = |loan: Option<(Self, Urgency)>, change| {
            let (debtor, urgency) = loan?;
            let task = debtor.local().ok()?;
            task.home.slots.extras_of(task).loans.count(urgency, change);
            // A loan that is no more urgent than the task's own priority changes nothing.
            (urgency.lane > Lane::new(task.base_priority.get(), Order::Fifo)).then_some(debtor)
        };
        for debtor in [book(old, -1), book(new, 1)].into_iter().flatten() {
            if let Ok(task) = debtor.local() {
                task.home.rerank(task);
            }
        }
    }
}

thread_local! {
    /// Tasks whose claims have yet to move. A lock can be shared by all the thread's runtimes.
    static TO_REORDER: Cell<Option<Task>> = const { Cell::new(None) };
    static IS_REORDERING: Cell<bool> = const { Cell::new(false) };
}

impl Task {
    /// Moves the claims of a task whose urgency has changed. That changes loans, and so the urgency
    /// of other tasks: they join a list, as the chain may be longer than any stack.
    pub(super) fn reorder_claims(self) {
        let link = |task: Self| &task.home.slots.extras_of(task).next_reordered;
        if link(self).get().is_none() {
            link(self).set(Some(TO_REORDER.replace(Some(self))));
        }
        if IS_REORDERING.replace(true) {
            return;
        }
        let mut unserved = Unserved::default();
        while let Some(task) = TO_REORDER.get() {
            TO_REORDER.set(link(task).take().flatten());
            task.claims().for_each(|waiter| unserved.reorder(waiter, Urgency::of(Some(task))));
        }
        IS_REORDERING.set(false);
        unserved.serve();
    }
}
