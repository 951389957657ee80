//! What a pool's workers and handles share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::local_queue::{LocalQueue, Origin};
use super::stealer::Stealer;
use crate::driver;
use crate::driver::inject::{Command, Destination};
use crate::runtime;
use crate::sched::Priority;
use crate::util::{Notify, QueueError};

type Unparker = Box<dyn Fn() + Send + Sync>;

pub(super) struct Shared {
    pub(super) stealer: Stealer<Command, Unparker>,
    pub(super) runtimes: Vec<runtime::Handle>,
    /// Set when the pool is closed.
    pub(super) grace: OnceLock<Duration>,
}

impl Shared {
    pub(super) fn new(workers: Vec<(runtime::Handle, LocalQueue<Command>)>) -> Self {
        let (runtimes, local_queues): (Vec<_>, Vec<_>) = workers.into_iter().unzip();
        let unparkers = runtimes.iter().map(|runtime| {
            let waker = runtime.queues.loop_waker();
            Box::new(move || waker.wake()) as Unparker
        });
        Self {
            stealer: Stealer::new(local_queues.into_iter().zip(unparkers)),
            runtimes,
            grace: OnceLock::new(),
        }
    }

    /// Refuses all new work, and then stops the workers.
    pub(super) fn close(&self, grace: Duration) {
        if self.grace.set(grace).is_ok() {
            self.stealer.close();
            for runtime in &self.runtimes {
                runtime.queues.close();
            }
            for runtime in &self.runtimes {
                runtime.stop();
            }
        }
    }
}

impl Destination for Shared {
    fn send(&self, priority: Priority, command: Command) -> Result<(), (QueueError, Command)> {
        self.stealer.place(priority, command)
    }

    fn room(&self, priority: Priority) -> &Notify {
        self.stealer.room(priority)
    }

    fn subscribe_to_room(&self, priority: Priority) -> bool {
        self.stealer.subscribe_to_room(priority)
    }

    fn is_fixed(&self) -> bool {
        self.runtimes.iter().any(|runtime| runtime.queues.is_fixed())
    }

    fn wants_times(&self) -> bool {
        self.runtimes.iter().any(|runtime| runtime.queues.wants_times())
    }
}

/// One worker's local queue, for that worker's own tasks. When it is full, work goes to any other.
pub(super) struct ThisWorker {
    pub(super) shared: Arc<Shared>,
    pub(super) index: usize,
}

impl Destination for ThisWorker {
    #[inline]
    fn send(&self, priority: Priority, command: Command) -> Result<(), (QueueError, Command)> {
        let stealer = &self.shared.stealer;
        let waker = self.shared.runtimes[self.index].queues.loop_waker();
        let origin = driver::with(|driver| match driver.map(driver::Driver::scheduler) {
            // On the worker's own thread, setting its flag saves a remote wake.
            Some(sched) if waker.belongs_to(sched) => {
                sched.set_has_remote_work(true);
                Origin::Local
            }
            _ => Origin::Remote,
        });
        match stealer.push(self.index, priority, origin, command) {
            Err((QueueError::WouldBlock, command)) => stealer.place(priority, command),
            pushed => pushed,
        }
    }

    fn room(&self, priority: Priority) -> &Notify {
        self.shared.room(priority)
    }

    fn subscribe_to_room(&self, priority: Priority) -> bool {
        self.shared.subscribe_to_room(priority)
    }

    fn is_fixed(&self) -> bool {
        self.shared.is_fixed()
    }

    fn wants_times(&self) -> bool {
        self.shared.wants_times()
    }
}
