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
//! [`WaitError::Cancelled`], so it leaves through `?`, and its handle gets what it returns.
//!
//! # Thread-locals
//!
//! Fibers share their thread's thread-locals. Do not suspend inside a scope that has lent one a
//! pointer into the stack, such as `scoped_tls::ScopedKey::set`: when two fibers interleave there,
//! that crate reads freed memory, as it does under every stackful library.

mod error;
mod io;
mod switch;

use std::pin::pin;
use std::task::{Context, Poll};

pub use error::WaitError;
pub use io::Io;
use switch::{Fiber, Running};

use crate::driver;
use crate::task::{self, Builder, JoinHandle, SpawnError};

/// Starts a fiber on the current runtime, at the spawning task's priority.
///
/// If it overflows its [stack](Builder::stack_size), the process aborts with the fiber's name.
///
/// # Errors
///
/// As for [`task::spawn`], or if the system refuses another stack.
#[inline]
pub fn spawn<T: 'static>(work: impl FnOnce() -> T + 'static) -> Result<JoinHandle<T>, SpawnError> {
    Builder::new().spawn_fiber(work)
}

impl Builder {
    /// Starts a fiber. See [`fiber::spawn`](spawn).
    #[inline]
    pub fn spawn_fiber<F, T>(self, work: F) -> Result<JoinHandle<T>, SpawnError>
    where
        F: FnOnce() -> T + 'static,
        T: 'static,
    {
        // The closure and its result are copied a few times on the stack. Users size their stacks
        // for their own frames, so large ones get room on top.
        let carried = size_of::<F>() + size_of::<T>();
        let room = if carried > 1024 { carried.saturating_mul(16) } else { 0 };
        let asked = self.stack_size;
        self.spawn_body(|driver| {
            let bytes = asked.unwrap_or(driver.config.stack_size).saturating_add(room);
            Ok(Fiber::new(work, driver.stacks.reserve(bytes, switch::check_overflow)?))
        })
    }
}

/// Suspends the fiber until `future` is ready, and returns its output.
///
/// Completion beats cancellation: a fiber that is cancelled during the wait polls once more.
///
/// # Errors
///
/// If the fiber is cancelled or is unwinding from a panic, or the caller is not a fiber. The future
/// is then dropped.
#[inline]
pub fn wait<F: IntoFuture>(future: F) -> Result<F::Output, WaitError> {
    let mut future = pin!(future.into_future());
    let fiber = Running::get()?;
    if fiber.task().is_cancelled() {
        return Err(fail(&fiber));
    }
    let waker = fiber.task().waker();
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return Ok(output),
            Poll::Pending if fiber.task().is_cancelled() => return Err(WaitError::Cancelled),
            Poll::Pending => fiber.suspend()?,
        }
    }
}

/// Fails a wait. That uses up budget, so a fiber that ignores the errors cannot hold the thread.
#[cold]
fn fail(fiber: &Running) -> WaitError {
    let proceeds = driver::with_or_panic("a fiber", |driver| {
        driver.spend();
        driver.may_proceed()
    });
    if !proceeds {
        fiber.task().waker().wake_by_ref();
        let _is_unwinding = fiber.suspend();
    }
    WaitError::Cancelled
}

/// Goes to the back of this fiber's priority level. See [`task::yield_now`].
///
/// # Errors
///
/// As for [`wait`].
#[inline]
pub fn yield_now() -> Result<(), WaitError> {
    wait(task::yield_now())
}

/// Gives way only if something more urgent is due, or the time slice is used up. A long
/// computation can call it from any depth. See [`task::checkpoint`].
///
/// # Errors
///
/// As for [`wait`].
#[inline]
pub fn checkpoint() -> Result<(), WaitError> {
    wait(task::checkpoint())
}
