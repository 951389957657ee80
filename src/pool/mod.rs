//! A pool of worker threads, each with a full runtime of its own.
//!
//! A task that has started never changes thread, so it does its own I/O there and can hold values
//! that are not `Send`. There is work stealing for what has not started, most urgent first.
//!
//! | to start a task on | use |
//! |---|---|
//! | the least loaded worker | the [`Pool`], or its [`Handle`], as a [`Spawner`] |
//! | one worker, for certain | [`Handle::worker`] |
//! | each worker | [`Handle::on_each`] |
//! | this worker, unless an idle one takes it | [`spawn`], [`spawn_fiber`], [`here`] |
//!
//! ```
//! use std::time::Duration;
//!
//! use onbeat::pool::Pool;
//!
//! let pool = Pool::new(2)?;
//! let sum = pool.call(|| (1..=1000_u64).sum::<u64>())?;
//! assert_eq!(sum.join()?, 500_500);
//! assert!(pool.shutdown(Duration::from_secs(1)).iter().all(|worker| worker.tasks.is_clean()));
//! # std::io::Result::Ok(())
//! ```
//!
//! To spread connections over the workers, accept them anywhere and spawn each one's task on the
//! pool: a socket settles on the runtime that first waits for it.

mod admission;
mod builder;
mod fairness;
mod local_queue;
mod shared;
mod stealer;
mod worker;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

pub use builder::Builder;
use shared::Shared;
pub use worker::{current, here, spawn, spawn_fiber, state, worker_index};

use crate::runtime::{self, Refused, ShutdownReport, Spawner};

/// Owns the worker threads. It is its own [`Handle`], and so a [`Spawner`].
///
/// `R` is what each worker's state turns into at the [end](Builder::build_with). Dropping the pool
/// shuts it down with no grace.
#[doc(alias = "multi_thread")]
pub struct Pool<R = ()> {
    handle: Handle,
    threads: Vec<worker::Thread<R>>,
}

/// How one worker of a [`Pool`] ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct WorkerReport<R> {
    /// The tasks that did not end within the grace.
    pub tasks: ShutdownReport,
    /// What its state turned into.
    pub output: R,
}

impl Pool {
    /// Starts `workers` threads with default runtimes.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`].
    pub fn new(workers: usize) -> io::Result<Self> {
        Self::builder().workers(workers).build()
    }

    /// Settings for a pool.
    pub fn builder() -> Builder {
        Builder::new()
    }
}

impl<R> Pool<R> {
    /// A handle that can be cloned, and sent to any thread or task.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Ends the pool in order, and reports on each worker. It blocks the calling thread.
    ///
    /// New work is refused, and what has not started is cancelled. Each worker then cancels its
    /// tasks and runs for up to `grace` while they clean up, as [`Runtime::shutdown`] does. Other
    /// threads may go on spawning and cancelling meanwhile: each spawn is either refused, or has a
    /// handle that resolves.
    ///
    /// [`Runtime::shutdown`]: crate::Runtime::shutdown
    ///
    /// # Panics
    ///
    /// On one of the pool's own workers, or if a worker's `finish` panicked.
    #[track_caller]
    pub fn shutdown(mut self, grace: Duration) -> Vec<WorkerReport<R>> {
        assert!(
            !self.threads.iter().any(worker::Thread::is_current),
            "a pool cannot be shut down by its own worker, which would wait for itself"
        );
        let ended: Vec<_> = self.end(grace).collect();
        ended
            .into_iter()
            .filter_map(|report| report.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    }

    fn end(
        &mut self,
        grace: Duration,
    ) -> impl Iterator<Item = std::thread::Result<Option<WorkerReport<R>>>> {
        self.handle.shared.close(grace);
        self.threads.drain(..).filter(|thread| !thread.is_current()).map(worker::Thread::join)
    }
}

impl<R> Drop for Pool<R> {
    fn drop(&mut self) {
        for _report in self.end(Duration::ZERO) {}
    }
}

impl<R> Deref for Pool<R> {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl<R> fmt::Debug for Pool<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.handle).finish()
    }
}

/// Lets any thread or task use a [`Pool`], without keeping it alive.
///
/// As a [`Spawner`], it places work on the worker that has the fewest tasks. From a task,
/// `pool.call(work)?.await` moves a computation off the loop and keeps the task's priority.
#[derive(Clone)]
pub struct Handle {
    spawner: Spawner,
    shared: Arc<Shared>,
}

impl Handle {
    fn new(shared: Arc<Shared>) -> Self {
        Self { spawner: Spawner::new(shared.clone()), shared }
    }

    /// The workers' runtimes. What is sent to one of these stays there.
    pub fn workers(&self) -> &[runtime::Handle] {
        &self.shared.runtimes
    }

    /// One worker's runtime, or `None` if there are not that many.
    pub fn worker(&self, index: usize) -> Option<&runtime::Handle> {
        self.workers().get(index)
    }

    /// Sends a clone of `work` to each worker with `send`, which is a method of [`Spawner`].
    ///
    /// ```
    /// use onbeat::pool::{self, Pool};
    /// use onbeat::runtime::Spawner;
    ///
    /// let pool = Pool::new(2)?;
    /// for (index, task) in pool.on_each(pool::worker_index, Spawner::call).into_iter().enumerate() {
    ///     assert_eq!(task?.join()?, Some(index));
    /// }
    /// # std::io::Result::Ok(())
    /// ```
    pub fn on_each<W: Clone, T>(
        &self,
        work: W,
        send: impl Fn(&Spawner, W) -> Result<T, Refused<W>>,
    ) -> Vec<Result<T, Refused<W>>> {
        self.workers().iter().map(|worker| send(worker, work.clone())).collect()
    }
}

impl Deref for Handle {
    type Target = Spawner;

    fn deref(&self) -> &Spawner {
        &self.spawner
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("workers", &self.workers().len()).finish_non_exhaustive()
    }
}
