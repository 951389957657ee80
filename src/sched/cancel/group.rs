//! The part of a task group that its members share, and that does not depend on their output type.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Waker;

use crate::sched::deferred::{Crowd, PORTION};
use crate::sched::{QueueClass, Task, TaskRef};
use crate::util::wake;

struct Member {
    task: TaskRef,
    /// The value of [`GroupState::cancels`] when it joined.
    cancels_before: u64,
    /// `Some` while it is in the list that begins at [`GroupState::first_cancelled`].
    next_cancelled: Option<Option<usize>>,
}

#[derive(Default)]
pub(crate) struct GroupState {
    /// The members that have ended, in that order.
    pub(crate) finished: RefCell<VecDeque<usize>>,
    /// By index. One that has left the group stays until its index is used again.
    members: RefCell<Vec<Member>>,
    /// The greatest class with which a member has joined.
    top_class: Cell<Option<QueueClass>>,
    waker: Cell<Option<Waker>>,
    /// The task that has last begun to wait for a member's end, from which cancelled ones inherit.
    waiter: Cell<Option<TaskRef>>,
    /// How often the whole group has been cancelled.
    cancels: Cell<u64>,
    /// The index of the member that the last cancel is to visit next, until it has visited all.
    next_to_cancel: Cell<Option<usize>>,
    /// The members that were cancelled while no task waited.
    first_cancelled: Cell<Option<usize>>,
}

impl GroupState {
    /// Makes sure that this many members need no more memory.
    pub(crate) fn reserve(&self, len: usize) {
        let (mut members, mut finished) = (self.members.borrow_mut(), self.finished.borrow_mut());
        let (more_members, more_finished) =
            (len.saturating_sub(members.len()), len - finished.len());
        members.reserve(more_members);
        finished.reserve(more_finished);
    }

    /// Makes `task` the member at `index`, which is at most one past the greatest so far.
    pub(crate) fn add(self: &Rc<Self>, index: usize, task: TaskRef) {
        let (mut members, cancels_before) = (self.members.borrow_mut(), self.cancels.get());
        match members.get_mut(index) {
            Some(member) => (member.task, member.cancels_before) = (task, cancels_before),
            None => members.push(Member { task, cancels_before, next_cancelled: None }),
        }
        let joined = task.with(|task| {
            self.top_class.update(|top| top.max(Some(task.class())));
            task.join_group(Rc::clone(self), index);
        });
        if joined.is_err() {
            self.finished.borrow_mut().push_back(index);
        }
    }

    /// Has `waker` woken when the next member ends. This may run wakers.
    pub(crate) fn wait(self: &Rc<Self>, waiter: Option<Task<'_>>, waker: Waker) {
        self.waker.set(Some(waker));
        self.waiter.set(waiter.map(TaskRef::new));
        if self.first_cancelled.get().is_some() {
            self.serve();
        }
    }

    pub(crate) fn stop_waiting(&self) {
        self.waiter.set(None);
        self.waker.take();
    }

    pub(crate) fn cancel(self: &Rc<Self>) {
        self.cancels.update(|cancels| cancels + 1);
        self.next_to_cancel.set(Some(0).filter(|_| !self.members.borrow().is_empty()));
        self.serve();
    }

    fn serve(self: &Rc<Self>) {
        if self.advance() {
            Crowd::Group(Rc::clone(self)).finish_or_defer(true);
        }
    }

    /// Whether the whole group has been cancelled since this member joined.
    pub(in crate::sched) fn has_cancelled(&self, index: usize) -> bool {
        self.members.borrow()[index].cancels_before < self.cancels.get()
    }

    pub(in crate::sched) fn on_end(&self, index: usize) {
        self.finished.borrow_mut().push_back(index);
        self.waiter.set(None);
        if let Some(waker) = self.waker.take() {
            wake(waker);
        }
    }

    pub(in crate::sched) fn on_cancelled(&self, index: usize, task: Task<'_>) {
        if let Some(waiter) = self.waiter.get().and_then(|waiter| waiter.beside(task)) {
            return task.inherit_if_cancelled(waiter);
        }
        let link = &mut self.members.borrow_mut()[index].next_cancelled;
        link.get_or_insert_with(|| self.first_cancelled.replace(Some(index)));
    }

    /// The next member that is to inherit from the waiter.
    fn next_heir(&self) -> Option<(usize, TaskRef)> {
        self.first_cancelled.get().zip(self.waiter.get())
    }

    pub(in crate::sched) fn deferred_class(&self) -> Option<QueueClass> {
        let waiter = self.waiter.get().and_then(|waiter| waiter.with(|task| task.class()).ok());
        let is_unfinished = self.next_to_cancel.get().is_some() || self.next_heir().is_some();
        self.top_class.get().max(waiter).filter(|_| is_unfinished)
    }

    /// Cancels or lifts a portion of the members, and says whether any are left.
    pub(in crate::sched) fn advance(&self) -> bool {
        for _ in 0..PORTION {
            if let Some((index, waiter)) = self.next_heir() {
                let mut members = self.members.borrow_mut();
                self.first_cancelled.set(members[index].next_cancelled.take().flatten());
                let task = members[index].task;
                drop(members);
                task.inherit_if_cancelled(waiter);
            } else if let Some(index) = self.next_to_cancel.get() {
                self.next_to_cancel
                    .set(Some(index + 1).filter(|&it| it < self.members.borrow().len()));
                if self.has_cancelled(index) {
                    let task = self.members.borrow()[index].task;
                    let _has_ended = task.cancel();
                }
            } else {
                return false;
            }
        }
        true
    }
}
