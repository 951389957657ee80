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
pub(super) fn within(task: Task, poll: impl FnOnce() -> Poll<()>) -> Poll<()> {
    if is_listened_to() || task.home.has_kept_spans.get() {
        return within_kept(task, poll);
    }
    let polled = poll();
    // The poll itself may have installed the subscriber.
    if polled.is_pending() && is_listened_to() {
        contain(|| exit(task, &Span::none()));
    }
    polled
}

#[inline(always)]
fn is_listened_to() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

#[cold]
#[inline(never)]
fn within_kept(task: Task, poll: impl FnOnce() -> Poll<()>) -> Poll<()> {
    let around = contain(|| enter(task)).unwrap_or_else(Span::none);
    let polled = poll();
    contain(move || if polled.is_pending() { exit(task, &around) } else { drop(around) });
    polled
}

/// A subscriber's panic, which the process's panic hook has shown, ends here. It would leave the
/// task neither queued nor blocked.
#[cold]
fn contain<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).map_err(mem::forget).ok()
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
        task.home.has_kept_spans.set(true);
        task.home.slots.extras_of(task).spans.borrow_mut().push(span);
    }
}
