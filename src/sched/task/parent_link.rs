//! Structured concurrency: a task tells its group when it ends, and a task that has dropped a group
//! does not end before that group's tasks have.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::iter;
use std::rc::Rc;
use std::task::Waker;

use super::{State, Task, TaskRef};
use crate::util::wake;

/// The members of one group that have ended, in that order.
#[derive(Default)]
pub(crate) struct FinishedMembers {
    /// The group reserves room here for every member.
    pub(crate) members: RefCell<VecDeque<usize>>,
    pub(crate) waker: Cell<Option<Waker>>,
}

#[derive(Default)]
pub(super) struct ParentLink {
    group: Cell<Option<(Rc<FinishedMembers>, usize)>>,
    /// The task that cannot end before this one.
    parent: Cell<Option<TaskRef>>,
    /// How many tasks have this one as their `parent`.
    children: Cell<usize>,
}

impl TaskRef {
    /// Adds `member` to `finished` when the task ends, which may be now.
    pub(crate) fn report_end_to(&self, finished: &Rc<FinishedMembers>, member: usize) {
        let linked =
            self.with(|task| task.parent_link().group.set(Some((finished.clone(), member))));
        if linked.is_err() {
            finished.members.borrow_mut().push_back(member);
        }
    }

    /// Keeps the running task from ending before this one has. The root cannot wait, and is exempt.
    pub(crate) fn make_child_of_current(&self) {
        let _has_ended = self.with(|child| {
            let sched = child.scheduler();
            if let Some(parent) = sched.current()
                && Some(parent) != sched.root.get()
                && parent != child
            {
                child.set_parent(TaskRef::new(parent));
            }
        });
    }
}

impl<'a> Task<'a> {
    fn parent_link(self) -> &'a ParentLink {
        &self.trailer_or_init().get_ref().parent_link
    }

    fn parent(self) -> Option<Self> {
        self.trailer()?.parent_link.parent.get()?.beside(self)
    }

    /// Whether other tasks must end before this one can.
    pub(crate) fn has_children(self) -> bool {
        self.trailer().is_some_and(|trailer| trailer.parent_link.children.get() > 0)
    }

    /// Keeps `parent` from ending before this task, unless it has ended, as an abandoned fiber has.
    pub(crate) fn set_parent(self, parent_ref: TaskRef) {
        let Some(parent) = parent_ref.beside(self).filter(|_| self.parent().is_none()) else {
            return;
        };
        // Two tasks that drop each other's groups must not wait for each other.
        let mut ancestors = iter::successors(Some(parent), |task| task.parent());
        if !self.has_children() || ancestors.all(|ancestor| ancestor != self) {
            self.parent_link().parent.set(Some(parent_ref));
            parent.parent_link().children.update(|children| children + 1);
        }
    }
}

/// Ends a task that has a trailer, unless it has children. Then ends each ancestor that was only
/// waiting for it, in a loop, as the chain may be longer than any stack.
#[inline(never)]
pub(super) fn end_with_trailer(mut task: Task<'_>) {
    let sched = task.scheduler();
    while let Some(trailer) = task.trailer() {
        if task.has_children() {
            return task.set_state(State::AwaitingChildren);
        }
        trailer.waiters.detach_all();
        // Now, as a mutex that it still holds can pass on, and then donates to another task.
        trailer.donations.clear();
        trailer.leave_token();
        let (group, parent) = (trailer.parent_link.group.take(), task.parent());
        trailer.parent_link.parent.set(None);
        if sched.is_observed() {
            sched.observer.on_end(task);
        }
        sched.end(task);
        if let Some((finished, member)) = group {
            finished.members.borrow_mut().push_back(member);
            if let Some(waker) = finished.waker.take() {
                wake(waker);
            }
        }

        let Some(parent) = parent else { return };
        parent.parent_link().children.update(|children| children - 1);
        if parent.state() != State::AwaitingChildren {
            // It may be a fiber that waits at the end of a scope.
            return sched.wake(parent);
        }
        task = parent;
    }
}
