//! What diagnostics can see of tasks.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;

use super::state::{State, identity};
use super::{OwnedScheduler, Site, Task, TaskRef};
use crate::sched::observer::TaskDetails;
use crate::sched::wait::{self, MUTEX};
use crate::sched::wait_reason::{WaitKind, WaitReason};

pub(crate) static CHILDREN: WaitKind = WaitKind::new("its children");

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

/// What a task that has not ended is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// It is being polled.
    Running,
    /// It waits only for its turn.
    Ready,
    /// It waits to be woken.
    Blocked,
}

/// How far a walk through a scheduler's tasks has come.
#[derive(Clone, Copy, Default)]
pub(crate) struct TaskCursor {
    chunk: usize,
    offset: usize,
}

impl<'a> Task<'a> {
    /// Counts the runtime's tasks from 1.
    pub(crate) fn number(self) -> u64 {
        self.header().identity.load(Relaxed) / identity::SERIAL - self.scheduler().serial_base
    }

    pub(crate) fn public_state(self) -> TaskState {
        match self.state() {
            State::Running | State::Notified => TaskState::Running,
            State::Ready | State::ReadyAtFront | State::ReadyOverdue => TaskState::Ready,
            State::Blocked | State::AwaitingChildren | State::Ended => TaskState::Blocked,
        }
    }

    /// Whether it was woken during its own poll.
    pub(crate) fn is_notified(self) -> bool {
        self.state() == State::Notified
    }

    /// The details of a task whose scheduler is observed.
    pub(crate) fn details(self) -> &'a TaskDetails {
        self.trailer_or_init().get_ref().details()
    }

    pub(crate) fn site(self) -> Option<Site> {
        self.scheduler().is_observed().then(|| self.details().site.get()).flatten()
    }

    /// Takes the name of a task that is ending.
    pub(crate) fn take_name(self) -> Option<Cow<'static, str>> {
        self.trailer()?.name.take()
    }

    /// Visits what the task's last poll waited for, and each wait queue that it is in. Some may
    /// come twice.
    pub(crate) fn for_each_wait(self, mut visit: impl FnMut(WaitReason)) {
        if self.state() == State::AwaitingChildren {
            return visit(CHILDREN.reason());
        }
        if self.scheduler().is_observed() && self.public_state() == TaskState::Blocked {
            // A mutex may have changed hands since that poll, so only its queue can name the
            // holder.
            for &reason in self.details().waits.borrow().iter().filter(|it| it.kind != &MUTEX) {
                visit(reason);
            }
        }
        wait::for_each_queue(self, visit);
    }
}

impl OwnedScheduler {
    /// Shows `task` to `read`, which must not be user code, unless it has ended.
    pub(crate) fn inspect(&self, task: TaskRef, read: impl FnOnce(Task<'_>)) {
        self.take_remote_wakes();
        self.lone_waiter_mutex.leave_fast_path();
        let _has_ended = task.with(read);
    }

    /// The tasks, if any, that have the next `count` headers. `None` after the last.
    pub(crate) fn next_tasks(
        &self,
        cursor: &mut TaskCursor,
        count: usize,
    ) -> Option<impl Iterator<Item = Task<'_>> + use<'_>> {
        let rest = self.header_chunk(cursor.chunk, cursor.offset)?;
        *cursor = if rest.len() > count {
            TaskCursor { offset: cursor.offset + count, ..*cursor }
        } else {
            TaskCursor { chunk: cursor.chunk + 1, offset: 0 }
        };
        Some(rest.take(count).filter(|task| task.state() != State::Ended))
    }

    pub(crate) fn counts(&self) -> TaskCounts {
        self.take_remote_wakes();
        let root = self.root.get();
        let root_is_ready = root.is_some_and(|root| root.public_state() == TaskState::Ready);
        let running = self.current().filter(|&task| Some(task) != root);

        let live = self.live_count() - usize::from(root.is_some());
        let ready = self.run_queue.len() - usize::from(root_is_ready);
        TaskCounts { live, ready, blocked: live - ready - usize::from(running.is_some()) }
    }
}
