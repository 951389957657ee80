//! Suspending a fiber on a future.

use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use super::WaitError;
use super::switch::Running;
use crate::driver::{self, Driver, coop};
use crate::sched::{Phase, Time, Timer, WaitMark};
use crate::{task, time};

/// Suspends the fiber until `future` is ready, and returns its output.
///
/// Completion beats cancellation: a fiber that is cancelled or times out during the wait polls once
/// more.
///
/// # Errors
///
/// If the fiber is cancelled, has [timed out](super::timeout), [may not suspend](super::no_suspend)
/// or is unwinding from a panic, or if the caller is not a fiber. The future is then dropped.
// Inlined, so that the stack switch does not unbalance the processor's return address predictor.
#[inline(always)]
pub fn wait<F: IntoFuture>(future: F) -> Result<F::Output, WaitError> {
    let mut future = pin!(future.into_future());
    let fiber = Running::get()?;
    // The common case, with no limit to keep.
    if !fiber.has_rules() && !fiber.task().is_cancelled() {
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&fiber.task().waker())) {
                Poll::Ready(output) => return Ok(output),
                Poll::Pending if fiber.task().is_cancelled() => return Err(WaitError::Cancelled),
                Poll::Pending => fiber.suspend()?,
            }
        }
    }
    wait_slowly(future)
}

#[inline(never)]
fn wait_slowly<F: Future>(mut future: Pin<&mut F>) -> Result<F::Output, WaitError> {
    let mut output = None;
    wait_within_limits(&mut |cx| future.as_mut().poll(cx).map(|done| output = Some(done)))?;
    Ok(output.expect("the wait ended with the output"))
}

#[inline(never)]
fn wait_within_limits(poll: &mut dyn FnMut(&mut Context<'_>) -> Poll<()>) -> Result<(), WaitError> {
    let fiber = &Running::get()?;
    driver::with_or_panic("a fiber", |driver| {
        let rules = fiber.rules();
        let is_cancelled = || {
            fiber.task().is_cancelled()
                && (!rules.is_shielded || driver.scheduler().phase() != Phase::Open)
        };
        let mut timer = pin!(Timer::new(rules.deadline));
        let error = if rules.forbidden > 0 {
            return Err(WaitError::Forbidden);
        } else if is_cancelled() {
            WaitError::Cancelled
        } else if rules.timed_out_at.is_some() {
            WaitError::TimedOut
        } else {
            loop {
                if poll(&mut Context::from_waker(&fiber.task().waker())).is_ready() {
                    return Ok(());
                } else if is_cancelled() {
                    break WaitError::Cancelled;
                } else if has_timed_out(driver, fiber, timer.as_mut()) {
                    break WaitError::TimedOut;
                }
                fiber.suspend()?;
            }
        };
        WaitMark::default().forget_later_waits();
        // Failures use up budget, so a fiber that ignores them cannot hold the thread.
        if !coop::has_budget(driver) {
            driver.scheduler().wake(fiber.task());
            let _is_unwinding = fiber.suspend();
        }
        coop::spend(driver);
        Err(error)
    })
}

/// Notes that the time is up, or else arms `timer` for then.
fn has_timed_out(driver: &Driver, fiber: &Running, timer: Pin<&mut Timer>) -> bool {
    if timer.due() == Time::NEVER {
        return false;
    }
    let clock = driver.clock();
    let is_up = clock.now_or_later() >= timer.due() && clock.now() >= timer.due();
    if is_up {
        fiber.edit_rules(|rules| rules.timed_out_at = Some(clock.last()));
        driver.scheduler().note_expiry();
    } else {
        driver.arm(timer, &fiber.task().waker());
    }
    is_up
}

/// Suspends the fiber for `duration`. [`std::thread::sleep`] would hold up every task.
///
/// # Errors
///
/// As for [`wait`].
#[inline]
pub fn sleep(duration: Duration) -> Result<(), WaitError> {
    wait(time::sleep(duration))
}

/// Goes to the back of this fiber's priority level. See [`task::yield_now`].
///
/// # Errors
///
/// As for [`wait`].
#[inline]
pub fn yield_now() -> Result<(), WaitError> {
    wait(task::yield_now())
}

/// Yields only if something more urgent is due, or the time slice is used up. A long
/// computation can call it from any depth. See [`task::checkpoint`].
///
/// # Errors
///
/// As for [`wait`]. It notices a timeout when it would yield, so within one time slice.
#[inline]
pub fn checkpoint() -> Result<(), WaitError> {
    wait(task::checkpoint())
}
