//! The loop: what runs next, when to look for wake-ups, and how to sleep.

#[path = "coop.rs"]
pub(crate) mod budget;
#[path = "../capacity/mod.rs"]
mod capacity;
#[path = "inject/commands.rs"]
mod commands;
mod config;
mod context;
#[path = "../offload/file/engine.rs"]
pub(crate) mod files;
#[path = "../offload/pools.rs"]
mod helpers;
#[path = "embed.rs"]
mod host;
#[path = "park.rs"]
mod idle;
#[path = "inject/mod.rs"]
mod intake;
#[path = "poll_events.rs"]
mod look;
#[path = "block_thread.rs"]
mod park;
mod run;
#[path = "../stack/class.rs"]
mod shelf;
#[path = "../stack/pool.rs"]
mod stacks;
#[path = "../capacity/usage.rs"]
mod usage;
#[path = "acquire.rs"]
pub(crate) mod wait;

use std::cell::{Cell, RefCell};
use std::io;

pub use capacity::{Capacity, Footprint};
pub(crate) use commands::{CommandQueues, Destination};
pub(crate) use config::Config;
pub(crate) use context::{with, with_or_panic};
pub(crate) use helpers::{Job, JobHandle, PoolKind};
pub use host::HostWait;
pub(crate) use intake::{Command, Injected, SpawnCommand, Start, WorkSource, pack};
pub(crate) use park::park_on;
pub(crate) use shelf::{PooledStack, StackNumber};
pub use stacks::StackMark;
pub(crate) use stacks::{StackPool, StackReservation};
pub use usage::UsageReport;

use crate::reactor::{Interest, Reactor};
use crate::sched::{CapacityWaiters, Exhausted, OwnedScheduler, StarvationGuard, Wait};
use crate::sys::{self, OverflowCheck, RawDescriptor};

/// The caller's memory for tasks, and for stacks.
pub(crate) type Regions = [Option<&'static mut [u8]>; 2];

/// Everything that one runtime has.
pub(crate) struct Driver {
    pub(crate) sched: OwnedScheduler,
    pub(crate) reactor: Reactor,
    pub(crate) stacks: StackPool,
    /// Lent to each step call in turn, to list its ready descriptors.
    pub(crate) ready_descriptors: RefCell<Vec<(RawDescriptor, Interest)>>,
    pub(crate) config: Config,
    pub(crate) commands: commands::Commands,
    intakes: intake::Injector,
    /// A host loop waits on the runtime's behalf, and has not been heard from since.
    host_waits: Cell<bool>,
    helpers: helpers::Helpers,
    files: files::Files,
    budget: budget::Budget,
    pace: look::EventInterval,
    guard: RefCell<StarvationGuard>,
    /// The owner drives the runtime while unwinding, so a panic says nothing of the running task.
    pub(crate) owner_is_unwinding: Cell<bool>,
}

impl Driver {
    pub(crate) fn new(config: Config) -> io::Result<Self> {
        let (reactor, doorbell) = Reactor::new()?;
        let sched = OwnedScheduler::new(doorbell, config.virtual_clock, config.on_panic.clone());
        let guard = StarvationGuard::new(config.starvation_patience, config.starvation_percent);
        Ok(Self {
            sched,
            reactor,
            stacks: StackPool::growing(config.stack_size),
            ready_descriptors: RefCell::default(),
            config,
            commands: commands::Commands::default(),
            intakes: intake::Injector::default(),
            host_waits: Cell::new(false),
            helpers: helpers::Helpers::default(),
            files: files::Files::default(),
            budget: budget::Budget::default(),
            pace: look::EventInterval::default(),
            guard: RefCell::new(guard),
            owner_is_unwinding: Cell::new(false),
        })
    }

    /// TaskDetails that the running task waits for `descriptor`, and returns the reactor to wait in.
    #[inline]
    pub(crate) fn reactor_for(&self, descriptor: RawDescriptor, interest: Interest) -> &Reactor {
        self.sched.note_io_wait();
        self.sched.note_wait(|| match interest {
            Interest::Read => Wait::Readable(descriptor),
            Interest::Write => Wait::Writable(descriptor),
            Interest::Priority => Wait::Exceptional(descriptor),
        });
        &self.reactor
    }

    /// Gives a new driver all the memory that it will ever have.
    pub(crate) fn fix(
        &mut self,
        capacity: &Capacity,
        [task_region, stack_region]: Regions,
        check: OverflowCheck,
    ) -> io::Result<()> {
        let plan = capacity.plan()?;
        let needs = [
            ("task", &task_region, plan.footprint.tasks),
            ("stack", &stack_region, plan.footprint.stacks),
        ];
        for (name, region, needed) in needs {
            if let Some(given) =
                region.as_ref().map(|region| region.len()).filter(|&given| given < needed)
            {
                return Err(capacity::impossible(&format!(
                    "it needs a {name} region of {needed} bytes, not {given}"
                )));
            }
        }
        let fixed = (|| {
            self.sched.fix(&plan.tasks, &plan.scratch, task_region)?;
            self.stacks =
                StackPool::fixed(self.config.stack_size, &plan.stacks, stack_region, check)?;
            self.config.command_capacity = plan.commands;
            self.prepare_commands()?;
            self.reactor.fix(plan.descriptors, plan.waits)?;
            sys::reserve_touched(self.ready_descriptors.get_mut(), 2 * plan.waits)
        })();
        fixed.map_err(|cause| {
            let bytes = plan.footprint.total();
            io::Error::new(
                cause.kind(),
                format!("a capacity of {bytes} bytes was refused: {cause}"),
            )
        })
    }

    /// What a fixed capacity lacks just now for a task of `bytes`, with a stack of the size that
    /// `stack` gives, and where to wait for it. A task that could never fit lacks nothing.
    #[inline]
    pub(crate) fn shortage(
        &self,
        bytes: usize,
        stack: impl FnOnce() -> Option<usize>,
    ) -> Option<(Exhausted, CapacityWaiters)> {
        let room = self.sched.room()?;
        let of_tasks = self.sched.shortage(bytes).map(|short| (short, room));
        let of_stacks = stack().and_then(|bytes| self.stacks.shortage(bytes));
        let is_hopeless = of_tasks.iter().chain(&of_stacks).any(|(short, _)| short.is_too_large());
        of_tasks.or(of_stacks).filter(|_| !is_hopeless)
    }
}
