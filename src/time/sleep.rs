//! Waiting for a time.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::driver::{self, coop};
use crate::sched::{Time, Timer, is_task_waker};

/// Waits for `duration`, counted from this call.
///
/// ```
/// use std::time::{Duration, Instant};
///
/// let start = Instant::now();
/// onbeat::Runtime::new()?.block_on(onbeat::time::sleep(Duration::from_micros(300)));
/// assert!(start.elapsed() >= Duration::from_micros(300));
/// # std::io::Result::Ok(())
/// ```
#[inline]
pub fn sleep(duration: Duration) -> Sleep {
    Sleep::until(super::after(duration))
}

/// Waits until `deadline`.
#[inline]
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep::until(deadline.into())
}

pin_project_lite::pin_project! {
    /// The future of [`sleep`] and [`sleep_until`]. It allocates nothing.
    ///
    /// # Cancel safety
    ///
    /// Dropping it disarms the timer, and has no other effect.
    ///
    /// # Panics
    ///
    /// If it is polled outside a runtime.
    #[must_use = "a sleep does nothing unless it is awaited"]
    pub struct Sleep {
        #[pin]
        timer: Timer,
    }
}

impl Sleep {
    #[inline]
    pub(crate) fn until(due: Time) -> Self {
        Self { timer: Timer::new(due) }
    }

    /// Lets the timer fire up to `slack` late, so that it can share a wake-up with others.
    pub fn with_slack(mut self, slack: Duration) -> Self {
        self.timer.set_slack(slack);
        self
    }

    /// When it ends.
    pub fn deadline(&self) -> Instant {
        self.timer.due().into()
    }

    /// Moves the end to `deadline`, even if it has passed. Poll the sleep again afterwards.
    #[inline]
    pub fn reset(self: Pin<&mut Self>, deadline: Instant) {
        self.project().timer.reset(deadline.into());
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut timer = self.project().timer;
        if timer.as_mut().take_fired() {
            coop::spend_current();
            return Poll::Ready(());
        }
        driver::with_or_panic("a timer", |driver| {
            let due = timer.due();
            if due <= driver.clock().last() {
                if coop::has_budget(driver) {
                    coop::spend(driver);
                    driver.scheduler().note_expiry();
                    timer.reset(due);
                    return Poll::Ready(());
                }
                // The task yields by arming the timer. Another executor's `block_on` would never
                // let that fire.
                if !is_task_waker(cx.waker()) {
                    coop::refuse(driver, cx);
                }
            }
            driver.arm(timer, cx.waker());
            Poll::Pending
        })
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").field("deadline", &self.deadline()).finish()
    }
}
