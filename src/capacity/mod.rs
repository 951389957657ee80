//! A fixed capacity: how users describe it, what it comes to, and how much of it is in use.
//!
//! Each subsystem enforces its own limit, with memory that `Driver::preallocate` has given it. This
//! module is what spans them all.

mod plan;
mod usage;

use std::io;

pub use usage::UsageReport;

use crate::driver::{Driver, Regions};
use crate::sched::{CapacityWaiters, Exhausted};
use crate::sys::OverflowCheck;

/// All that a runtime will ever have. With [one](crate::runtime::Builder::capacity), everything is
/// allocated and touched when the runtime is built, and running out is an ordinary error.
///
/// [`Runtime::usage`](crate::Runtime::usage) on an ordinary runtime shows what a program needs.
///
/// ```
/// use onbeat::Runtime;
/// use onbeat::runtime::Capacity;
///
/// let capacity = Capacity::new()
///     .tasks(100, 256)
///     .tasks(4, 4096)
///     .stacks(8, 64 * 1024)
///     .descriptors(32);
/// println!("{} bytes in all", capacity.footprint()?.total());
/// let runtime = Runtime::builder().capacity(capacity).build()?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "a capacity does nothing until a runtime is built with it"]
pub struct Capacity {
    /// Each list has counts and sizes, as they were given.
    tasks: Vec<(usize, usize)>,
    scratch: Option<Vec<(usize, usize)>>,
    stacks: Vec<(usize, usize)>,
    descriptors: usize,
    commands: Option<usize>,
}

/// The bytes that a [`Capacity`] needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// Task storage and scratch: how long a [task region](crate::runtime::Builder::task_region) must
    /// be.
    pub tasks: usize,
    /// Stacks and their guards: how long a [stack region](crate::runtime::Builder::stack_region) must
    /// be.
    pub stacks: usize,
    /// About how much the runtime's own tables take, always from the global allocator.
    pub tables: usize,
}

impl Footprint {
    /// The sum of the parts.
    pub fn total(&self) -> usize {
        self.tasks + self.stacks + self.tables
    }
}

impl Capacity {
    /// Room for nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds room for `count` tasks, of any form, that take up to `bytes` each.
    ///
    /// An async task takes the size of its future, and a fiber or a step task that of its closure
    /// and about 150 bytes. A task goes in the smallest free place that holds it, and keeps that
    /// until it has ended and been joined or detached. Sizes are rounded up, by at most a quarter.
    pub fn tasks(mut self, count: usize, bytes: usize) -> Self {
        self.tasks.push((count, bytes));
        self
    }

    /// Adds `count` fiber stacks of `bytes` each, at least 16 KiB. A fiber needs a task's place too.
    ///
    /// A fiber that asks for no size, in a runtime that sets no default, takes the smallest free one.
    pub fn stacks(mut self, count: usize, bytes: usize) -> Self {
        self.stacks.push((count, bytes));
        self
    }

    /// Adds room for `count` task-local values, or futures that step tasks
    /// [wait on](crate::step::Context::wait_on), of up to `bytes` each. If this is never called,
    /// there is one of 384 bytes for each task.
    pub fn scratch(mut self, count: usize, bytes: usize) -> Self {
        self.scratch.get_or_insert_default().push((count, bytes));
        self
    }

    /// Sets how many sockets and other descriptors can be in use at once. The next is refused with
    /// the system's error for too many open files, and a client waits in its listener's backlog.
    ///
    /// Each task, and a reader and a writer on each descriptor, can wait for I/O at the same time.
    /// A wait beyond that gets the same error.
    pub fn descriptors(mut self, count: usize) -> Self {
        self.descriptors = count;
        self
    }

    /// Sets how many commands of each priority can wait in the queue of a
    /// [handle](crate::runtime::Handle), or in the backlog of a pool's worker. The default is 16.
    pub fn commands(mut self, count: usize) -> Self {
        self.commands = Some(count);
        self
    }

    /// How many bytes this capacity needs.
    ///
    /// # Errors
    ///
    /// If it is impossible, with the reason.
    pub fn footprint(&self) -> io::Result<Footprint> {
        plan::plan(self).map(|(_, footprint)| footprint)
    }

    /// Gives a new driver all the memory that it will ever have.
    pub(crate) fn apply(
        &self,
        driver: &mut Driver,
        regions: Regions,
        check: OverflowCheck,
    ) -> io::Result<()> {
        let (limits, footprint) = plan::plan(self)?;
        plan::check_region("task", regions.tasks.as_deref(), footprint.tasks)?;
        plan::check_region("stack", regions.stacks.as_deref(), footprint.stacks)?;
        driver.preallocate(&limits, regions, check).map_err(|cause| {
            let message = format!("a capacity of {} bytes was refused: {cause}", footprint.total());
            io::Error::new(cause.kind(), message)
        })
    }
}

/// What a fixed capacity lacks just now for a task of `bytes`, with a stack of the size that `stack`
/// gives, and where to wait for it. A task that could never fit lacks nothing, so that it fails at
/// once.
#[inline]
pub(crate) fn shortage(
    driver: &Driver,
    bytes: usize,
    stack: impl FnOnce() -> Option<usize>,
) -> Option<(Exhausted, CapacityWaiters)> {
    let allocator = driver.scheduler().allocator();
    if !allocator.is_fixed() {
        return None;
    }
    let of_tasks = allocator.shortage(bytes);
    let of_stacks = stack().and_then(|bytes| driver.stacks().shortage(bytes));
    let can_never_fit = of_tasks.iter().chain(&of_stacks).any(|(short, _)| short.is_too_large());
    of_tasks.or(of_stacks).filter(|_| !can_never_fit)
}

/// Wakes the next spawners that would fit now.
pub(crate) fn notify_waiters(driver: &Driver) {
    driver.scheduler().allocator().notify_waiter();
    driver.stacks().notify_waiter();
}
