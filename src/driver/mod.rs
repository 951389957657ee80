//! The loop: what runs next, when to look for wake-ups, and how to sleep.

pub(crate) mod budget;
mod capacity;
mod commands;
mod context;
pub(crate) mod files;
mod helpers;
mod host;
mod idle;
mod intake;
mod look;
mod park;
mod shelf;
mod stacks;
pub(crate) mod wait;

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

pub use capacity::{Capacity, Footprint};
pub(crate) use commands::{CommandQueues, Destination};
pub(crate) use context::{with, with_or_panic};
pub(crate) use helpers::{Crew, Job, Ticket};
pub use host::HostWait;
pub(crate) use intake::{Arrival, Command, Intake, Start, Unspawned, pack};
pub(crate) use park::park_on;
pub(crate) use shelf::{PooledStack, StackNumber};
pub use stacks::StackMark;
pub(crate) use stacks::{StackPool, StackReservation};

use crate::reactor::{Interest, Reactor};
use crate::sched::{
    Exhausted, Lane, Lease, PanicHook, Phase, Priority, StarvationGuard, Task, Time, Units,
};
use crate::sys::{self, OverflowCheck, RawDescriptor};

/// How often a fiber is resumed at shutdown before it is given up.
const SHUTDOWN_ROUNDS: usize = 100;

/// What a runtime is built with. `runtime::Builder` documents each setting.
#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) time_slice: Duration,
    pub(crate) starvation_patience: Duration,
    pub(crate) starvation_percent: u8,
    pub(crate) spin_before_timer: Duration,
    pub(crate) poll_before_sleep: Duration,
    pub(crate) stack_size: Option<usize>,
    pub(crate) command_capacity: usize,
    pub(crate) virtual_clock: bool,
    pub(crate) on_panic: Option<PanicHook>,
    pub(crate) helpers: helpers::HelperConfig,
    pub(crate) files: files::FileConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            time_slice: Duration::from_millis(1),
            starvation_patience: Duration::from_millis(50),
            starvation_percent: 5,
            spin_before_timer: Duration::ZERO,
            poll_before_sleep: Duration::ZERO,
            stack_size: None,
            command_capacity: 1024,
            virtual_clock: false,
            on_panic: None,
            helpers: helpers::HelperConfig::default(),
            files: files::FileConfig::default(),
        }
    }
}

/// The caller's memory for tasks, and for stacks.
pub(crate) type Regions = [Option<&'static mut [u8]>; 2];

/// Everything that one runtime has.
pub(crate) struct Driver {
    pub(crate) sched: Lease,
    pub(crate) reactor: Reactor,
    pub(crate) stacks: StackPool,
    /// Lent to each step call in turn, to list its ready descriptors.
    pub(crate) ready_descriptors: RefCell<Vec<(RawDescriptor, Interest)>>,
    pub(crate) config: Config,
    pub(crate) commands: commands::Commands,
    intakes: intake::Intakes,
    /// A host loop waits on the runtime's behalf.
    host_waits: Cell<bool>,
    helpers: helpers::Helpers,
    files: files::Files,
    budget: budget::Budget,
    pace: look::Pace,
    guard: RefCell<StarvationGuard>,
    is_running: Cell<bool>,
    /// The owner drives the runtime while unwinding, so a panic says nothing of the running task.
    pub(crate) owner_is_unwinding: Cell<bool>,
}

impl Driver {
    pub(crate) fn new(config: Config) -> io::Result<Self> {
        let (reactor, doorbell) = Reactor::new()?;
        let sched = Lease::new(doorbell, config.virtual_clock, config.on_panic.clone());
        let guard = StarvationGuard::new(config.starvation_patience, config.starvation_percent);
        Ok(Self {
            sched,
            reactor,
            stacks: StackPool::growing(config.stack_size),
            ready_descriptors: RefCell::default(),
            config,
            commands: commands::Commands::default(),
            intakes: intake::Intakes::default(),
            host_waits: Cell::new(false),
            helpers: helpers::Helpers::default(),
            files: files::Files::default(),
            budget: budget::Budget::default(),
            pace: look::Pace::default(),
            guard: RefCell::new(guard),
            is_running: Cell::new(false),
            owner_is_unwinding: Cell::new(false),
        })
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
    ) -> Option<(Exhausted, Units)> {
        let room = self.sched.room()?;
        let of_tasks = self.sched.shortage(bytes).map(|short| (short, room));
        let of_stacks = stack().and_then(|bytes| self.stacks.shortage(bytes));
        let is_hopeless = of_tasks.iter().chain(&of_stacks).any(|(short, _)| short.is_too_large());
        of_tasks.or(of_stacks).filter(|_| !is_hopeless)
    }

    /// Takes the task to poll next, which the caller must do. `None` if none is ready.
    #[inline(always)]
    fn next(&self) -> Option<Task> {
        self.budget.refill();
        if self.pace.batch_is_over()
            && let Some(starved) = self.between_batches()
        {
            return Some(starved);
        }
        self.take_news();
        let mut lane = self.sched.top().or_else(|| self.before_idling())?;
        // The rule that bounds an urgent task's wait by one poll.
        if self.sched.may_be_outranked(lane) {
            lane = self.look_before_turn_of(lane)?;
        }
        Some(self.sched.pop(lane))
    }

    /// The lane of what the intakes give to a loop that has nothing else.
    #[inline]
    fn before_idling(&self) -> Option<Lane> {
        self.guard.borrow_mut().on_idle();
        self.ask_intakes(false);
        self.sched.top()
    }

    /// The priority of the most urgent task that is ready or running.
    #[inline]
    pub(crate) fn best_priority(&self) -> Option<Priority> {
        self.sched.top().max(self.sched.current_lane()).map(Lane::priority)
    }

    /// Polls tasks while `goes_on` says so and any is ready.
    #[inline(always)]
    pub(crate) fn run_ready(&self, goes_on: impl Fn() -> bool) {
        while goes_on()
            && let Some(task) = self.next()
        {
            self.sched.run(task);
        }
    }

    /// Runs until a handle says to stop, or nothing is ready and `may_sleep` says no.
    #[inline(never)]
    pub(crate) fn run_until_stopped(&self, may_sleep: &dyn Fn() -> bool) {
        let stop = &self.commands.stop_requested;
        self.take_news();
        loop {
            self.run_ready(|| !stop.get());
            if stop.take() || !may_sleep() {
                return;
            }
            self.idle_unless(Time::NEVER, stop);
        }
    }

    /// Makes one poll if a task is ready, and returns how many that is.
    pub(crate) fn run_one(&self) -> usize {
        self.next().map(|task| self.sched.run(task)).into_iter().count()
    }

    /// Makes at most as many polls as there are ready tasks now, and returns how many.
    pub(crate) fn run_round(&self) -> usize {
        let turns = 0..self.sched.counts().ready;
        turns.take_while(|_| self.run_one() > 0).count()
    }

    /// Polls tasks until none is ready, or `limit` has come.
    pub(crate) fn run_ready_until(&self, limit: Time) -> usize {
        (0..).take_while(|_| self.sched.clock.now() < limit && self.run_one() > 0).count()
    }

    /// Runs tasks until it is `root`'s turn. The caller must then poll it.
    #[inline(never)]
    pub(crate) fn run_until_turn_of(&self, root: Task) {
        loop {
            match self.next() {
                Some(task) if task == root => return,
                Some(task) => self.sched.run(task),
                None => self.idle(Time::NEVER),
            }
        }
    }

    /// Ends every task. A fiber cannot be unwound from outside, so it gets some turns to return.
    pub(crate) fn shut_down(&self) {
        self.sched.set_phase(Phase::Closing);
        self.drive_unchecked(|| {
            self.close_intakes();
            for round in (0..).take_while(|_| self.sched.has_tasks()) {
                if round > 0 {
                    // A stubborn urgent fiber must not use up the turns of the others.
                    self.sched.level_all();
                }
                if round == SHUTDOWN_ROUNDS {
                    self.sched.set_phase(Phase::Abandoning);
                }
                self.sched.cancel_all();
                self.run_round();
            }
            self.stop_helpers();
        });
    }
}
