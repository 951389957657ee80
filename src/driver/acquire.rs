//! The future of every wait on a [`RawSemaphore`]. It adds the running task, and its budget.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::Driver;
use super::coop::{self, Deferred};
use crate::sched::{Acquire, HolderKey, RawSemaphore, Task, is_task_waker};

/// An amount that is never granted, for waits that end only by being notified.
pub(crate) const NEVER_GRANTED: usize = usize::MAX;

/// Takes `amount` permits for the running task, if that needs no wait.
#[inline]
pub(crate) fn try_acquire(semaphore: &RawSemaphore, amount: usize) -> bool {
    super::with(|driver| semaphore.try_acquire(amount, || driver.and_then(Driver::current_task)))
}

/// Notes that the running task, if there is one, holds permits of `semaphore`.
#[inline]
pub(crate) fn add_holder(semaphore: &RawSemaphore) -> Option<HolderKey> {
    super::with(|driver| Some(semaphore.add_holder(driver?.current_task()?)))
}

/// Takes `amount` permits, and calls `then` with true. Calls it with false if `is_over` says so at
/// the start, or if the wait is notified.
///
/// The callers return this future as it is: an `async fn` around it would cost as much again.
#[inline]
pub(crate) fn acquire<R>(
    semaphore: &RawSemaphore,
    amount: usize,
    is_over: impl Fn() -> bool,
    then: impl FnOnce(bool) -> R,
) -> impl Future<Output = R> {
    let acquire = Acquire::new(semaphore, amount);
    Budgeted { acquire, is_over, then: Some(then), deferred: Deferred::default() }
}

/// Waits until `semaphore` notifies its waiters, unless `is_over` says so at the start.
#[inline]
pub(crate) fn notified(
    semaphore: &RawSemaphore,
    is_over: impl Fn() -> bool,
) -> impl Future<Output = ()> {
    acquire(semaphore, NEVER_GRANTED, is_over, drop)
}

pin_project_lite::pin_project! {
    struct Budgeted<'a, O, T> {
        #[pin]
        acquire: Acquire<'a>,
        is_over: O,
        then: Option<T>,
        deferred: Deferred,
    }
}

impl<R, O: Fn() -> bool, T: FnOnce(bool) -> R> Future for Budgeted<'_, O, T> {
    type Output = R;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<R> {
        let this = self.project();
        let acquire = this.acquire.into_ref();
        let semaphore = acquire.semaphore();
        let result = acquire.take_result();
        let polled = super::with(
            #[inline(always)]
            |driver| {
                let task = || driver.and_then(Driver::current_task);
                let result = match (result, acquire.request()) {
                    (Some(is_granted), _) => is_granted,
                    (None, Some(amount)) => 'attempt: {
                        if (this.is_over)() || semaphore.may_have(amount, task()) {
                            if let Some(driver) = driver {
                                ready!(coop::poll_proceed(driver, this.deferred, cx));
                            }
                            // Asked again, as polling for events can run user code.
                            let is_over = (this.is_over)();
                            if is_over || semaphore.try_acquire(amount, task) {
                                break 'attempt !is_over;
                            }
                        }
                        acquire.begin(waiting_task(driver, semaphore), cx.waker());
                        // Cloning a foreign waker runs its code, which may have ended the wait.
                        if !is_task_waker(cx.waker()) && (this.is_over)() {
                            semaphore.notify_all();
                        }
                        return Poll::Pending;
                    }
                    (None, None) if acquire.take_notification() => false,
                    (None, None) => {
                        acquire.register(waiting_task(driver, semaphore), cx.waker());
                        return Poll::Pending;
                    }
                };
                if let Some(driver) = driver {
                    coop::spend(driver);
                }
                Poll::Ready(result)
            },
        );
        let is_granted = ready!(polled);
        Poll::Ready(this.then.take().expect("a wait was polled after it had completed")(is_granted))
    }
}

/// The running task, for which this notes that it waits for `semaphore`.
#[inline]
fn waiting_task<'a>(driver: Option<&'a Driver>, semaphore: &RawSemaphore) -> Option<Task<'a>> {
    driver?.sched.note_wait(|| semaphore.wait_reason());
    driver?.current_task()
}
