//! Work that comes from other threads, and the moments at which the loop takes it in.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::Poll;

use smallbox::SmallBox;
use smallbox::space::S8;

use super::Driver;
use crate::sched::{Body, Form, JoinError, Outcome, Priority, Task};

/// A task that has yet to be spawned. Neither method runs user code, unless the spawn fails.
pub(crate) trait SpawnCommand: Send {
    /// False while a fixed capacity is too full for it.
    fn fits(&self, driver: &Driver) -> bool;

    fn start(&mut self, driver: &Driver, how: Start);

    fn as_any(&mut self) -> &mut dyn Any;
}

/// One of up to eight words travels inside its queue's slot.
pub(crate) type Command = SmallBox<dyn SpawnCommand, S8>;

#[inline]
pub(crate) fn pack(work: impl SpawnCommand + 'static) -> Command {
    smallbox::smallbox!(work)
}

#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub(crate) priority: Priority,
    pub(crate) at_front: bool,
    pub(crate) is_cancelled: bool,
}

/// A source of commands beside the runtime's own queues.
pub(crate) trait WorkSource {
    /// Spawns what should be spawned now. `is_routine` holds between two batches of polls. Returns
    /// true to be asked again before the next poll; otherwise it is asked when there is news, when
    /// nothing is ready, and as a routine.
    fn admit(&self, driver: &Driver, is_routine: bool) -> bool;

    /// Refuses new commands, and [discards](Driver::discard) those that are queued.
    fn close(&self, driver: &Driver);
}

#[derive(Default)]
pub(super) struct Injector {
    /// A pool's backlog. The runtime's own commands are always there.
    pool: OnceCell<Box<dyn WorkSource>>,
    /// For each priority, the commands that have been spawned and not yet polled.
    unstarted: [Cell<u32>; Priority::LEVELS],
}

impl Driver {
    pub(crate) fn join_pool(&self, intake: Box<dyn WorkSource>) {
        assert!(self.intakes.pool.set(intake).is_ok(), "a runtime is a worker of one pool");
    }

    /// Takes in what other threads have sent: wakes, and commands.
    #[inline(always)]
    pub(super) fn take_remote_work(&self) {
        self.sched.take_remote_wakes();
        if self.sched.has_remote_work.get() {
            self.admit(false);
        }
    }

    /// Asks the intakes even if there is no news.
    #[inline]
    pub(super) fn poll_injector(&self, is_routine: bool) {
        // A pool's worker has a handle too.
        if self.commands.is_in_use() {
            self.admit(is_routine)
        } else {
            self.sched.has_remote_work.set(false)
        }
    }

    #[inline(never)]
    fn admit(&self, is_routine: bool) {
        self.sched.has_remote_work.set(false);
        // In this order, so that the pool's worker knows whether it has anything else to do.
        self.commands.admit(self);
        if self.intakes.pool.get().is_some_and(|pool| pool.admit(self, is_routine)) {
            self.sched.has_remote_work.set(true);
        }
    }

    pub(crate) fn close_injector(&self) {
        self.commands.close(self);
        self.intakes.pool.get().inspect(|pool| pool.close(self));
    }

    /// Whether a command of this priority has been spawned and still waits for its first poll.
    #[inline]
    pub(crate) fn has_unstarted(&self, priority: Priority) -> bool {
        self.intakes.unstarted[usize::from(priority.level())].get() > 0
    }

    /// As [`has_unstarted`](Self::has_unstarted), for any priority.
    pub(crate) fn has_unstarted_work(&self) -> bool {
        Priority::all().any(|priority| self.has_unstarted(priority))
    }

    /// Drops user values that will never run, reporting any panic.
    #[cold]
    pub(crate) fn discard<T>(&self, work: T) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(work))) {
            self.sched.report(JoinError::panicked(None, payload));
        }
    }
}

pin_project_lite::pin_project! {
    /// The body of a command's task, which is counted until its first poll.
    pub(crate) struct Injected<B> {
        #[pin]
        body: B,
        unstarted: Option<Unstarted>,
    }
}

/// Tasks are polled and dropped inside their runtime, so this is too.
struct Unstarted(Priority);

impl<B> Injected<B> {
    #[inline]
    pub(crate) fn new(driver: &Driver, priority: Priority, body: B) -> Self {
        let count = &driver.intakes.unstarted[usize::from(priority.level())];
        count.set(count.get() + 1);
        Self { body, unstarted: Some(Unstarted(priority)) }
    }
}

impl Drop for Unstarted {
    #[inline]
    fn drop(&mut self) {
        super::with_or_panic("a task", |driver| {
            let count = &driver.intakes.unstarted[usize::from(self.0.level())];
            if count.replace(count.get() - 1) == 1 {
                driver.sched.has_remote_work.set(true);
            }
        });
    }
}

impl<B: Body> Body for Injected<B> {
    type Output = B::Output;

    const FORM: Form = B::FORM;

    #[inline]
    fn poll(self: Pin<&mut Self>, task: Task) -> Poll<Outcome<B::Output>> {
        let this = self.project();
        *this.unstarted = None;
        this.body.poll(task)
    }

    #[inline]
    fn must_end_itself(&self) -> bool {
        self.body.must_end_itself()
    }
}
