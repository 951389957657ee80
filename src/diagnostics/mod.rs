//! Seeing what a runtime does: metrics, reports of long polls and missed deadlines, a task dump,
//! and a flight recorder.
//!
//! Each is switched on in the [runtime's builder](crate::runtime::Builder::metrics), and until then
//! costs a branch here and there. The functions here look at the current runtime, so a task or a
//! hook can call them, and another thread can through [`call`](crate::runtime::Spawner::call).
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
//!     println!("{}", diagnostics::collect_metrics().await);
//!     println!("{}", diagnostics::collect_dump().await);
//!     std::io::Result::Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```
//!
//! A task counts as ready from when its wake-up was caused, and not from when the loop heard of it.
//! Where the system does not say when that was, it is the earliest time that it can have been.

mod collector;
mod dump;
mod histogram;
mod instrumentation;
mod metrics;
mod recorder;
mod report;
mod snapshot;
mod trace;
mod wait;
mod watchdog;

use collector::Collector;
pub use dump::{Dump, TaskEntry};
pub use histogram::Histogram;
use instrumentation::Instrumentation;
pub(crate) use instrumentation::Settings;
pub use metrics::{Metrics, Stats};
pub use report::{DeadlineMiss, LongPoll, TaskInfo};
use snapshot::Snapshot;
pub use trace::Trace;
pub use wait::Wait;

use crate::capacity::UsageReport;
use crate::driver;
pub use crate::sched::{Form, TaskState};

/// What the current runtime has measured since it was built, or [reset](reset_metrics). This copies
/// 10 KB for each priority and name that has been used, and nothing else runs meanwhile. In a task,
/// use [`collect_metrics`].
///
/// # Panics
///
/// Outside a runtime that was built with [`metrics`](crate::runtime::Builder::metrics).
#[track_caller]
pub fn metrics() -> Metrics {
    Snapshot::at_once("`diagnostics::metrics`", take_metrics).expect(NO_METRICS)
}

/// As [`metrics`], but gives way to more urgent tasks between one priority or name and the next.
///
/// # Cancel safety
///
/// It changes nothing.
pub async fn collect_metrics() -> Metrics {
    take_metrics(Snapshot::yielding("`diagnostics::collect_metrics`")).await.expect(NO_METRICS)
}

async fn take_metrics(snapshot: Snapshot) -> Option<Metrics> {
    let (observer, usage) =
        (Instrumentation::of(&snapshot.sched)?, driver::with(|it| it.map(UsageReport::of))?);
    Some(Collector::take(observer.collector.as_ref()?, snapshot, usage).await)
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
/// that there have ever been, and nothing else runs meanwhile. In a task, use [`collect_dump`].
///
/// Any runtime can give this. For spawn sites and all the waits, it needs
/// [`task_details`](crate::runtime::Builder::task_details).
///
/// # Panics
///
/// Outside a runtime.
#[track_caller]
pub fn dump() -> Dump {
    Snapshot::at_once("`diagnostics::dump`", Dump::take)
}

/// As [`dump`](dump()), but gives way to more urgent tasks. So each task is shown as it was at its
/// own moment, and one that is spawned or ends meanwhile may be missing.
///
/// Printing or dropping a large dump takes long too. [`blocking::run`](crate::blocking::run) can do
/// that.
///
/// # Cancel safety
///
/// It changes nothing.
pub async fn collect_dump() -> Dump {
    Dump::take(Snapshot::yielding("`diagnostics::collect_dump`")).await
}

/// A copy of what the current runtime's flight recorder holds, up to this moment. Nothing else runs
/// meanwhile. In a task, use [`collect_trace`].
///
/// # Panics
///
/// Outside a runtime that was built with a
/// [`flight_recorder`](crate::runtime::Builder::flight_recorder).
#[track_caller]
pub fn trace() -> Trace {
    Snapshot::at_once("`diagnostics::trace`", take_trace).expect(NO_TRACE)
}

/// As [`trace`](trace()), but gives way to more urgent tasks. If their events overwrite the oldest
/// before those have been copied, the trace lacks those.
///
/// # Cancel safety
///
/// It changes nothing.
pub async fn collect_trace() -> Trace {
    take_trace(Snapshot::yielding("`diagnostics::collect_trace`")).await.expect(NO_TRACE)
}

async fn take_trace(snapshot: Snapshot) -> Option<Trace> {
    let observer = Instrumentation::of(&snapshot.sched)?;
    Some(Trace::take(observer.recorder.as_ref()?, snapshot).await)
}

const NO_TRACE: &str = "there is no trace: build the runtime with `Builder::flight_recorder`";
