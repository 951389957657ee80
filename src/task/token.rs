//! Waiting for a [`CancelToken`], within the running task's budget.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use super::CancelToken;
use crate::driver::coop;

impl CancelToken {
    /// Waits until the token is cancelled. This works on any executor.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn cancelled(&self) {
        coop::proceed().await;
        self.until_cancelled().await;
    }

    /// Runs `future` until it gives its output, or the token is cancelled. If the token is
    /// cancelled already, it never starts; once it has, completion beats cancellation.
    ///
    /// # Cancel safety
    ///
    /// As `future`'s.
    pub async fn run_until_cancelled<F: IntoFuture>(&self, future: F) -> Option<F::Output> {
        if self.is_cancelled() {
            coop::proceed().await;
            return None;
        }
        let (mut future, mut cancelled) =
            (pin!(future.into_future()), pin!(self.until_cancelled()));
        poll_fn(|cx| match future.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => cancelled.as_mut().poll(cx).map(|()| None),
        })
        .await
    }
}
