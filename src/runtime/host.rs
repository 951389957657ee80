//! Running inside another event loop.

use std::time::Duration;

use super::{HostWait, Runtime};

impl Runtime {
    /// Readies the runtime for its host to wait on its descriptor, and says whether to wait at all.
    ///
    /// On Unix the runtime implements `AsFd`. After this call, I/O, timers, wakes and commands from
    /// other threads, and whatever the host's own callbacks spawn or wake, all make that descriptor
    /// readable. Never read it: make a turn, and then prepare again.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use onbeat::Runtime;
    /// use onbeat::runtime::HostWait;
    ///
    /// fn host_iteration(runtime: &Runtime, wait_readable: impl Fn(&Runtime, Option<Duration>)) {
    ///     if let HostWait::Idle { timeout } = runtime.prepare_wait() {
    ///         wait_readable(runtime, timeout);
    ///     }
    ///     runtime.turn_within(Duration::from_millis(2));
    /// }
    /// ```
    #[track_caller]
    pub fn prepare_wait(&self) -> HostWait {
        self.driver.drive("prepare_wait", || self.driver.prepare_wait())
    }

    /// Runs tasks, most urgent first, until none is ready or `budget` is used up, and returns how
    /// many times it polled one. It never sleeps. It overruns the budget by at most one poll, and
    /// makes one even with none, so that a host that is always late still makes progress.
    #[track_caller]
    pub fn turn_within(&self, budget: Duration) -> usize {
        let driver = &self.driver;
        driver.drive("turn_within", || {
            let limit = driver.sched.clock.now() + budget;
            let mut polls = 0;
            while (polls == 0 || driver.sched.clock.now() < limit) && driver.look_now() {
                polls += driver.run_one() + driver.run_ready_until(limit);
            }
            polls
        })
    }
}

#[cfg(unix)]
crate::sys::impl_descriptor!(for Runtime, |this| this.driver.reactor.registry);
