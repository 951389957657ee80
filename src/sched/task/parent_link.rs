//! What ties a task's end to others: its group, and the parent that must outlast it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Waker;

use super::header::{State, Task, Trailer};
use super::{Scheduler, TaskRef, wake_waiter};

/// Hears which members of a group have ended, in order.
#[derive(Default)]
pub(crate) struct FinishedMembers {
    /// The group keeps room here for every member.
    pub(crate) members: RefCell<VecDeque<usize>>,
    pub(crate) waker: Cell<Option<Waker>>,
}

#[derive(Default)]
pub(super) struct ParentLink {
    group: Cell<Option<(Rc<FinishedMembers>, usize)>>,
    /// The task that cannot end before this one.
    outlasted_by: Cell<Option<Task>>,
    /// How many tasks this one must outlast.
    outlasts: Cell<usize>,
}

impl TaskRef {
    /// Has `endings` hear of `member` when the task ends, which may be now.
    pub(crate) fn report_end_to(&self, endings: &Rc<FinishedMembers>, member: usize) {
        match self.local() {
            Ok(task) => {
                task.home.slots.extras_of(task).family.group.set(Some((Rc::clone(endings), member)))
            }
            Err(_) => endings.members.borrow_mut().push_back(member),
        }
    }

    /// Keeps the running task from ending before this one has.
    pub(crate) fn outlast(&self) {
        let Ok(child) = self.local() else { return };
        let sched = child.home;
        sched
            .current()
            .filter(|&parent| Some(parent) != sched.root.get() && parent != child)
            .inspect(|&parent| child.hold_up(parent));
    }
}

impl Task {
    /// Whether the task's end is held up by others.
    pub(crate) fn outlasts_any(self) -> bool {
        self.extras.get().is_some_and(|extras| extras.family.outlasts.get() > 0)
    }

    /// Has `elder` outlast this task, unless it has ended, as a fiber that was given up has.
    pub(crate) fn hold_up(self, elder: Self) {
        let family = |task: Self| &task.home.slots.extras_of(task).family;
        if !TaskRef::new(elder).is_alive() || family(self).outlasted_by.get().is_some() {
            return;
        }
        // Two tasks that drop each other's groups must not wait for each other.
        let mut elders =
            std::iter::successors(Some(elder), |&task| family(task).outlasted_by.get());
        if !self.outlasts_any() || elders.all(|task| task != self) {
            family(self).outlasted_by.set(Some(elder));
            family(elder).outlasts.set(family(elder).outlasts.get() + 1);
        }
    }
}

impl Scheduler {
    /// Ends a task that has extras, unless it must outlast others; and then each parent that was
    /// only waiting for it.
    #[inline(never)]
    pub(super) fn end_with_extras(&self, mut task: Task) {
        while let Some(Trailer { family, claims, loans, token, token_entry, .. }) =
            task.extras.get()
        {
            if family.outlasts.get() > 0 {
                return task.state.set(State::Outlasting);
            }
            claims.disown();
            // Now, as a lock that it still holds can pass on, and join another task's loans.
            loans.clear();
            if let Some(_token) = token.take() {
                token_entry.leave();
            }
            let (group, parent) = (family.group.take(), family.outlasted_by.take());
            if self.is_observed() {
                self.observe_end(task);
            }
            self.end(task);
            if let Some((endings, member)) = group {
                endings.members.borrow_mut().push_back(member);
                endings.waker.take().into_iter().for_each(wake_waiter);
            }

            let Some(parent) = parent else { return };
            let outlasts = &self.slots.extras_of(parent).family.outlasts;
            outlasts.set(outlasts.get() - 1);
            if parent.state.get() != State::Outlasting {
                // It may be at the end of a scope.
                return self.wake(parent);
            }
            task = parent;
        }
    }
}
