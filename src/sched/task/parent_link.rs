//! Structured concurrency: a task tells its group when it ends, and a task that has dropped a group
//! does not end before that group's tasks have.

use std::cell::{Cell, RefCell};
use std::iter;
use std::rc::Rc;

use super::{State, Task, TaskRef, TaskState};
use crate::sched::GroupState;

#[derive(Default)]
pub(super) struct ParentLink {
    group: RefCell<Option<(Rc<GroupState>, usize)>>,
    /// The task that cannot end before this one.
    parent: Cell<Option<TaskRef>>,
    /// How many tasks have this one as their `parent`.
    children: Cell<usize>,
}

impl TaskRef {
    /// Keeps the running task from ending before this one has. The root cannot wait, and is exempt.
    pub(crate) fn make_child_of_current(&self) {
        let _has_ended = self.with(|child| {
            let sched = child.scheduler();
            if let Some(parent) = sched.current()
                && Some(parent) != sched.root.get()
                && parent != child
            {
                child.set_parent(TaskRef::new(parent));
                child.inherit_if_cancelled(parent);
            }
        });
    }
}

impl<'a> Task<'a> {
    fn parent_link(self) -> &'a ParentLink {
        &self.trailer_or_init().get_ref().parent_link
    }

    /// Makes the task the member at `index` of `group`, which hears when it is cancelled or ends.
    pub(in crate::sched) fn join_group(self, group: Rc<GroupState>, index: usize) {
        self.parent_link().group.replace(Some((group, index)));
    }

    fn group(self) -> Option<(Rc<GroupState>, usize)> {
        self.trailer()?.parent_link.group.borrow().clone()
    }

    /// Lets a task that has just been cancelled inherit from those that wait for its end. This may
    /// run wakers.
    pub(super) fn on_cancelled(self) {
        if self.state() == State::Ended {
            return;
        }
        let same_task = TaskRef::new(self);
        let waiters = self.joining_task().into_iter().chain(self.parent());
        // A joiner that is not blocked is either about to poll the handle, or has given it up.
        let is_waiting = |task: &Self| task.public_state() == TaskState::Blocked;
        if let Some(waiter) = waiters.filter(is_waiting).max_by_key(|task| task.urgency()) {
            self.inherit_if_cancelled(waiter);
        }
        if same_task.is_alive()
            && let Some((group, index)) = self.group()
        {
            group.on_cancelled(index, self);
        }
    }

    /// Cancels the task now, if its token or group has been cancelled and has yet to get to it.
    #[cold]
    pub(crate) fn notice_deferred_cancel(self) {
        let by_token = self.trailer().is_some_and(|trailer| trailer.has_cancelled_token());
        if by_token || self.group().is_some_and(|(group, index)| group.has_cancelled(index)) {
            self.mark_cancelled();
        }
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
        if let Some((group, index)) = group {
            group.on_end(index);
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
