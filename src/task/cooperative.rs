//! Making futures yield whose own operations never would.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::Stream;

use crate::driver::coop::{self, Deferred};
use crate::sched::{JoinError, JoinHandle, RemoteJoinHandle};

/// Makes another crate's future or stream yield as onbeat's own operations do: when a more urgent
/// task is due, or the running one has used up its budget.
///
/// Without it, a loop over something that is always ready holds the thread.
///
/// ```
/// use futures_util::{StreamExt, stream};
///
/// # onbeat::Runtime::new()?.block_on(async {
/// let mut numbers = onbeat::task::cooperative(stream::iter(1..=1000));
/// let mut sum = 0;
/// while let Some(number) = numbers.next().await {
///     sum += number;
/// }
/// assert_eq!(sum, 500_500);
/// # });
/// # std::io::Result::Ok(())
/// ```
#[doc(alias = "coop")]
#[inline]
pub fn cooperative<T>(inner: T) -> Cooperative<T> {
    Cooperative { inner, deferred: Deferred::default() }
}

pin_project_lite::pin_project! {
    /// The future or stream of [`cooperative`].
    ///
    /// # Cancel safety
    ///
    /// As that of the one inside. It yields before it polls that, and so never holds an output.
    #[derive(Debug)]
    #[must_use = "it does nothing unless it is polled"]
    pub struct Cooperative<T> {
        #[pin]
        inner: T,
        deferred: Deferred,
    }
}

impl<T> Cooperative<T> {
    /// Gives back the future or stream inside.
    pub fn into_inner(self) -> T {
        self.inner
    }
}

impl<F: Future> Future for Cooperative<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        coop::poll_budgeted(this.deferred, cx, |cx| this.inner.poll(cx))
    }
}

impl<S: Stream> Stream for Cooperative<S> {
    type Item = S::Item;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let this = self.project();
        coop::poll_budgeted(this.deferred, cx, |cx| this.inner.poll_next(cx))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.inner.size_hint()
    }
}

// The handles belong to the scheduler, which is below the budget.

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.peek().is_some() {
            ready!(coop::poll_spend_with(|| self.defer(), cx));
        }
        match self.try_join() {
            Some(outcome) => Poll::Ready(outcome),
            None => {
                self.register(cx.waker());
                Poll::Pending
            }
        }
    }
}

impl<T> Future for RemoteJoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(coop::poll_proceed_current(|| self.defer(), cx));
        let outcome = ready!(self.poll_join(cx));
        coop::spend_current();
        Poll::Ready(outcome)
    }
}
