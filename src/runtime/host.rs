//! Running inside another event loop.

use std::time::Duration;
use std::{io, ptr};

use super::{HostWait, Runtime};
use crate::driver::{self, Driver};

impl Runtime {
    /// Readies the runtime for its host to wait on its descriptor, and says whether to wait at all.
    ///
    /// On Unix the runtime implements `AsFd`. After this call, I/O, timers, wakes and commands from
    /// other threads, and whatever the host's own callbacks spawn or wake, all make that descriptor
    /// readable. Never read it: make a turn, and then prepare again. Windows has no such
    /// descriptor: there, [set a wake callback](Self::set_wake_callback).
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
    ///
    /// # Panics
    ///
    /// Inside a task, or inside this runtime's [`enter`](Self::enter), where wakes are silent.
    #[track_caller]
    pub fn prepare_wait(&self) -> HostWait {
        let is_entered = driver::with(|outer| outer.is_some_and(|it| ptr::eq(it, &*self.driver)));
        assert!(
            !is_entered,
            "`prepare_wait` was called from inside its own runtime, whose descriptor would stay \
             silent: put `enter` around each of the host's callbacks, not around its loop"
        );
        self.driver.host_is_back();
        self.driver.drive("prepare_wait", Driver::prepare_wait)
    }

    /// Calls `wake` in place of the descriptor becoming readable, on every platform. This suits
    /// Windows, and any host that can be sent a message but cannot wait on a descriptor.
    ///
    /// After each [`prepare_wait`](Self::prepare_wait) that says to wait, a thread of the runtime
    /// calls `wake` at most once, as soon as a turn is due. It should only tell the host to make
    /// one. Replacing the callback or dropping the runtime waits for a call that is under way, so
    /// `wake` must not wait for the host's thread. Prepare again after this call.
    ///
    /// ```
    /// use std::sync::mpsc;
    /// use std::time::Duration;
    ///
    /// use onbeat::runtime::HostWait;
    ///
    /// let (post, messages) = mpsc::channel();
    /// let runtime = onbeat::Runtime::new()?;
    /// runtime.set_wake_callback(move || _ = post.send("turn"))?;
    /// let nap = runtime.spawn(async { onbeat::time::sleep(Duration::from_millis(5)).await })?;
    /// while !nap.is_finished() {
    ///     if let HostWait::Idle { .. } = runtime.prepare_wait() {
    ///         messages.recv().unwrap();
    ///     }
    ///     runtime.turn_within(Duration::from_millis(2));
    /// }
    /// # std::io::Result::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// The system refused the thread.
    #[track_caller]
    pub fn set_wake_callback(&self, wake: impl Fn() + Send + 'static) -> io::Result<()> {
        self.driver.drive("set_wake_callback", |driver| driver.reactor().start_poller_thread(wake))
    }

    /// Runs tasks, most urgent first, until none is ready or `budget` is used up, and returns how
    /// many times it polled one. It never sleeps. It overruns the budget by at most one poll, and
    /// makes one even with none, so that a host that is always late still makes progress.
    #[track_caller]
    pub fn turn_within(&self, budget: Duration) -> usize {
        self.driver.host_is_back();
        self.driver.drive("turn_within", |driver| driver.turn_within(budget))
    }
}

#[cfg(unix)]
crate::sys::impl_descriptor!(for Runtime, |this| this.driver.reactor().registry);
