//! Async tasks, and what all three task forms share: options, handles and ways to yield.

mod backpressure;
mod builder;
mod cooperative;
mod failure;
mod form;
mod group;
mod lend;
mod local;
mod scope;
mod token;
mod yielding;

use std::time::Instant;

pub use builder::Builder;
pub use cooperative::{Cooperative, cooperative};
pub use failure::{Failure, Failures};
pub(crate) use form::{AsyncTask, Spawnable, no_resources};
pub use group::Group;
pub use local::LocalKey;
pub use scope::{Scope, scope};
pub use yielding::{checkpoint, yield_now};

use crate::driver;
use crate::sched::Time;
pub use crate::sched::{
    AccessError, CancelToken, JoinError, JoinHandle, SpawnError, TaskError, TaskRef,
};

/// Starts an async task on the current runtime, at the spawning task's priority.
///
/// The future need not be `Send`. It first runs when the spawning task yields.
/// [`Builder`] sets options.
///
/// # Errors
///
/// If this thread is not inside a runtime, or that is shutting down.
#[doc(alias = "spawn_local")]
#[inline]
#[track_caller]
pub fn spawn<F: Future + 'static>(future: F) -> Result<JoinHandle<F::Output>, SpawnError> {
    Builder::new().spawn(future)
}

/// The running task, or `None` outside any. The future of `block_on` counts as a task.
///
/// ```
/// use onbeat::{Priority, task};
///
/// onbeat::Runtime::new()?.block_on(async {
///     let me = task::current().expect("inside a task");
///     me.set_priority(Priority::HIGH)?;
///     assert_eq!(me.priority()?, Priority::HIGH);
///     std::io::Result::Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
pub fn current() -> Option<TaskRef> {
    driver::with(|driver| driver?.current_task().map(TaskRef::new))
}

/// Cancels every task of the current runtime, the caller too, but not the future of `block_on`.
/// Tasks that are spawned afterwards run as usual.
///
/// # Panics
///
/// Outside a runtime.
#[track_caller]
pub fn cancel_all() {
    driver::with_or_panic("`task::cancel_all`", |driver| driver.scheduler().cancel_all());
}

/// Gives the running task an absolute deadline, or with `None` takes it away.
///
/// It overrides a [relative one](Builder::deadline), and lasts however often the task waits. It
/// counts as missed once, if it passes before the task sets another.
///
/// # Panics
///
/// Outside a task.
#[track_caller]
pub fn set_deadline(deadline: Option<Instant>) {
    let is_set = driver::with(|driver| {
        let (task, now) = (driver?.current_task()?, driver?.clock().now());
        task.edit_deadline(|job| job.set_absolute(deadline.map(Time::from), now));
        Some(())
    });
    is_set.expect("`task::set_deadline` was called outside a task");
}
