//! What a task runs, and what happens around its polls: cancellation, panics and its outcome.

use std::any::Any;
use std::pin::Pin;
use std::task::Poll;
use std::thread;

use super::{Form, JoinError, Task};
use crate::sched::Phase;
use crate::sched::alloc::Block;
use crate::util::unwind;

pub(crate) type Outcome<T> = Result<T, JoinError>;

/// What a task runs: a future, a fiber or a step callback. This is `Future`, with the task in place
/// of a `Context`.
pub(crate) trait Body {
    type Output;

    const FORM: Form = Form::Async;

    fn poll(self: Pin<&mut Self>, task: Task<'_>) -> Poll<Outcome<Self::Output>>;

    /// Whether cancellation must poll the body until it returns, rather than drop it. A fiber that
    /// has started must, as it cannot be unwound from outside.
    #[inline]
    fn must_run_to_end(&self) -> bool {
        false
    }
}

/// The task storage that a `B` takes.
pub(crate) const fn bytes_of<B: Body>() -> usize {
    Block::bytes_for::<B, Outcome<B::Output>>()
}

/// Where a cancel takes effect: the body is not polled again, and so is dropped where it waits.
#[inline]
pub(super) fn poll_unless_cancelled<B: Body>(
    body: Pin<&mut B>,
    task: Task<'_>,
) -> Poll<Outcome<B::Output>> {
    if task.is_cancelled()
        && (!body.must_run_to_end() || task.scheduler().phase() == Phase::Abandoning)
    {
        return Poll::Ready(Err(JoinError::CANCELLED));
    }
    body.poll(task)
}

/// Drops a task's locals, and then stores its outcome. `dropped` is how dropping the body went.
/// `store` gives the outcome back if the task is detached.
#[inline]
pub(super) fn finish<T>(
    task: Task<'_>,
    outcome: Outcome<T>,
    dropped: thread::Result<()>,
    store: impl FnOnce(Outcome<T>) -> Option<Outcome<T>>,
) {
    let store_or_discard = |outcome| {
        if let Some(unwanted) = store(outcome) {
            discard(task, unwanted);
            // The output's destructor may have made new ones.
            task.drop_locals();
        }
    };
    // The common end makes no call, so the outcome goes from registers straight to the block.
    if dropped.is_ok() && task.trailer().is_none() {
        return store_or_discard(outcome);
    }
    let outcome = match dropped {
        Ok(()) => outcome,
        Err(payload) => first_panic(task, outcome, panic_of(task, payload)),
    };
    task.drop_locals();
    store_or_discard(outcome);
}

/// The handle gets the first panic. The other outcome is discarded.
#[cold]
fn first_panic<T>(task: Task<'_>, outcome: Outcome<T>, in_destructor: JoinError) -> Outcome<T> {
    if outcome.as_ref().is_err_and(JoinError::is_panic) {
        task.scheduler().report(in_destructor);
        return outcome;
    }
    discard(task, outcome);
    Err(in_destructor)
}

/// Drops an outcome that nobody wants, and reports any panic in it or from its destructor.
#[inline]
pub(super) fn discard<T>(task: Task<'_>, outcome: Outcome<T>) {
    let dropped = outcome
        .and_then(|output| unwind::catch(|| drop(output)).map_err(|panic| panic_of(task, panic)));
    if let Err(error) = dropped {
        task.scheduler().report(error);
    }
}

#[cold]
pub(super) fn panic_of(task: Task<'_>, payload: Box<dyn Any + Send>) -> JoinError {
    JoinError::panicked(task.name(), payload)
}
