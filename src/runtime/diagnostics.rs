//! The settings that switch diagnostics on, and the owner's way to read them.

use std::time::Duration;

use super::{Builder, Runtime};
use crate::diagnostics::{self, DeadlineMiss, Dump, LongPoll, Metrics, Trace};

impl Builder {
    /// Keeps each task's spawn site, and what it waits for and since when, for a
    /// [dump](diagnostics::dump). Every other diagnostic implies this.
    ///
    /// It reads the clock at each wake and twice a poll, and takes about 600 bytes a task.
    pub fn task_details(mut self) -> Self {
        self.diagnostics.task_details = true;
        self
    }

    /// Keeps [metrics](diagnostics::metrics) for each priority and each task name. The first task
    /// of a name allocates 10 KB; with a [fixed capacity](Self::capacity), 2.6 MB is made up front.
    pub fn metrics(mut self) -> Self {
        self.diagnostics.metrics = true;
        self
    }

    /// Keeps the newest `events` for a [trace](diagnostics::trace), in 72 bytes each. One is a poll
    /// with the wait before it, a missed deadline, or a task's end. Recording allocates nothing.
    pub fn flight_recorder(mut self, events: usize) -> Self {
        self.diagnostics.recorded_events = Some(events);
        self
    }

    /// Calls `hook` after each poll that held the thread for longer than `limit` without a
    /// [checkpoint](crate::task::checkpoint). The time is the clock's, so it includes any for which
    /// the system ran something else.
    ///
    /// The hook runs between two polls, inside the runtime and outside any task. A panic in it goes
    /// to [`on_panic`](Self::on_panic).
    pub fn on_long_poll(mut self, limit: Duration, hook: impl Fn(&LongPoll) + 'static) -> Self {
        self.diagnostics.on_long_poll = Some((limit, Box::new(hook)));
        self
    }

    /// Calls `hook` when a job's [deadline](crate::task::Builder::deadline) has passed, whether or
    /// not the job ends. If its task is running, or is the next to run, that is after its poll. It
    /// runs as the hook of [`on_long_poll`](Self::on_long_poll) does.
    pub fn on_deadline_miss(mut self, hook: impl Fn(&DeadlineMiss) + 'static) -> Self {
        self.diagnostics.on_deadline_miss = Some(Box::new(hook));
        self
    }

    /// Starts a thread that calls `hook` while a poll is still stuck, once it has held the thread
    /// for `limit` without a checkpoint. The limit is at least 100 µs, and always in real time.
    ///
    /// Each such stretch is reported once, with the first 256 bytes of the task's name. The thread
    /// wakes about once a `limit` while tasks run, and not at all while none does.
    pub fn watchdog(
        mut self,
        limit: Duration,
        hook: impl FnMut(&LongPoll) + Send + 'static,
    ) -> Self {
        self.diagnostics.watchdog = Some((limit, Box::new(hook)));
        self
    }
}

impl Runtime {
    /// This runtime's [`diagnostics::metrics`].
    ///
    /// # Panics
    ///
    /// If it was not built with [`metrics`](Builder::metrics).
    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        self.enter(diagnostics::metrics)
    }

    /// This runtime's [`diagnostics::dump`].
    pub fn dump(&self) -> Dump {
        self.enter(diagnostics::dump)
    }

    /// This runtime's [`diagnostics::trace`].
    ///
    /// # Panics
    ///
    /// If it was not built with a [`flight_recorder`](Builder::flight_recorder).
    #[track_caller]
    pub fn trace(&self) -> Trace {
        self.enter(diagnostics::trace)
    }
}
