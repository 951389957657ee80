//! The runtime, which its owner drives.

mod builder;
mod diagnostics;
mod handle;
mod helpers;
mod host;
mod realtime;
mod remote_join;
mod remote_spawn;
mod report;
mod spawner;
mod testing;

use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, io};

pub use builder::Builder;
pub use handle::Handle;
pub use report::ShutdownReport;
pub use spawner::{Refused, Spawner};

pub use crate::capacity::{Capacity, Footprint, UsageReport};
use crate::driver::Driver;
pub use crate::driver::HostWait;
pub use crate::sched::{Exhausted, RemoteJoinHandle, Resource, TaskCounts, Usage};
pub use crate::stack::StackMark;
use crate::step::{self, Step};
use crate::task::{self, JoinHandle, SpawnError};

/// A scheduler, a poller and timers, for one thread.
///
/// It is a plain value: it starts no thread, and its tasks run only inside
/// [`block_on`](Self::block_on), [`run`](Self::run) and its variants, and [`turn`](Self::turn).
/// Those panic if they are called from inside a task. While everything waits,
/// it uses no CPU. A process, or a thread, can have several.
///
/// Dropping it cancels its tasks and runs their destructors. A fiber that goes on ignoring its
/// cancellation is leaked with its stack, and reported on stderr.
///
/// ```
/// let runtime = onbeat::Runtime::new()?;
/// let mut sum = runtime.spawn(async { 1 + 2 })?;
/// assert_eq!(runtime.counts().ready, 1);
///
/// runtime.run();
/// assert_eq!(sum.try_join().unwrap()?, 3);
/// # std::io::Result::Ok(())
/// ```
#[doc(alias("LocalRuntime", "LocalSet"))]
pub struct Runtime {
    /// First, so that it is undone before the memory is freed.
    thread_changes: realtime::Changes,
    /// Never cloned. Suspended fibers point at it, so it must stay put when the runtime moves.
    pub(crate) driver: Rc<Driver>,
}

impl Runtime {
    /// A runtime with the default settings.
    ///
    /// # Errors
    ///
    /// If the system refuses the poller's few descriptors.
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Settings for a runtime.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// Runs `future`, and all tasks beside it, until it gives its output.
    ///
    /// The future may borrow. It is scheduled like a task of [normal](crate::Priority::NORMAL)
    /// priority, and a panic in it comes out of this call. Tasks that are still alive afterwards go
    /// on when the runtime is next driven.
    #[track_caller]
    pub fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        let site = Location::caller();
        self.driver.drive("block_on", |driver| driver.block_on(future, site))
    }

    /// Runs until every task has ended, which is at once if there are none, or until a handle says
    /// to [stop](Handle::stop).
    #[track_caller]
    pub fn run(&self) {
        self.driver.drive("run", |driver| driver.run_until_stopped(true));
    }

    /// Runs until a handle says to [stop](Handle::stop), even while there is no task.
    #[track_caller]
    pub fn run_until_stopped(&self) {
        self.driver.drive("run_until_stopped", |driver| driver.run_until_stopped(false));
    }

    /// Runs for `span`, whether or not there is any task. What is due at its very end still runs.
    ///
    /// On a [virtual clock](Builder::virtual_clock) this takes no longer than the tasks' work, and
    /// the clock ends exactly `span` later, unless a poll was [charged](crate::time::advance) past
    /// that.
    #[track_caller]
    pub fn run_for(&self, span: Duration) {
        self.driver.drive("run_for", |driver| driver.run_for(span));
    }

    /// Runs until no task is ready, no timer is due and no I/O has arrived. It never sleeps.
    ///
    /// A timer with a very short period is due again each time that its task has run. So once all
    /// remaining work goes back to timers that came due during this call, directly or through the
    /// tasks that they woke, it serves those 16 more times and returns. On a
    /// [virtual clock](Builder::virtual_clock), that is 65,536 times. I/O, and wakes and commands
    /// from other threads, always count as new work.
    #[track_caller]
    pub fn run_until_idle(&self) {
        self.driver.drive("run_until_idle", Driver::run_until_idle);
    }

    /// Makes one turn of the loop, and returns how many times it polled a task.
    ///
    /// If no task is ready, it waits up to `timeout` for one: not at all for zero, and with `None`
    /// for as long as there is any task. Then it makes at most as many polls as there are ready
    /// tasks, most urgent first. So it returns even if tasks keep waking themselves.
    #[track_caller]
    pub fn turn(&self, timeout: Option<Duration>) -> usize {
        self.driver.drive("turn", |driver| driver.turn(timeout))
    }

    /// Calls `work` inside this runtime, without running any task. There, [`task::Builder`] and the
    /// `spawn` functions spawn on this runtime.
    ///
    /// ```
    /// use onbeat::{Priority, Runtime, task};
    ///
    /// let runtime = Runtime::new()?;
    /// runtime.enter(|| task::Builder::new().priority(Priority::HIGH).spawn(async {}))?;
    /// runtime.run();
    /// # std::io::Result::Ok(())
    /// ```
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        self.driver.enter(work)
    }

    /// Starts an async task on this runtime. See [`task::spawn`].
    #[track_caller]
    pub fn spawn<F: Future + 'static>(
        &self,
        future: F,
    ) -> Result<JoinHandle<F::Output>, SpawnError> {
        let builder = task::Builder::new();
        self.enter(|| builder.spawn(future))
    }

    /// Starts a fiber on this runtime. See [`fiber::spawn`](crate::fiber::spawn).
    #[track_caller]
    pub fn spawn_fiber<T: 'static>(
        &self,
        work: impl FnOnce() -> T + 'static,
    ) -> Result<JoinHandle<T>, SpawnError> {
        let builder = task::Builder::new();
        self.enter(|| builder.spawn_fiber(work))
    }

    /// Starts a step task on this runtime. See [`step::spawn`].
    #[track_caller]
    pub fn spawn_step(
        &self,
        step: impl FnMut(&mut step::Context<'_>) -> io::Result<Step> + 'static,
    ) -> Result<JoinHandle<io::Result<()>>, SpawnError> {
        let builder = task::Builder::new();
        self.enter(|| builder.spawn_step(step))
    }

    /// How many tasks are alive, ready and blocked.
    pub fn counts(&self) -> TaskCounts {
        self.driver.scheduler().counts()
    }

    /// How much is in use, and has been at most, of everything that a [`Capacity`] limits. The
    /// report allocates, and takes time in proportion to the peak.
    pub fn usage(&self) -> UsageReport {
        UsageReport::of(&self.driver)
    }

    /// How deep each fiber stack has ever been used. It looks for the lowest word that is not zero,
    /// which takes a few microseconds a stack.
    pub fn stack_marks(&self) -> Vec<StackMark> {
        self.driver.stacks().marks()
    }

    /// Cancels every task. They end when the runtime is next driven, and it can be used as before.
    pub fn cancel_all(&self) {
        self.enter(task::cancel_all);
    }

    /// Cancels every task, runs for up to `grace` while they clean up, and then ends the rest as
    /// dropping the runtime does. It returns as soon as no task is left.
    ///
    /// During the grace, [shields](crate::fiber::shield) hold and clean-up may spawn tasks.
    #[track_caller]
    #[doc(alias = "shutdown_timeout")]
    pub fn shutdown(self, grace: Duration) -> ShutdownReport {
        self.driver.drive("shutdown", |driver| driver.cancel_and_drain(grace));
        ShutdownReport {
            unfinished: self.driver.scheduler().live_tasks().map(|task| task.name()).collect(),
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.driver.shut_down();
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("tasks", &self.counts()).finish_non_exhaustive()
    }
}
