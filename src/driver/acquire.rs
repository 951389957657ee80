//! The future of every wait on a [`RawSemaphore`]. It adds the running task, and its budget.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::Driver;
use super::coop::{self, Deferred};
use crate::sched::{Acquire, HolderKey, RawSemaphore, Task};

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
        let polled = super::with(
            #[inline(always)]
            |driver| {
                let is_granted = match acquire.request() {
                    Some(amount) => {
                        ready!(poll_first(acquire, amount, this.is_over, this.deferred, driver, cx))
                    }
                    None => match acquire.take_result() {
                        Some(is_granted) => is_granted,
                        None if poll_again(acquire, driver, cx) => false,
                        None => ready!(poll_waiting(acquire, (this.is_over)())),
                    },
                };
                if let Some(driver) = driver {
                    coop::spend(driver);
                }
                Poll::Ready(is_granted)
            },
        );
        let is_granted = ready!(polled);
        Poll::Ready(this.then.take().expect("a wait was polled after it had completed")(is_granted))
    }
}

/// Takes the permits, or begins to wait for them.
#[inline(always)]
fn poll_first(
    acquire: Pin<&Acquire<'_>>,
    amount: usize,
    is_over: &impl Fn() -> bool,
    deferred: &mut Deferred,
    driver: Option<&Driver>,
    cx: &Context<'_>,
) -> Poll<bool> {
    let semaphore = acquire.semaphore();
    if amount <= semaphore.available() || is_over() {
        if let Some(driver) = driver {
            ready!(coop::poll_proceed(driver, deferred, cx));
        }
        // Asked again, as polling for events can run user code.
        let is_over = is_over();
        if is_over || semaphore.try_acquire(amount, || driver.and_then(Driver::current_task)) {
            return Poll::Ready(!is_over);
        }
    }
    if acquire.begin(waiting_task(driver, semaphore), cx.waker()) {
        return Poll::Pending;
    }
    poll_waiting(acquire, is_over())
}

/// A wait can end as it begins: it may overtake another, and cloning a foreign waker runs its code.
#[inline(never)]
fn poll_waiting(acquire: Pin<&Acquire<'_>>, is_over: bool) -> Poll<bool> {
    match acquire.take_result() {
        Some(is_granted) => Poll::Ready(is_granted),
        None if is_over => {
            acquire.cancel();
            Poll::Ready(false)
        }
        None => Poll::Pending,
    }
}

/// A poll that finds no result: a spurious one, or that of a waiter which has been overtaken. True
/// if the wait counts as notified.
#[cold]
fn poll_again(acquire: Pin<&Acquire<'_>>, driver: Option<&Driver>, cx: &Context<'_>) -> bool {
    let task = waiting_task(driver, acquire.semaphore());
    if acquire.request().is_some() {
        acquire.begin(task, cx.waker());
    } else if acquire.take_notification() {
        return true;
    } else {
        acquire.register(task, cx.waker());
    }
    false
}

/// The running task, for which this notes that it waits for `semaphore`.
#[inline]
fn waiting_task<'a>(driver: Option<&'a Driver>, semaphore: &RawSemaphore) -> Option<Task<'a>> {
    driver?.sched.note_wait(|| semaphore.wait_reason());
    driver?.current_task()
}
