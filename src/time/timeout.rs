//! Giving up on a future at a time.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::{Sleep, sleep, sleep_until};
use crate::sched::WaitMark;

/// Runs `future` for at most `duration`, counted from this call.
///
/// Completion beats the timeout: a future that is ready gives its output, however late.
///
/// ```
/// use std::future;
/// use std::time::Duration;
///
/// use onbeat::time::timeout;
///
/// onbeat::Runtime::new()?.block_on(async {
///     assert_eq!(timeout(Duration::ZERO, async { 7 }).await, Ok(7));
///     assert!(timeout(Duration::from_millis(1), future::pending::<()>()).await.is_err());
/// });
/// # std::io::Result::Ok(())
/// ```
#[inline]
pub fn timeout<F: IntoFuture>(duration: Duration, future: F) -> Timeout<F::IntoFuture> {
    Timeout { future: future.into_future(), sleep: sleep(duration) }
}

/// Runs `future` until `deadline` at the latest. See [`timeout`].
#[inline]
pub fn timeout_at<F: IntoFuture>(deadline: Instant, future: F) -> Timeout<F::IntoFuture> {
    Timeout { future: future.into_future(), sleep: sleep_until(deadline) }
}

pin_project_lite::pin_project! {
    /// The future of [`timeout`] and [`timeout_at`].
    ///
    /// # Cancel safety
    ///
    /// It is as safe to cancel, or to let elapse, as the future inside is to drop.
    #[derive(Debug)]
    #[must_use = "a timeout does nothing unless it is awaited"]
    pub struct Timeout<F> {
        #[pin]
        future: F,
        #[pin]
        sleep: Sleep,
    }
}

impl<F> Timeout<F> {
    /// Lets the timeout come up to `slack` late, so that it can share a wake-up with other timers.
    pub fn with_slack(self, slack: Duration) -> Self {
        Self { future: self.future, sleep: self.sleep.with_slack(slack) }
    }

    /// Gives back the future inside.
    pub fn into_inner(self) -> F {
        self.future
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mark = WaitMark::now();
        match this.future.poll(cx) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => this.sleep.poll(cx).map(|()| {
                mark.forget_later_waits();
                Err(Elapsed(()))
            }),
        }
    }
}

/// The time ran out. As an [`io::Error`] it has the kind `TimedOut`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("timed out")]
pub struct Elapsed(());

impl From<Elapsed> for io::Error {
    fn from(_: Elapsed) -> Self {
        io::ErrorKind::TimedOut.into()
    }
}
