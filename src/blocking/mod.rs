//! Calls that block, or compute for long, on a bounded pool of threads.
//!
//! Threads start when they are first needed, and sleep until there is a job. When all are busy, jobs
//! wait in the order of their tasks' urgency: by priority, then by deadline, then first come. Files
//! and name lookup have threads of their own, which these jobs cannot hold up.
//!
//! ```
//! use onbeat::blocking;
//!
//! let sum = onbeat::Runtime::new()?.block_on(async {
//!     let job = blocking::spawn(|| (1..=1_000_000_u64).sum::<u64>())?;
//!     std::io::Result::Ok(job.await?)
//! })?;
//! assert_eq!(sum, 500_000_500_000);
//! # std::io::Result::Ok(())
//! ```
//!
//! Dropping the runtime cancels the jobs that have not started and ends the idle threads. It does
//! not wait for a running job, whose thread ends after it.

mod call;
mod handle;

use std::io;

pub use handle::JoinHandle;

use crate::driver;
use crate::offload::PoolKind;
use crate::task::SpawnError;

/// Queues `work` for a pool thread, with the urgency of the calling task.
///
/// The thread has its signals blocked, and a child that [`std::process::Command`] starts from it
/// inherits that.
///
/// # Errors
///
/// If this thread is not inside a runtime, or the pool has no thread and the system refuses one.
#[doc(alias = "spawn_blocking")]
pub fn spawn<F, T>(work: F) -> Result<JoinHandle<T>, SpawnError>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    spawn_on(PoolKind::Blocking, work)
}

/// Runs `work` on a pool thread, and gives what it returns.
///
/// # Errors
///
/// As for [`spawn`], or if `work` panics.
///
/// # Cancel safety
///
/// If it is cancelled, a job that has not started never does. One that has started runs to its end,
/// and its output is dropped. Use [`spawn`] to keep the output.
pub async fn run<F, T>(work: F) -> io::Result<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    run_on(PoolKind::Blocking, work).await
}

pub(crate) fn spawn_on<T: Send + 'static>(
    kind: PoolKind,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, SpawnError> {
    let (job, outcome) = call::new(work);
    let queued = driver::with(|driver| {
        driver.ok_or(SpawnError::NoRuntime)?.offload().pools.submit(kind, job)
    })?;
    Ok(JoinHandle::new(outcome, queued))
}

pub(crate) async fn run_on<T: Send + 'static>(
    kind: PoolKind,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    struct CancelOnDrop<T>(JoinHandle<T>);

    impl<T> Drop for CancelOnDrop<T> {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }

    crate::io::proceed().await;
    let mut job = CancelOnDrop(spawn_on(kind, work)?);
    Ok((&mut job.0).await?)
}
