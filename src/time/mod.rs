//! Timers: nanosecond-precise, never early, and unable to fail for lack of room.
//!
//! Any [`Duration`] is valid. One that is too long to represent never ends.

mod interval;
mod sleep;
mod ticker;
mod timeout;

use std::time::{Duration, Instant};

pub use interval::{Interval, interval, interval_at};
pub use sleep::{Sleep, sleep, sleep_until};
pub(crate) use ticker::Ticker;
pub use ticker::{MissedTicks, Tick};
pub use timeout::{Elapsed, Timeout, timeout, timeout_at};

use crate::driver;
use crate::sched::Time;

/// The time that timers go by: [`Instant::now`], or the
/// [virtual clock](crate::runtime::Builder::virtual_clock) inside a runtime that has one.
#[inline]
pub fn now() -> Instant {
    read_clock().into()
}

/// Moves the [virtual clock](crate::runtime::Builder::virtual_clock) forward, as if the caller had
/// computed for `span`. It does not yield, so it charges the running task that much CPU time:
/// its deadline, its time slice and the [diagnostics](crate::diagnostics) all count it.
///
/// # Panics
///
/// Outside a runtime with a virtual clock.
#[doc(alias = "charge")]
#[track_caller]
pub fn advance(span: Duration) {
    driver::with_or_panic("`time::advance`", |driver| {
        let clock = driver.clock();
        assert!(clock.is_virtual(), "`time::advance` needs a runtime built with `virtual_clock`");
        clock.advance_to(clock.last() + span);
        driver.end_batch();
    });
}

#[inline]
pub(crate) fn read_clock() -> Time {
    driver::with(|driver| driver.map_or_else(Time::real_now, |driver| driver.clock().now()))
}

/// A time that is at least `duration` from now.
#[inline]
pub(crate) fn after(duration: Duration) -> Time {
    // Beside a millisecond the estimate's error is nothing, and most long timers never fire.
    let now = driver::with(|driver| match driver {
        Some(driver) if duration >= Duration::from_millis(1) => driver.clock().now_or_later(),
        _ => read_clock(),
    });
    now + duration
}
