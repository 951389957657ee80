//! Letting other tasks run, without waiting for anything.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::driver::{self, coop};
use crate::sched::StoredWaker;

/// Goes to the back of this task's priority level.
///
/// Tasks of the same or a greater priority run first. Lesser ones do not: to let them, wait.
///
/// # Cancel safety
///
/// It changes nothing.
#[inline]
pub fn yield_now() -> impl Future<Output = ()> + Send + Sync + Unpin {
    Yield(Some(|| true))
}

/// Yields only if something more urgent is due, or this task has used up its
/// [time slice](crate::runtime::Builder::time_slice).
///
/// It costs about one reading of the clock. Call it every few microseconds of a long computation:
/// the longest stretch between two such calls is how long an urgent task may have to wait.
///
/// # Cancel safety
///
/// It changes nothing.
#[doc(alias = "consume_budget")]
#[inline]
pub fn checkpoint() -> impl Future<Output = ()> + Send + Sync + Unpin {
    Yield(Some(|| driver::with(|driver| driver.is_some_and(coop::should_yield))))
}

/// Yields once, if its test says so.
struct Yield<F>(Option<F>);

impl<F: FnOnce() -> bool + Unpin> Future for Yield<F> {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.0.take().is_some_and(|test| test()) {
            StoredWaker::wake_by_ref(cx.waker());
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}
