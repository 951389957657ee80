//! Step tasks: callbacks that keep their own state, and are handed their resume point and the time.
//!
//! A step does a little work, tells its [`Context`] what it waits for, and answers with a [`Step`]
//! or an error. The runtime keeps the records of the waits, so a step task needs no stack.
//!
//! ```
//! use std::time::Duration;
//!
//! use onbeat::Runtime;
//! use onbeat::step::Step;
//!
//! let runtime = Runtime::new()?;
//! let mut handle = runtime.spawn_step(|cx| match cx.resume_point() {
//!     0 => {
//!         cx.wait_for(Duration::from_millis(1));
//!         cx.resume_at(1);
//!         Ok(Step::Wait)
//!     }
//!     _ => {
//!         println!("woken at {} ms since 1970", cx.wall_clock_ms());
//!         Ok(Step::Done)
//!     }
//! })?;
//! runtime.run();
//! assert!(matches!(handle.try_join(), Some(Ok(Ok(())))));
//! # std::io::Result::Ok(())
//! ```

mod body;
mod context;
mod operation;
mod waits;

use std::io;

pub(crate) use body::StepTask;
pub use context::Context;

use crate::task::{Builder, JoinHandle, SpawnError};

/// A step's answer, unless that is an error, which ends the task and goes to its handle. Like any
/// output, it is dropped if the task is detached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Call me again after the other ready tasks of my priority.
    Yield,
    /// Call me again when the first thing that I asked for in this call has happened, at my next
    /// [tick](Context::every), or when I am [woken](crate::task::TaskRef::wake).
    Wait,
    /// I have finished.
    Done,
}

/// Starts a step task on the current runtime, at the spawning task's priority.
///
/// To wake or remove it from any task, use the [`TaskRef`](crate::task::TaskRef) of its handle or
/// of its [context](Context::task).
///
/// # Errors
///
/// As for [`task::spawn`](crate::task::spawn).
#[inline]
#[track_caller]
pub fn spawn(
    step: impl FnMut(&mut Context<'_>) -> io::Result<Step> + 'static,
) -> Result<JoinHandle<io::Result<()>>, SpawnError> {
    Builder::new().spawn_step(step)
}

impl Builder {
    /// Starts a step task. See [`step::spawn`](spawn).
    #[inline]
    pub fn spawn_step(
        mut self,
        step: impl FnMut(&mut Context<'_>) -> io::Result<Step> + 'static,
    ) -> Result<JoinHandle<io::Result<()>>, SpawnError> {
        self.spawn_as::<StepTask<_>>(step)
    }

    /// As [`spawn_step`](Self::spawn_step), waiting for room as
    /// [`spawn_when_room`](Self::spawn_when_room) does.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no task was started, and `step` is dropped.
    pub async fn spawn_step_when_room<F>(
        self,
        step: F,
    ) -> Result<JoinHandle<io::Result<()>>, SpawnError>
    where
        F: FnMut(&mut Context<'_>) -> io::Result<Step> + 'static,
    {
        self.spawn_as_when_room::<StepTask<F>>(step).await
    }
}
