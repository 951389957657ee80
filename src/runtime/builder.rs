//! A runtime's settings.

use std::rc::Rc;
use std::time::Duration;
use std::{fmt, io};

use super::{Runtime, realtime};
use crate::capacity::Capacity;
use crate::driver::{Config, Driver, Regions};
use crate::sched::SchedulerConfig;
use crate::task::JoinError;
use crate::{diagnostics, fiber};

const MAX_COMMANDS: usize = 1 << 20;

/// Builds a [`Runtime`]. The defaults suit real-time work and use no CPU while idle.
///
/// ```
/// use std::time::Duration;
///
/// let runtime = onbeat::Runtime::builder()
///     .spin_before_timer(Duration::from_micros(40))
///     .on_panic(|panic| eprintln!("lost a task: {panic}"))
///     .build()?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Default)]
#[must_use = "a builder does nothing until it builds"]
pub struct Builder {
    pub(super) config: Config,
    pub(super) scheduler: SchedulerConfig,
    pub(super) realtime: realtime::Settings,
    pub(super) diagnostics: diagnostics::Settings,
    capacity: Option<Capacity>,
    regions: Regions,
}

impl Builder {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long a task may run through [checkpoints](crate::task::checkpoint) before it lets its
    /// equals have a turn. The default is 1 ms. More urgent tasks never wait for this.
    pub fn time_slice(mut self, slice: Duration) -> Self {
        self.config.time_slice = slice;
        self
    }

    /// The greatest share of the time, in percent, that goes to tasks which urgent work would
    /// starve. The default is 5. Zero makes the order absolute.
    ///
    /// It goes to the tasks that have waited longest, in turns of at most 1 ms and one poll.
    pub fn starvation_share(mut self, percent: u8) -> Self {
        self.config.starvation_percent = percent;
        self
    }

    /// How long urgent work may hold the thread before starved tasks get their
    /// [share](Self::starvation_share). The default is 50 ms.
    pub fn starvation_patience(mut self, patience: Duration) -> Self {
        self.config.starvation_patience = patience;
        self
    }

    /// Wakes this long before each timer and spins for the rest, which trades CPU for the system's
    /// wake-up latency. I/O is still served meanwhile. It is off by default.
    pub fn spin_before_timer(mut self, span: Duration) -> Self {
        self.config.spin_before_timer = span;
        self
    }

    /// Keeps polling for this long after the last task has run, before sleeping. That saves a
    /// wake-up when a reply comes soon, and costs CPU when none does. It is off by default.
    pub fn poll_before_sleep(mut self, span: Duration) -> Self {
        self.config.poll_before_sleep = span;
        self
    }

    /// The size of a fiber's stack in bytes, unless it [has its
    /// own](crate::task::Builder::stack_size).
    ///
    /// The default is 256 KiB. Sizes are rounded up to a power of two, and to at least 16 KiB. Only
    /// the pages that a fiber touches use memory. Printing a panic's backtrace takes tens of KiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.config.stack_size = Some(bytes);
        self
    }

    /// How many commands of each priority can wait in the queue of a [handle](super::Handle): from
    /// 1 to 1,048,576, and by default 1,024. A queue takes about 100 bytes for each, from its first
    /// use. A fixed capacity has [its own number](Capacity::commands).
    pub fn command_capacity(mut self, commands: usize) -> Self {
        self.config.command_capacity = commands;
        self
    }

    /// Gives the runtime a fixed capacity. All of it is allocated and touched by
    /// [`build`](Self::build), and it never grows.
    pub fn capacity(mut self, capacity: Capacity) -> Self {
        self.capacity = Some(capacity);
        self
    }

    /// Keeps the tasks of a fixed capacity in `region`, which needs
    /// [`Footprint::tasks`](super::Footprint::tasks) bytes at any alignment.
    pub fn task_region(mut self, region: &'static mut [u8]) -> Self {
        self.regions.tasks = Some(region);
        self
    }

    /// Keeps the stacks of a fixed capacity in `region`, which needs
    /// [`Footprint::stacks`](super::Footprint::stacks) bytes at any alignment. Some of its pages
    /// become guards while the runtime lives. Windows answers `Unsupported`.
    pub fn stack_region(mut self, region: &'static mut [u8]) -> Self {
        self.regions.stacks = Some(region);
        self
    }

    /// Calls `hook` with each panic that no join handle will deliver, because the task was detached
    /// or its handle was dropped unread. By default such a panic is written to stderr.
    pub fn on_panic(mut self, hook: impl Fn(JoinError) + 'static) -> Self {
        self.scheduler.on_panic = Some(Rc::new(hook));
        self
    }

    /// Makes the runtime.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, the capacity is impossible, or the system refuses its memory,
    /// the poller's few descriptors or a [real-time setting](Self::pin_to_cpu).
    pub fn build(self) -> io::Result<Runtime> {
        let (mut runtime, changes) = self.realtime.around(|| self.assemble())?;
        runtime.thread_changes = changes;
        if let Some(percent) = crate::sys::realtime::throttled_percent() {
            runtime.driver.avoid_throttling(percent);
        }
        Ok(runtime)
    }

    fn assemble(mut self) -> io::Result<Runtime> {
        let percent = self.config.starvation_percent;
        if percent > 100 {
            let message = format!("the starvation share is a percentage, so {percent} is too much");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let commands = self.config.command_capacity;
        if !(1..=MAX_COMMANDS).contains(&commands) {
            let message = format!("`command_capacity` is from 1 to {MAX_COMMANDS}, not {commands}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        self.diagnostics.apply(&mut self.scheduler, self.capacity.is_some())?;
        let mut driver = Driver::new(self.config, self.scheduler)?;
        match &self.capacity {
            Some(capacity) => capacity.apply(&mut driver, self.regions, fiber::check_overflow)?,
            None if self.regions.tasks.is_some() || self.regions.stacks.is_some() => {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "a region needs a capacity to hold",
                ));
            }
            None => {}
        }
        Runtime { thread_changes: Default::default(), driver: driver.into() }.with_helpers()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
