//! Priority inheritance, and the spread of a change in urgency through the queues a task waits in.

use std::cell::Cell;
use std::cmp::Ordering;

use super::header::Task;
use super::lane::{Order, QueueClass};
use super::units::Unserved;
use super::{RawSemaphore, TaskRef, Time};

/// A task's rank among waiters. The greater goes first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Urgency {
    pub(super) lane: QueueClass,
    /// `NEVER` unless the lane is one of deadlines.
    pub(super) due: Time,
}

impl Urgency {
    /// Whatever is not a task counts as normal.
    #[inline]
    pub(super) fn of(task: Option<Task>) -> Self {
        let lane = task.map_or(QueueClass::NORMAL, |task| task.lane.get());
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

/// Who has a lock, and what it lends.
#[derive(Default)]
pub(super) struct Lock {
    pub(super) holder: Cell<Option<TaskRef>>,
    /// The holder knows that it has the lock.
    pub(super) has_guard: Cell<bool>,
    /// The task in whose [`Donations`](super::loans::Donations) the lock is, and the urgency of its first waiter.
    pub(super) loan: Cell<Option<(TaskRef, Urgency)>>,
}

impl RawSemaphore {
    /// TaskDetails that this lock's holder has learnt of its grant.
    #[inline]
    pub(crate) fn note_guard(&self) {
        self.as_lock().has_guard.set(true);
    }

    /// Whether `task` can wait for this lock without a seat or a loan, as it has nothing to donate.
    /// That stops being so when any rank changes, so a scheduler allows it for one lock at a time,
    /// and [formalises](Self::formalise) that one first.
    #[inline(always)]
    pub(super) fn may_wait_alone(&self, task: Task) -> bool {
        let holder = self.as_lock().holder.get().and_then(|holder| holder.beside(task));
        let lends_nothing = holder.is_some_and(|holder| {
            task.lane.get() <= QueueClass::new(holder.base_priority.get(), Order::Fifo)
        });
        if lends_nothing {
            let informal = &task.home.fast_path_lock;
            if let Some(last) = informal.take()
                && !last.is(self)
            {
                last.formalise();
            }
            informal.set(Some(self.clone()));
        }
        lends_nothing
    }

    /// Has this lock donate `urgency` to its holder, in place of what it lent before.
    #[inline]
    pub(super) fn donate(&self, urgency: Option<Urgency>) {
        let lock = self.as_lock();
        let new = lock.holder.get().zip(urgency);
        let old = lock.loan.replace(new);
        if old == new {
            return;
        }
        // A task that has ended owes nothing, and is lent nothing.
        let debtor = |loan: Option<(TaskRef, Urgency)>| Some((loan?.0.local().ok()?, loan?.1));
        let loans = |task: Task| &task.home.slots.extras_of(task).loans;
        let (old, new) = (debtor(old), debtor(new));
        old.inspect(|&(task, _)| loans(task).remove(self));
        new.inspect(|&(task, _)| loans(task).add(self));

        // A loan that is no more urgent than the task's own priority changes nothing.
        let matters = |&(task, urgency): &(Task, Urgency)| {
            urgency.lane > QueueClass::new(task.base_priority.get(), Order::Fifo)
        };
        let changed =
            [old, new].map(|loan| loan.filter(matters).map(|(task, _)| TaskRef::new(task)));
        for task in changed.iter().flatten().filter_map(|debtor| debtor.local().ok()) {
            task.home.update_priority(task);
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
