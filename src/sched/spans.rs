//! Keeps `tracing` spans with their task: one that a poll leaves entered is exited, and entered
//! again for the task's next poll.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;

use tracing::Span;
use tracing::level_filters::LevelFilter;

use super::Task;

/// Calls `poll` inside the spans that `task` was in when it last gave up the thread.
#[inline(always)]
pub(super) fn within<T>(task: Task, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
    let is_listened_to = LevelFilter::current() != LevelFilter::OFF;
    let around = (is_listened_to || has_any(task)).then(|| contain(|| enter(task))).flatten();
    let polled = poll();
    // The poll itself may have installed the subscriber.
    if polled.is_pending() && LevelFilter::current() != LevelFilter::OFF {
        contain(|| exit(task, &around.unwrap_or_else(Span::none)));
    } else if around.is_some() {
        contain(|| drop(around));
    }
    polled
}

/// A subscriber's panic, which the process's panic hook has shown, ends here. Taken for the task's,
/// it would give up a suspended fiber while tasks of its scope still borrow.
#[inline(never)]
fn contain<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).map_err(mem::forget).ok()
}

#[inline]
fn has_any(task: Task) -> bool {
    task.extras.get().is_some_and(|extras| !extras.spans.borrow().is_empty())
}

/// Returns the span that the runtime itself is driven in.
#[inline(never)]
fn enter(task: Task) -> Span {
    let around = Span::current();
    while let Some(span) = task.extras.get().and_then(|extras| extras.spans.borrow_mut().pop()) {
        span.with_subscriber(|(id, subscriber)| subscriber.enter(id));
    }
    around
}

#[inline(never)]
fn exit(task: Task, around: &Span) {
    let is_own = |span: &Span| span.id().is_some_and(|id| Some(id) != around.id());
    while let Some(span) = Some(Span::current()).filter(is_own) {
        span.with_subscriber(|(id, subscriber)| subscriber.exit(id));
        task.home.slots.extras_of(task).spans.borrow_mut().push(span);
    }
}
