//! Async tasks, and what all three task forms share: options, handles and ways to give way.

mod builder;
mod give_way;

use std::time::Instant;

pub use builder::Builder;
pub use give_way::{checkpoint, yield_now};

use crate::driver;
pub use crate::sched::{JoinError, JoinHandle, SpawnError, TaskError, TaskRef};
use crate::sched::{Task, Time};

/// Starts an async task on the current runtime, at the spawning task's priority.
///
/// The future need not be `Send`. It first runs when the spawning task gives way.
/// [`Builder`] sets options.
///
/// # Errors
///
/// If this thread is not inside a runtime, or that is shutting down.
#[inline]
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
    running().map(TaskRef::new)
}

/// Gives the running task an absolute deadline, or with `None` takes it away.
///
/// It overrides a [relative one](Builder::deadline), and lasts however often the task waits. It
/// counts as missed once, if it has passed when the task waits or sets another.
///
/// # Panics
///
/// Outside a task.
#[track_caller]
pub fn set_deadline(deadline: Option<Instant>) {
    let task = running().expect("`task::set_deadline` was called outside a task");
    driver::with_or_panic("`task::set_deadline`", |driver| {
        let now = driver.sched.clock.now();
        driver.sched.edit_deadline(task, |job| job.set_absolute(deadline.map(Time::from), now));
    });
}

#[inline]
fn running() -> Option<Task> {
    driver::with(|driver| driver?.sched.current())
}
