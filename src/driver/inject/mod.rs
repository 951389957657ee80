//! Spawns that come from other threads: through the runtime's own handles, and from its pool.
//!
//! This has the role of tokio's inject queue. What travels is a *command*: work that has not been
//! spawned yet, as a task never changes thread.

mod command;
mod queues;
mod receiver;

use std::cell::{Cell, OnceCell};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

pub(crate) use command::{Command, Destination, Placement, SpawnCommand};
pub(crate) use queues::{BYTES_PER_COMMAND, CommandQueues};
use receiver::CommandReceiver;

use super::Driver;
use crate::sched::{Body, Form, Outcome, OwnedScheduler, Priority, Task, Usage};

/// A source of commands beside the runtime's own queues.
pub(crate) trait WorkSource {
    /// Spawns what should be spawned now. Returns true to be called again before the next poll of a
    /// task. Otherwise it is called when it signals remote work, when nothing is ready, and between
    /// batches.
    fn poll(&self, driver: &Driver, is_between_batches: bool) -> bool;

    /// Refuses new commands, and drops those that are queued.
    fn close(&self, driver: &Driver);
}

pub(crate) struct Injector {
    commands: CommandReceiver,
    pool: OnceCell<Box<dyn WorkSource>>,
    /// For each priority, the commands that have been spawned and not yet polled.
    unpolled: [Cell<u32>; Priority::LEVELS],
}

impl Injector {
    pub(super) fn new(sched: OwnedScheduler, capacity: usize) -> Self {
        let (pool, unpolled) = Default::default();
        Self { commands: CommandReceiver::new(sched, capacity), pool, unpolled }
    }

    /// Allocates and touches a queue of `capacity` for each priority.
    pub(super) fn preallocate(&mut self, capacity: usize) -> io::Result<()> {
        self.commands.preallocate(capacity)
    }

    /// The side that handles keep.
    pub(crate) fn queues(&self) -> &Arc<CommandQueues> {
        self.commands.queues()
    }

    /// How many commands of each priority can wait.
    pub(crate) fn capacity(&self) -> usize {
        self.commands.capacity()
    }

    pub(crate) fn usage(&self) -> Usage {
        self.commands.usage()
    }

    pub(crate) fn join_pool(&self, source: Box<dyn WorkSource>) {
        assert!(self.pool.set(source).is_ok(), "a runtime is a worker of one pool");
    }

    /// Whether there is a handle. A pool's worker has one too.
    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        self.commands.is_in_use()
    }

    /// Set when a handle has asked the loop to stop, until a run ends for that.
    pub(super) fn stop_requested(&self) -> &Cell<bool> {
        self.commands.stop_requested()
    }

    /// Spawns the commands whose turn it is.
    #[inline(never)]
    pub(super) fn poll(&self, driver: &Driver, is_between_batches: bool) {
        driver.sched.set_has_remote_work(false);
        // In this order, so that the pool's worker knows whether it has anything else to do.
        self.commands.poll(driver);
        if self.pool.get().is_some_and(|pool| pool.poll(driver, is_between_batches)) {
            driver.sched.set_has_remote_work(true);
        }
    }

    pub(super) fn close(&self, driver: &Driver) {
        self.commands.close();
        if let Some(pool) = self.pool.get() {
            pool.close(driver);
        }
    }

    /// Whether a command of this priority has been spawned and still waits for its first poll.
    #[inline]
    pub(crate) fn has_unpolled(&self, priority: Priority) -> bool {
        self.unpolled[usize::from(priority.level())].get() > 0
    }
}

pin_project_lite::pin_project! {
    /// The body of a command's task, which is counted as unpolled until its first poll.
    pub(crate) struct Injected<B> {
        #[pin]
        body: B,
        unpolled: Option<Unpolled>,
    }
}

/// Counts a task as unpolled until it is dropped. That is always inside its runtime, so there is a
/// current driver.
struct Unpolled(Priority);

impl<B> Injected<B> {
    #[inline]
    pub(crate) fn new(driver: &Driver, priority: Priority, body: B) -> Self {
        driver.injector.unpolled[usize::from(priority.level())].update(|count| count + 1);
        Self { body, unpolled: Some(Unpolled(priority)) }
    }
}

impl Drop for Unpolled {
    #[inline]
    fn drop(&mut self) {
        super::with_or_panic("a task", |driver| {
            let count = &driver.injector.unpolled[usize::from(self.0.level())];
            if count.replace(count.get() - 1) == 1 {
                driver.sched.set_has_remote_work(true);
            }
        });
    }
}

impl<B: Body> Body for Injected<B> {
    type Output = B::Output;

    const FORM: Form = B::FORM;

    #[inline]
    fn poll(self: Pin<&mut Self>, task: Task<'_>) -> Poll<Outcome<B::Output>> {
        let this = self.project();
        *this.unpolled = None;
        this.body.poll(task)
    }

    #[inline]
    fn must_run_to_end(&self) -> bool {
        self.body.must_run_to_end()
    }
}
