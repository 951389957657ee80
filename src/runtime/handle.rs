//! A runtime, as other threads see it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::{Runtime, Spawner};
use crate::driver::inject::CommandQueues;
use crate::driver::{self, Driver};

/// Lets any thread use a [`Runtime`]. It is a [`Spawner`], and can also cancel and stop.
///
/// A handle does not keep its runtime alive. Once that is gone, work is given back.
///
/// ```
/// let runtime = onbeat::Runtime::new()?;
/// let handle = runtime.handle();
///
/// let client = std::thread::spawn(move || {
///     let answer = handle.call(|| 6 * 7)?.join()?;
///     handle.stop();
///     std::io::Result::Ok(answer)
/// });
/// runtime.run_until_stopped();
/// assert_eq!(client.join().unwrap()?, 42);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Handle {
    spawner: Spawner,
    pub(crate) queues: Arc<CommandQueues>,
}

impl Handle {
    fn new(driver: &Driver) -> Self {
        let queues = Arc::clone(driver.injector().queues());
        Self { spawner: Spawner::new(queues.clone()), queues }
    }

    /// The handle of the runtime that this thread is inside.
    #[doc(alias = "try_current")]
    pub fn current() -> Option<Self> {
        driver::with(|driver| driver.map(Self::new))
    }

    /// Makes [`Runtime::run`] or [`Runtime::run_until_stopped`] return after at most one more poll,
    /// or the next of them at once. Tasks stay as they are. This needs no place in any queue.
    pub fn stop(&self) {
        self.queues.stop();
    }

    /// Cancels every task, and all that was sent before this call and is still queued. This needs
    /// no place in any queue.
    pub fn cancel_all(&self) {
        self.queues.cancel_all();
    }

    /// Whether the runtime has shut down, or is shutting down.
    pub fn is_closed(&self) -> bool {
        self.queues.is_closed()
    }
}

impl Deref for Handle {
    type Target = Spawner;

    fn deref(&self) -> &Spawner {
        &self.spawner
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("is_closed", &self.is_closed()).finish_non_exhaustive()
    }
}

impl Runtime {
    /// A handle for other threads.
    pub fn handle(&self) -> Handle {
        Handle::new(&self.driver)
    }
}
