//! Seeing what a runtime does: metrics, reports of long polls and missed deadlines, a task dump, and
//! a flight recorder.
//!
//! Each is switched on in the [runtime's builder](crate::runtime::Builder::metrics), and until then
//! costs a branch here and there. The functions here look at the current runtime, so a task or a hook
//! can call them, and another thread can through [`call`](crate::runtime::Spawner::call).
//!
//! ```
//! use std::time::Duration;
//!
//! use onbeat::{Runtime, diagnostics, task, time};
//!
//! let runtime = Runtime::builder()
//!     .metrics()
//!     .on_long_poll(Duration::from_millis(1), |poll| eprintln!("{poll}"))
//!     .build()?;
//! runtime.block_on(async {
//!     task::Builder::new().name("nap").spawn(time::sleep(Duration::from_millis(1)))?.await?;
//!     println!("{}\n{}", diagnostics::metrics(), diagnostics::dump());
//!     std::io::Result::Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```
//!
//! A task that a timer wakes counts as ready from when the timer was due. One that I/O or another
//! thread wakes counts from when the loop hears of it, which is after any poll that was under way.

mod collector;
mod dump;
mod histogram;
mod instrumentation;
mod metrics;
mod recorder;
mod report;
mod trace;
mod wait;
mod watchdog;

pub use dump::{Dump, TaskEntry};
pub use histogram::Histogram;
use instrumentation::Instrumentation;
pub(crate) use instrumentation::Settings;
pub use metrics::{Metrics, Stats};
pub use report::{DeadlineMiss, LongPoll, TaskInfo};
pub use trace::Trace;
pub use wait::Wait;

use crate::capacity::UsageReport;
use crate::driver;
pub use crate::sched::{Form, TaskState};

/// What the current runtime has measured since it was built, or [reset](reset_metrics). This copies
/// 10 KB for each priority and name that has been used.
///
/// # Panics
///
/// Outside a runtime that was built with [`metrics`](crate::runtime::Builder::metrics).
#[track_caller]
pub fn metrics() -> Metrics {
    let metrics = driver::with_or_panic("`diagnostics::metrics`", |driver| {
        Some(
            Instrumentation::of(driver.scheduler())?
                .collector
                .as_ref()?
                .borrow()
                .snapshot(UsageReport::of(driver)),
        )
    });
    metrics.expect(NO_METRICS)
}

/// Starts the current runtime's histograms, counts and peaks of ready tasks again, for example
/// after a warm-up.
///
/// # Panics
///
/// As for [`metrics`].
#[track_caller]
pub fn reset_metrics() {
    let reset = driver::with_or_panic("`diagnostics::reset_metrics`", |driver| {
        Instrumentation::of(driver.scheduler())?
            .collector
            .as_ref()
            .map(|collector| collector.borrow_mut().reset())
    });
    reset.expect(NO_METRICS);
}

const NO_METRICS: &str = "there are no metrics: build the runtime with `Builder::metrics`";

/// Every task of the current runtime that has not ended. It takes time in proportion to the most
/// that there have ever been.
///
/// Any runtime can give this. For spawn sites and all the waits, it needs
/// [`task_details`](crate::runtime::Builder::task_details).
///
/// # Panics
///
/// Outside a runtime.
#[track_caller]
pub fn dump() -> Dump {
    driver::with_or_panic("`diagnostics::dump`", |driver| Dump::of(driver.scheduler()))
}

/// A copy of what the current runtime's flight recorder holds, up to this moment.
///
/// # Panics
///
/// Outside a runtime that was built with a
/// [`flight_recorder`](crate::runtime::Builder::flight_recorder).
#[track_caller]
pub fn trace() -> Trace {
    let trace = driver::with_or_panic("`diagnostics::trace`", |driver| {
        Some(Trace::of(
            Instrumentation::of(driver.scheduler())?.recorder.as_ref()?,
            driver.scheduler(),
        ))
    });
    trace.expect("there is no trace: build the runtime with `Builder::flight_recorder`")
}
