//! Tasks that borrow from a fiber's stack.

use std::io;

use super::WaitError;
use super::scoped_spawn::{self, Scope};
use super::switch::{Fiber, Running, is_unwinding};
use crate::step::{self, Step, StepTask};
use crate::task::{AsyncTask, Builder, JoinHandle, SpawnError};

/// Runs `body`, which can start tasks that borrow from this fiber, and waits until they have all
/// ended. They are real tasks, of any form and priority, and the scope allocates nothing.
///
/// ```
/// use onbeat::fiber;
///
/// # let runtime = onbeat::Runtime::new()?;
/// # let fiber = runtime.spawn_fiber(|| {
/// let (mut left, mut right) = (0, 0);
/// fiber::scope(|scope| {
///     scope.spawn(async { left = 1 })?;
///     scope.spawn_fiber(|| right = 2)?;
///     std::io::Result::Ok(())
/// })??;
/// assert_eq!(left + right, 3);
/// # std::io::Result::Ok(()) })?;
/// # runtime.block_on(fiber)??;
/// # std::io::Result::Ok(())
/// ```
///
/// A child cannot borrow a local of `body`, which is gone before the wait:
///
/// ```compile_fail,E0373
/// onbeat::fiber::scope(|scope| {
///     let local = 7;
///     scope.spawn_fiber(|| local + 1).is_ok()
/// });
/// ```
///
/// The scope cannot leave `body`, as its result, in a child's output or in a task outside it:
///
/// ```compile_fail
/// onbeat::fiber::scope(|scope| scope);
/// ```
///
/// ```compile_fail
/// onbeat::fiber::scope(|scope| scope.spawn(async move { scope }));
/// ```
///
/// ```compile_fail,E0521
/// onbeat::fiber::scope(|scope| onbeat::spawn(async move { scope.cancel() }));
/// ```
///
/// A handle whose output borrows keeps the borrow:
///
/// ```compile_fail,E0505
/// let text = String::new();
/// let handle = onbeat::fiber::scope(|scope| scope.spawn(async { text.as_str() }));
/// drop(text);
/// drop(handle);
/// ```
///
/// # Errors
///
/// If the fiber is cancelled or times out before the children have ended, they are cancelled, and
/// this fails once they are gone. If the fiber cannot suspend at all, `body` is not called.
///
/// # Panics
///
/// If `body` does, after the children have been cancelled and have ended. A child's panic goes to
/// its handle, as any task's does.
pub fn scope<'env, R>(
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
) -> Result<R, WaitError> {
    let fiber = Running::get()?;
    if fiber.rules().forbidden > 0 {
        return Err(WaitError::Forbidden);
    } else if is_unwinding() {
        return Err(WaitError::Panicking);
    }
    scoped_spawn::run(&fiber, body)
}

impl<'scope, 'env> Scope<'scope, 'env> {
    /// Starts an async task.
    #[track_caller]
    pub fn spawn<F: Future<Output: 'scope> + 'scope>(
        &'scope self,
        future: F,
    ) -> Result<JoinHandle<F::Output>, SpawnError> {
        self.with(Builder::new()).spawn(future)
    }

    /// Starts a fiber.
    #[track_caller]
    pub fn spawn_fiber<T: 'scope>(
        &'scope self,
        work: impl FnOnce() -> T + 'scope,
    ) -> Result<JoinHandle<T>, SpawnError> {
        self.with(Builder::new()).spawn_fiber(work)
    }

    /// Starts a step task.
    #[track_caller]
    pub fn spawn_step(
        &'scope self,
        step: impl FnMut(&mut step::Context<'_>) -> io::Result<Step> + 'scope,
    ) -> Result<JoinHandle<io::Result<()>>, SpawnError> {
        self.with(Builder::new()).spawn_step(step)
    }

    /// Starts the next task with these options.
    pub fn with(&'scope self, options: Builder) -> ScopedBuilder<'scope, 'env> {
        ScopedBuilder { scope: self, options }
    }

    /// Cancels the scope's tasks, and any that it starts later.
    pub fn cancel(&self) {
        self.cancel_children();
    }
}

/// The options of one task of a [`scope`].
#[derive(Debug)]
#[must_use = "a builder does nothing until it spawns"]
pub struct ScopedBuilder<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    options: Builder,
}

impl<'scope> ScopedBuilder<'scope, '_> {
    /// Starts an async task.
    pub fn spawn<F>(self, future: F) -> Result<JoinHandle<F::Output>, SpawnError>
    where
        F: Future<Output: 'scope> + 'scope,
    {
        self.scope.spawn_as::<AsyncTask<F>>(self.options, future)
    }

    /// Starts a fiber.
    pub fn spawn_fiber<T: 'scope>(
        self,
        work: impl FnOnce() -> T + 'scope,
    ) -> Result<JoinHandle<T>, SpawnError> {
        self.scope.spawn_as::<Fiber<_, T>>(self.options, work)
    }

    /// Starts a step task.
    pub fn spawn_step(
        self,
        step: impl FnMut(&mut step::Context<'_>) -> io::Result<Step> + 'scope,
    ) -> Result<JoinHandle<io::Result<()>>, SpawnError> {
        self.scope.spawn_as::<StepTask<_>>(self.options, step)
    }
}
