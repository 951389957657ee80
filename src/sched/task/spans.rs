//! Keeps `tracing` spans with their task: one that a poll leaves entered is exited, and entered
//! again for the task's next poll.

use std::task::Poll;

use tracing::Span;
use tracing::level_filters::LevelFilter;

use super::Task;
use crate::sched::Scheduler;
// A subscriber's panic would leave the task neither queued nor blocked.
use crate::util::unwind::contain;

/// Calls `poll` inside the spans that `task` was in when it last gave up the thread.
#[inline(always)]
pub(super) fn within(
    sched: &Scheduler,
    task: Task<'_>,
    poll: impl FnOnce() -> Poll<()>,
) -> Poll<()> {
    if has_subscriber() || sched.has_saved_spans.get() {
        return within_saved(task, poll);
    }
    let polled = poll();
    // The poll itself may have installed the subscriber.
    if polled.is_pending() && has_subscriber() {
        contain(|| exit(task, &Span::none()));
    }
    polled
}

#[inline]
fn has_subscriber() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

#[cold]
#[inline(never)]
fn within_saved(task: Task<'_>, poll: impl FnOnce() -> Poll<()>) -> Poll<()> {
    let around = contain(|| enter(task)).unwrap_or_else(Span::none);
    let polled = poll();
    contain(move || if polled.is_pending() { exit(task, &around) } else { drop(around) });
    polled
}

/// Returns the span that the runtime itself is driven in.
#[inline(never)]
fn enter(task: Task<'_>) -> Span {
    let around = Span::current();
    while let Some(span) = task.trailer().and_then(|trailer| trailer.spans.borrow_mut().pop()) {
        span.with_subscriber(|(id, subscriber)| subscriber.enter(id));
    }
    around
}

#[inline(never)]
fn exit(task: Task<'_>, around: &Span) {
    let is_own = |span: &Span| span.id().is_some_and(|id| Some(id) != around.id());
    while let Some(span) = Some(Span::current()).filter(is_own) {
        span.with_subscriber(|(id, subscriber)| subscriber.exit(id));
        task.scheduler().has_saved_spans.set(true);
        task.trailer_or_init().spans.borrow_mut().push(span);
    }
}
