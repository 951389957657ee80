//! The fields that only some tasks need, kept out of the header so that the others stay small.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::pin::Pin;

use super::Task;
use super::locals::Locals;
use super::parent_link::ParentLink;
use crate::sched::cancel::{CancelToken, Member};
use crate::sched::observer::TaskDetails;
use crate::sched::queue::Deadline;
use crate::sched::wait::{Donations, ReorderLink, TaskWaiters};
use crate::util::WaitListEntry;

pin_project_lite::pin_project! {
    #[derive(Default)]
    pub(in crate::sched) struct Trailer {
        pub(super) name: RefCell<Option<Cow<'static, str>>>,
        pub(super) deadline: Cell<Deadline>,
        // The task's key in the EDF heap, while it is there.
        pub(in crate::sched) heap_key: Cell<usize>,
        // Its places in the queues of semaphores, mutexes and channels.
        pub(in crate::sched) waiters: TaskWaiters,
        // The mutexes that it holds while others wait for them.
        pub(in crate::sched) donations: Donations,
        pub(in crate::sched) reorder_link: ReorderLink,
        pub(super) parent_link: ParentLink,
        pub(super) locals: Locals,
        pub(super) token: Cell<Option<CancelToken>>,
        #[pin]
        token_entry: WaitListEntry<Member>,
        pub(super) spans: Spans,
        details: OnceCell<Box<TaskDetails>>,
    }
}

/// The `tracing` spans to enter again at the next poll, innermost first.
#[cfg(feature = "tracing")]
type Spans = RefCell<Vec<tracing::Span>>;
#[cfg(not(feature = "tracing"))]
type Spans = ();

impl Trailer {
    pub(in crate::sched) fn details(&self) -> &TaskDetails {
        self.details.get_or_init(Box::default)
    }

    /// Binds `task`, whose trailer this is, to `token`.
    pub(super) fn cancel_on(self: Pin<&Self>, task: Task<'_>, token: CancelToken) {
        token.bind(task, self.project_ref().token_entry);
        self.token.set(Some(token));
    }

    pub(super) fn has_cancelled_token(&self) -> bool {
        let token = self.token.take();
        let is_cancelled = token.as_ref().is_some_and(CancelToken::is_cancelled);
        self.token.set(token);
        is_cancelled
    }

    pub(super) fn leave_token(&self) {
        if let Some(_token) = self.token.take() {
            self.token_entry.remove();
        }
    }

    /// Clears what lasts until a task is freed. False if the trailer cannot serve another task.
    #[inline(never)]
    pub(super) fn reset(&self) -> bool {
        self.name.take();
        self.deadline.take();
        self.locals.is_reusable()
    }
}
