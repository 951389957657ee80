//! The runtime, which its owner drives.

mod builder;
mod diagnostics;
#[path = "remote_spawn.rs"]
mod forms;
mod handle;
mod helpers;
mod host;
mod realtime;
mod remote_join;
mod report;
mod spawner;
mod testing;

use std::panic::Location;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, io};

pub use builder::Builder;
pub use handle::Handle;
pub use report::ShutdownReport;
pub use spawner::{Refused, Spawner};

use crate::driver::Driver;
pub use crate::driver::{Capacity, Footprint, HostWait, StackMark, UsageReport};
use crate::sched::Time;
pub use crate::sched::{Exhausted, RemoteJoinHandle, Resource, TaskCounts, Usage};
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
        let (sched, site) = (&self.driver.sched, Location::caller());
        self.driver.drive("block_on", || {
            let mut future = pin!(future.into_future());
            let root = sched.add_root(site);
            loop {
                self.driver.run_until_turn_of(root);
                if let Some(output) = sched.run_root(root, future.as_mut()) {
                    return output;
                }
            }
        })
    }

    /// Runs until every task has ended, which is at once if there are none, or until a handle says
    /// to [stop](Handle::stop).
    #[track_caller]
    pub fn run(&self) {
        let driver = &self.driver;
        driver.drive("run", || driver.run_until_stopped(&|| driver.sched.has_tasks()));
    }

    /// Runs until a handle says to [stop](Handle::stop), even while there is no task.
    #[track_caller]
    pub fn run_until_stopped(&self) {
        self.driver.drive("run_until_stopped", || self.driver.run_until_stopped(&|| true));
    }

    /// Runs for `span`, whether or not there is any task. What is due at its very end still runs.
    ///
    /// On a [virtual clock](Builder::virtual_clock) this takes no longer than the tasks' work, and
    /// the clock ends exactly `span` later, unless a poll was [charged](crate::time::advance) past
    /// that.
    #[track_caller]
    pub fn run_for(&self, span: Duration) {
        let driver = &self.driver;
        driver.drive("run_for", || driver.run_through(driver.sched.clock.now() + span));
    }

    /// Runs until no task is ready, no timer is due and no I/O has arrived. It never sleeps.
    ///
    /// On the real clock, a timer with a very short period is due again each time that its task has
    /// run. So once all remaining work goes back to timers that came due during this call, it serves
    /// those 16 more times and returns.
    #[track_caller]
    pub fn run_until_idle(&self) {
        self.driver.drive("run_until_idle", || self.driver.run_until_idle());
    }

    /// Makes one turn of the loop, and returns how many times it polled a task.
    ///
    /// If no task is ready, it waits up to `timeout` for one: not at all for zero, and with `None`
    /// for as long as there is any task. Then it makes at most as many polls as there are ready
    /// tasks, most urgent first. So it returns even if tasks keep waking themselves.
    #[track_caller]
    pub fn turn(&self, timeout: Option<Duration>) -> usize {
        let driver = &self.driver;
        driver.drive("turn", || {
            if !driver.poll_events_now() {
                match timeout {
                    Some(Duration::ZERO) => {}
                    Some(timeout) => driver.idle(driver.sched.clock.last() + timeout),
                    None if driver.sched.has_tasks() => driver.idle(Time::NEVER),
                    None => {}
                }
            }
            driver.run_round()
        })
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
        let output = self.driver.enter(work);
        self.driver.alert_host();
        output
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
        self.driver.sched.counts()
    }

    /// How much is in use, and has been at most, of everything that a [`Capacity`] limits. The
    /// report allocates, and takes time in proportion to the peak.
    pub fn usage(&self) -> UsageReport {
        self.driver.usage()
    }

    /// How deep each fiber stack has ever been used. It looks for the lowest word that is not zero,
    /// which takes a few microseconds a stack.
    pub fn stack_marks(&self) -> Vec<StackMark> {
        self.driver.stacks.marks()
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
    pub fn shutdown(self, grace: Duration) -> ShutdownReport {
        let sched = &self.driver.sched;
        self.driver.drive("shutdown", || {
            self.driver.close_injector();
            sched.cancel_all();
            let limit = sched.clock.now() + grace;
            while sched.has_tasks() && sched.clock.now() < limit {
                if self.driver.run_ready_until(limit) == 0 {
                    self.driver.idle(limit);
                }
            }
            // A task that only has to be dropped ends in time, even if others took the whole grace.
            sched.level_all();
            self.driver.run_round();
        });
        ShutdownReport { unfinished: sched.live_names() }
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
