//! The one way to wait for counted units, within the running task's budget.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::Driver;
use crate::sched::{Claim, Task, Units};

/// An amount that is never granted, for waits that only end by being dismissed.
pub(crate) const UNREACHABLE: usize = usize::MAX;

#[inline]
fn current(driver: Option<&Driver>) -> Option<Task> {
    driver?.sched.current()
}

/// Takes `amount` units for the running task, if that needs no wait.
#[inline]
pub(crate) fn try_take(units: &Units, amount: usize) -> bool {
    units.try_take(amount, super::with(current))
}

/// Takes `amount` units, and gives true. Gives false if `is_over` says so at the start, or if the
/// wait is dismissed.
#[inline]
pub(crate) fn take<F: Fn() -> bool>(units: &Units, amount: usize, is_over: F) -> Take<'_, F> {
    Take { units, amount, is_over, has_given_way: false, claim: None }
}

/// Waits to be dismissed from `units`, unless `is_over` says so at the start.
#[inline]
pub(crate) async fn until(units: &Units, is_over: impl Fn() -> bool) {
    take(units, UNREACHABLE, is_over).await;
}

pin_project_lite::pin_project! {
    pub(crate) struct Take<'a, F> {
        units: &'a Units,
        amount: usize,
        is_over: F,
        // It gives way only once, so a greedy branch of a `select` cannot starve it.
        has_given_way: bool,
        #[pin]
        claim: Option<Claim>,
    }
}

impl<F: Fn() -> bool> Future for Take<'_, F> {
    type Output = bool;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<bool> {
        let mut this = self.project();
        super::with(|driver| {
            if this.claim.is_none() {
                let is_over = (this.is_over)();
                if is_over || *this.amount <= this.units.available() {
                    if !driver.is_none_or(|driver| driver.spend_or_give_way(this.has_given_way, cx))
                    {
                        return Poll::Pending;
                    }
                    if is_over || this.units.try_take(*this.amount, current(driver)) {
                        return Poll::Ready(!is_over);
                    }
                }
                this.claim.set(Some(this.units.claim(*this.amount)));
            }
            let claim = this.claim.as_ref().as_pin_ref().expect("set just above");
            claim.poll(current(driver), cx.waker())
        })
    }
}
