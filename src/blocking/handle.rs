//! The handle of a blocking job.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::call::SharedOutcome;
use crate::driver::coop::{self, Deferred};
use crate::offload::{JOB, JobHandle};
use crate::task::JoinError;

/// Gives a job's output when it is awaited, or says that the job panicked or was cancelled.
///
/// Dropping it detaches the job. It is `Send + Sync`, and may outlive its runtime.
///
/// # Cancel safety
///
/// Await `&mut handle`: a wait that is cancelled leaves the job and its output alone.
pub struct JoinHandle<T> {
    outcome: SharedOutcome<T>,
    job: JobHandle,
    deferred: Deferred,
}

impl<T> JoinHandle<T> {
    pub(super) fn new(outcome: SharedOutcome<T>, job: JobHandle) -> Self {
        Self { outcome, job, deferred: Deferred::default() }
    }

    /// Drops the job if it has not started, and says whether that was so. A job that has started
    /// cannot be stopped, and the handle still gives its output.
    pub fn cancel(&self) -> bool {
        !self.is_finished() && self.job.withdraw()
    }

    /// See [`JobHandle::abandon`].
    pub(crate) fn abandon(&self) {
        if !self.is_finished() {
            self.job.abandon();
        }
    }

    /// Whether the job has returned, panicked or been cancelled.
    pub fn is_finished(&self) -> bool {
        !self.outcome.lock().is_pending()
    }

    /// Takes the outcome without waiting. `None` if there is none yet, or it has been taken.
    pub fn try_join(&mut self) -> Option<Result<T, JoinError>> {
        self.outcome.lock().take()
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { outcome, job, deferred } = self.get_mut();
        coop::poll_budgeted(deferred, cx, |cx| {
            // Whichever waker is not kept is dropped after the lock is released.
            let mut waker = Some(cx.waker().clone());
            let outcome = outcome.lock().poll(&mut waker, "a job's handle was");
            if outcome.is_none() {
                job.follow_task();
            }
            JOB.note_if_pending(outcome.map_or(Poll::Pending, Poll::Ready))
        })
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("is_finished", &self.is_finished()).finish()
    }
}
