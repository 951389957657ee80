//! Scopes that change how a fiber's waits end: timeouts, shields, and the ban on suspending.

use std::marker::PhantomData;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::switch::Running;
use super::wait_rules::WaitRules;
use crate::sched::{TaskRef, Time};

/// Runs `work`, whose waits fail with [`WaitError::TimedOut`](super::WaitError::TimedOut) once
/// `duration` has passed. Timeouts nest, and the earliest is in force.
///
/// `work` is not interrupted: it sees the error and returns. Once one wait has failed, all its
/// later ones do, so a library that swallows the error cannot go on waiting.
///
/// ```
/// use std::time::Duration;
///
/// use onbeat::{fiber, time};
///
/// # let runtime = onbeat::Runtime::new()?;
/// # let fiber = runtime.spawn_fiber(|| {
/// let slow = || fiber::wait(time::sleep(Duration::from_secs(60)));
/// assert!(fiber::timeout(Duration::from_millis(1), slow).is_err());
/// # })?;
/// # runtime.block_on(fiber)?;
/// # std::io::Result::Ok(())
/// ```
///
/// # Errors
///
/// If a wait failed after this timeout had passed. The error holds what `work` returned.
pub fn timeout<T>(duration: Duration, work: impl FnOnce() -> T) -> Result<T, TimedOut<T>> {
    within(crate::time::after(duration), work)
}

/// As [`timeout`], until `deadline`.
pub fn timeout_at<T>(deadline: Instant, work: impl FnOnce() -> T) -> Result<T, TimedOut<T>> {
    within(deadline.into(), work)
}

fn within<T>(deadline: Time, work: impl FnOnce() -> T) -> Result<T, TimedOut<T>> {
    let Some(scope) = RulesGuard::new(|rules| rules.deadline = rules.deadline.min(deadline)) else {
        return Ok(work());
    };
    let output = work();
    match scope.fiber.rules().timed_out_at {
        Some(failed_at) if failed_at >= deadline => Err(TimedOut(output)),
        _ => Ok(output),
    }
}

/// Runs `work` with its waits safe from the fiber's cancellation and from the timeouts around it,
/// for clean-up that needs I/O. Both hold again afterwards.
///
/// A [`timeout`] inside it works, and is wise. Dropping the runtime, or the end of its
/// [grace](crate::Runtime::shutdown), overrides every shield.
pub fn shield<T>(work: impl FnOnce() -> T) -> T {
    let _scope = RulesGuard::new(|rules| {
        *rules = WaitRules { is_shielded: true, forbidden: rules.forbidden, ..WaitRules::NONE }
    });
    work()
}

/// Puts the outer rules back when it is dropped.
struct RulesGuard {
    fiber: Running,
    outer: WaitRules,
}

impl RulesGuard {
    /// `None` outside a fiber, where every wait fails anyway.
    fn new(edit: impl FnOnce(&mut WaitRules)) -> Option<Self> {
        let fiber = Running::get().ok()?;
        let outer = fiber.rules();
        fiber.edit_rules(edit);
        Some(Self { fiber, outer })
    }
}

impl Drop for RulesGuard {
    fn drop(&mut self) {
        let outer = self.outer;
        self.fiber.edit_rules(|rules| {
            // A failure counts for the outer timeout if that had passed too.
            let inner_failure = rules.timed_out_at.filter(|&failed_at| failed_at >= outer.deadline);
            *rules = WaitRules {
                timed_out_at: outer.timed_out_at.or(inner_failure),
                forbidden: rules.forbidden,
                ..outer
            };
        });
    }
}

/// A fiber's [`timeout`] passed. Holds what the closure returned, such as its partial progress. As
/// an [`io::Error`] it has the kind `TimedOut`.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("timed out")]
pub struct TimedOut<T>(pub T);

impl<T> fmt::Debug for TimedOut<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TimedOut(..)")
    }
}

impl<T> From<TimedOut<T>> for io::Error {
    fn from(_: TimedOut<T>) -> Self {
        io::ErrorKind::TimedOut.into()
    }
}

/// Forbids this fiber to suspend, until the guard is dropped.
///
/// Meanwhile every wait fails with [`WaitError::Forbidden`](super::WaitError::Forbidden), even one
/// that would not have had to suspend, so the mistake shows at once. Hold it while other tasks must
/// not run: with a `std` mutex locked, a `RefCell` borrowed, or a scoped thread-local set.
pub fn no_suspend() -> NoSuspend {
    let fiber = Running::get().ok();
    if let Some(fiber) = &fiber {
        fiber.edit_rules(|rules| rules.forbidden += 1);
    }
    NoSuspend { fiber: fiber.map(|fiber| TaskRef::new(fiber.task())), stays_on_thread: PhantomData }
}

/// The guard of [`no_suspend`]. It must be dropped by the fiber that made it.
#[derive(Debug)]
#[must_use = "the fiber may suspend again as soon as the guard is dropped"]
pub struct NoSuspend {
    fiber: Option<TaskRef>,
    stays_on_thread: PhantomData<*const ()>,
}

impl Drop for NoSuspend {
    fn drop(&mut self) {
        if let Ok(fiber) = Running::get()
            && self.fiber == Some(TaskRef::new(fiber.task()))
        {
            fiber.edit_rules(|rules| rules.forbidden -= 1);
        }
    }
}
