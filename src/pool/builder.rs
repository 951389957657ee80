//! A pool's settings, and its all-or-nothing start.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{fmt, io, thread};

use super::shared::Shared;
use super::worker::{self, Startup, WorkerSetup};
use super::{Handle, Pool};
use crate::runtime;
use crate::sys::realtime::unpinned;

/// Builds a [`Pool`].
///
/// ```
/// use std::cell::Cell;
/// use std::time::Duration;
///
/// use onbeat::pool::{self, Pool};
///
/// let pool = Pool::builder().workers(2).build_with(|_index| Ok(Cell::new(0)), Cell::get)?;
/// for _ in 0..10 {
///     pool.call(|| pool::state::<Cell<i32>>().map(|jobs| jobs.update(|done| done + 1)))?.join()?;
/// }
/// let jobs: i32 = pool.shutdown(Duration::ZERO).iter().map(|worker| worker.output).sum();
/// assert_eq!(jobs, 10);
/// # std::io::Result::Ok(())
/// ```
#[must_use = "a builder does nothing until it builds"]
pub struct Builder {
    workers: Option<usize>,
    name: String,
    runtime: Box<dyn Fn(usize) -> runtime::Builder + Send + Sync>,
}

impl Builder {
    /// One worker for each CPU that the process may use, each with a default runtime.
    pub fn new() -> Self {
        Self {
            workers: None,
            name: "onbeat".to_owned(),
            runtime: Box::new(|_| runtime::Builder::new()),
        }
    }

    /// How many workers there are.
    #[doc(alias = "worker_threads")]
    pub fn workers(mut self, count: usize) -> Self {
        self.workers = Some(count);
        self
    }

    /// Names the threads `name-0`, `name-1` and so on.
    pub fn thread_name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Calls `settings` on each worker's thread, with its index, for its runtime's settings:
    /// a CPU to pin it to, say, or a fixed capacity.
    ///
    /// A worker holds as much unstarted work of each priority as its runtime has room for
    /// [commands](runtime::Builder::command_capacity).
    pub fn runtime(
        mut self,
        settings: impl Fn(usize) -> runtime::Builder + Send + Sync + 'static,
    ) -> Self {
        self.runtime = Box::new(settings);
        self
    }

    /// Starts the workers.
    ///
    /// # Errors
    ///
    /// If any worker cannot start. The others have then ended, and no task has run.
    pub fn build(self) -> io::Result<Pool> {
        self.build_with(|_| Ok(()), |()| ())
    }

    /// Starts workers that each have a [state](super::state), which need not be `Send`.
    ///
    /// `init` makes it, on the worker's thread and inside its runtime, so it may spawn. `finish` is
    /// called there after the last task has ended, and [`Pool::shutdown`] gives what it returns.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), and if any `init` fails or panics.
    pub fn build_with<S: 'static, R: Send + 'static>(
        self,
        init: impl Fn(usize) -> io::Result<S> + Send + Sync + 'static,
        finish: impl Fn(&S) -> R + Send + Sync + 'static,
    ) -> io::Result<Pool<R>> {
        let count = self
            .workers
            .map_or_else(|| unpinned(thread::available_parallelism).map(NonZeroUsize::get), Ok)?;
        let refuse = |complaint| Err(io::Error::new(io::ErrorKind::InvalidInput, complaint));
        if count == 0 {
            return refuse("a pool needs at least one worker");
        }
        if self.name.contains('\0') {
            return refuse("a thread's name cannot have a NUL in it");
        }
        let setup = Arc::new(WorkerSetup { runtime: self.runtime, init, finish });
        let mut threads = Vec::new();
        let startups = (0..count).map(|index| {
            let name = format!("{}-{index}", self.name);
            let (thread, startup) =
                worker::start(&name, index, Arc::clone(&setup)).map_err(name_worker(index))?;
            threads.push(thread);
            Ok(startup)
        });
        match startups.collect::<io::Result<_>>().and_then(start_all) {
            Ok(shared) => Ok(Pool { handle: Handle::new(shared), threads }),
            Err(error) => {
                for thread in threads {
                    let _has_no_report = thread.join();
                }
                Err(error)
            }
        }
    }
}

/// No worker goes on to a step until all have finished the last.
fn start_all(startups: Vec<Startup>) -> io::Result<Arc<Shared>> {
    let each = || startups.iter().enumerate();
    let runtimes = each().map(|(index, startup)| startup.runtime().map_err(name_worker(index)));
    let shared = Arc::new(Shared::new(runtimes.collect::<io::Result<_>>()?));
    for startup in &startups {
        startup.initialise(&shared);
    }
    for (index, startup) in each() {
        startup.initialised().map_err(name_worker(index))?;
    }
    for startup in startups {
        startup.go();
    }
    Ok(shared)
}

fn name_worker(index: usize) -> impl Fn(io::Error) -> io::Error {
    move |error| {
        io::Error::new(error.kind(), format!("worker {index} of the pool could not start: {error}"))
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("workers", &self.workers).finish_non_exhaustive()
    }
}
