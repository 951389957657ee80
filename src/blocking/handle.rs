//! The handle of a blocking job.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::call::Outcome;
use crate::driver::JobHandle;
use crate::task::JoinError;

/// Gives a job's output when it is awaited, or says that the job panicked or was cancelled.
///
/// Dropping it detaches the job. It is `Send + Sync`, and may outlive its runtime.
///
/// # Cancel safety
///
/// Await `&mut handle`: a wait that is cancelled leaves the job and its output alone.
pub struct JoinHandle<T> {
    outcome: Arc<Outcome<T>>,
    ticket: JobHandle,
}

impl<T> JoinHandle<T> {
    pub(super) fn new(outcome: Arc<Outcome<T>>, ticket: JobHandle) -> Self {
        Self { outcome, ticket }
    }

    /// Drops the job if it has not started, and says whether that was so. A job that has started
    /// cannot be stopped, and the handle still gives its output.
    pub fn cancel(&self) -> bool {
        !self.is_finished() && self.ticket.withdraw()
    }

    /// Whether the job has returned, panicked or been cancelled.
    pub fn is_finished(&self) -> bool {
        self.outcome.is_finished()
    }

    /// Takes the outcome without waiting. `None` if there is none yet, or it has been taken.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        match self.outcome.poll(None) {
            Poll::Ready(result) => result,
            Poll::Pending => None,
        }
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let polled = self.outcome.poll(Some(cx.waker().clone()));
        polled.map(|result| result.expect("a job's handle was polled after it gave its outcome"))
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("is_finished", &self.is_finished()).finish()
    }
}
