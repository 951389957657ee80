//! The one way to wait for counted units, within the running task's budget.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::Driver;
use crate::sched::{Acquire, RawSemaphore, Task};

/// An amount that is never granted, for waits that only end by being dismissed.
pub(crate) const UNREACHABLE: usize = usize::MAX;

#[inline]
fn current(driver: Option<&Driver>) -> Option<Task> {
    driver?.sched.current()
}

/// Takes `amount` units for the running task, if that needs no wait.
#[inline]
pub(crate) fn try_take(units: &RawSemaphore, amount: usize) -> bool {
    units.try_take(amount, super::with(current))
}

/// Takes `amount` units, and calls `then` with true. Calls it with false if `is_over` says so at
/// the start, or if the wait is dismissed.
///
/// The callers return this future as it is: an `async fn` around it would cost as much again.
#[inline(always)]
pub(crate) fn take<R>(
    units: &RawSemaphore,
    amount: usize,
    is_over: impl Fn() -> bool,
    then: impl FnOnce(bool) -> R,
) -> impl Future<Output = R> {
    Take { claim: Acquire::new(units, amount), is_over, then: Some(then), has_yielded: false }
}

/// Waits to be dismissed from `units`, unless `is_over` says so at the start.
#[inline]
pub(crate) fn until(units: &RawSemaphore, is_over: impl Fn() -> bool) -> impl Future<Output = ()> {
    take(units, UNREACHABLE, is_over, drop)
}

pin_project_lite::pin_project! {
    struct Take<'a, O, T> {
        #[pin]
        claim: Acquire<'a>,
        is_over: O,
        then: Option<T>,
        // It gives way only once, so a greedy branch of a `select` cannot starve it.
        has_yielded: bool,
    }
}

impl<R, O: Fn() -> bool, T: FnOnce(bool) -> R> Future for Take<'_, O, T> {
    type Output = R;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R> {
        let this = self.project();
        let claim = this.claim.into_ref();
        let taken = match claim.request() {
            None => claim.poll(|| super::with(current), cx.waker()),
            Some((units, amount)) => super::with(
                #[inline(always)]
                |driver| {
                    let is_over = (this.is_over)();
                    if is_over || amount <= units.available() {
                        if !driver
                            .is_none_or(|driver| driver.spend_or_give_way(this.has_yielded, cx))
                        {
                            return Poll::Pending;
                        }
                        if is_over || units.try_take(amount, current(driver)) {
                            return Poll::Ready(!is_over);
                        }
                    }
                    claim.begin(current(driver), cx.waker());
                    Poll::Pending
                },
            ),
        };
        let taken = ready!(taken);
        Poll::Ready(this.then.take().expect("a wait was polled after it had completed")(taken))
    }
}
