//! The options of a task of any form.

use std::borrow::Cow;
use std::panic::Location;
use std::time::{Duration, Instant};

use super::form::{AsyncTask, Spawnable};
use crate::driver;
use crate::sched::{CancelToken, JoinHandle, Options, Priority, SpawnError};

/// Sets a task's options, and spawns it as an async task, a fiber or a step task.
///
/// ```
/// use std::time::Duration;
///
/// use onbeat::{Priority, task};
///
/// # onbeat::Runtime::new()?.block_on(async {
/// let control = task::Builder::new()
///     .name("control")
///     .priority(Priority::HIGH)
///     .deadline(Duration::from_micros(500))
///     .spawn(async { "done" })?;
/// assert_eq!(control.await?, "done");
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it spawns"]
pub struct Builder {
    pub(crate) options: Options,
    pub(crate) stack_size: Option<usize>,
}

impl Default for Builder {
    #[inline]
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// No name, no deadline, and the spawning task's priority. [Reports](crate::diagnostics) give
    /// this call as the task's spawn site.
    #[inline]
    #[track_caller]
    pub fn new() -> Self {
        Self { options: Options::at(Location::caller()), stack_size: None }
    }

    /// Names the task, for [diagnostics](crate::diagnostics) and the reports of a panic or a stack
    /// overflow.
    #[inline]
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.options.rare().name = Some(name.into());
        self
    }

    /// Sets the priority. By default a task has its parent's, or [`Priority::NORMAL`] if it is
    /// spawned from outside any task.
    #[inline]
    pub fn priority(mut self, priority: Priority) -> Self {
        self.options.priority = Some(priority);
        self
    }

    /// Gives each of the task's jobs this long from its release. Within a priority level, tasks
    /// with a deadline run earliest first, ties in FIFO order, and before the rest.
    ///
    /// For a task on an [interval](crate::time::interval), a job runs from a tick's due time to the
    /// next call of `tick`. Otherwise it runs from a wake to the next wait. A late job is not
    /// stopped; it is [counted](super::TaskRef::deadline_misses).
    #[inline]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.options.rare().deadline = Some(deadline);
        self
    }

    /// Starts the task with an absolute deadline, as [`set_deadline`](super::set_deadline) gives.
    #[inline]
    pub fn deadline_at(mut self, deadline: Instant) -> Self {
        self.options.rare().deadline_at = Some(deadline.into());
        self
    }

    /// Puts the task at the front of its level for its first turn, so the newest runs first. Tasks
    /// with a deadline still go before it, and keep their own order.
    #[inline]
    pub fn at_front(mut self) -> Self {
        self.options.rare().at_front = true;
        self
    }

    /// Cancels the task when `token` is cancelled. If that has happened, the task never starts.
    #[inline]
    pub fn cancel_on(mut self, token: &CancelToken) -> Self {
        self.options.rare().token = Some(token.clone());
        self
    }

    /// Sets the size of a fiber's stack in bytes, in place of the
    /// [runtime's default](crate::runtime::Builder::stack_size). The other forms have no stack.
    #[inline]
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Starts an async task. See [`task::spawn`](super::spawn).
    #[inline]
    pub fn spawn<F: Future + 'static>(
        mut self,
        future: F,
    ) -> Result<JoinHandle<F::Output>, SpawnError> {
        self.spawn_as::<AsyncTask<F>>(future)
    }

    #[inline]
    pub(crate) fn spawn_as<B: Spawnable + 'static>(
        &mut self,
        work: B::Work,
    ) -> Result<JoinHandle<B::Output>, SpawnError> {
        driver::with(|driver| {
            let driver = driver.ok_or(SpawnError::NoRuntime)?;
            let resources = B::reserve(driver, self.stack_size)?;
            driver.scheduler().spawn(&mut self.options, || B::new(work, resources))
        })
    }
}
