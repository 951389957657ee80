//! Fibers: blocking-style tasks, each on its own guarded stack.
//!
//! A fiber can suspend from any depth of calls, on any future, with [`wait`]. So it uses the same
//! operations as an async task, and [`Io`] lets libraries that expect [`std::io::Read`] and
//! [`std::io::Write`] run unchanged.
//!
//! ```
//! use std::time::Duration;
//!
//! use onbeat::{Runtime, fiber, time};
//!
//! let answer = Runtime::new()?.block_on(async {
//!     let fiber = fiber::spawn(|| {
//!         fiber::wait(time::sleep(Duration::from_millis(1)))?;
//!         std::io::Result::Ok(42)
//!     })?;
//!     fiber.await?
//! })?;
//! assert_eq!(answer, 42);
//! # std::io::Result::Ok(())
//! ```
//!
//! # Cancellation
//!
//! A fiber is never unwound from outside. Once it is cancelled, all its waits fail with
//! [`WaitError::Cancelled`], so it leaves through `?`, and its handle gets what it returns. A
//! [`shield`] lets it do I/O on the way out, and a [`timeout`] fails waits in the same manner.
//!
//! # Thread-locals
//!
//! Fibers share their thread's thread-locals. Do not suspend inside a scope that has lent one a
//! pointer into the stack, such as `scoped_tls::ScopedKey::set`: when two fibers interleave there,
//! that crate reads freed memory, as it does under every stackful library. Use
//! [task-locals](crate::task_local), or hold [`no_suspend`] there.
//!
//! Likewise, do not suspend inside a thread-local's `with`. The thread's end may destroy that value
//! while it is still in use: by the fiber, if the runtime lives in a thread-local too, or by a scoped
//! thread of a fiber that never ends.

mod error;
mod io;
mod limits;
mod scope;
mod scoped_spawn;
mod switch;
mod wait;
mod wait_rules;

pub use error::WaitError;
pub use io::Io;
pub use limits::{NoSuspend, TimedOut, no_suspend, shield, timeout, timeout_at};
pub use scope::{ScopedBuilder, scope};
pub use scoped_spawn::Scope;
pub(crate) use switch::{Fiber, check_overflow};
pub use wait::{checkpoint, sleep, wait, yield_now};

use crate::task::{Builder, JoinHandle, SpawnError};

/// Starts a fiber on the current runtime, at the spawning task's priority.
///
/// If it overflows its [stack](Builder::stack_size), the process aborts with the fiber's name.
///
/// # Errors
///
/// As for [`task::spawn`](crate::task::spawn), or if the system refuses another stack.
#[inline]
#[track_caller]
pub fn spawn<T: 'static>(work: impl FnOnce() -> T + 'static) -> Result<JoinHandle<T>, SpawnError> {
    Builder::new().spawn_fiber(work)
}

impl Builder {
    /// Starts a fiber. See [`fiber::spawn`](spawn).
    #[inline]
    pub fn spawn_fiber<F, T>(mut self, work: F) -> Result<JoinHandle<T>, SpawnError>
    where
        F: FnOnce() -> T + 'static,
        T: 'static,
    {
        self.spawn_as::<Fiber<F, T>>(work)
    }

    /// As [`spawn_fiber`](Self::spawn_fiber), waiting for a task's place and a stack as
    /// [`spawn_when_room`](Self::spawn_when_room) does.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no fiber was started, and `work` is dropped.
    pub async fn spawn_fiber_when_room<F, T>(self, work: F) -> Result<JoinHandle<T>, SpawnError>
    where
        F: FnOnce() -> T + 'static,
        T: 'static,
    {
        self.spawn_as_when_room::<Fiber<F, T>>(work).await
    }
}
