//! The loop: what runs next, when to look for wake-ups, and how to sleep.

pub(crate) mod budget;
mod context;
mod helpers;
mod idle;
mod look;
mod stacks;

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

pub(crate) use context::{with, with_or_panic};
pub(crate) use helpers::{Crew, Job, Ticket};
pub(crate) use stacks::{StackPool, StackReservation};

use crate::reactor::{Interest, Reactor};
use crate::sched::{Lease, PanicHook, Phase, StarvationGuard, Task, Time};
use crate::sys::RawDescriptor;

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
    pub(crate) stack_size: usize,
    pub(crate) virtual_clock: bool,
    pub(crate) on_panic: Option<PanicHook>,
    pub(crate) helpers: helpers::HelperConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            time_slice: Duration::from_millis(1),
            starvation_patience: Duration::from_millis(50),
            starvation_percent: 5,
            spin_before_timer: Duration::ZERO,
            poll_before_sleep: Duration::ZERO,
            stack_size: 256 * 1024,
            virtual_clock: false,
            on_panic: None,
            helpers: helpers::HelperConfig::default(),
        }
    }
}

/// Everything that one runtime has.
pub(crate) struct Driver {
    pub(crate) sched: Lease,
    pub(crate) reactor: Reactor,
    pub(crate) stacks: StackPool,
    /// Lent to each step call in turn, to list its ready descriptors.
    pub(crate) ready_descriptors: RefCell<Vec<(RawDescriptor, Interest)>>,
    pub(crate) config: Config,
    helpers: helpers::Helpers,
    budget: budget::Budget,
    pace: look::Pace,
    guard: RefCell<StarvationGuard>,
    is_running: Cell<bool>,
}

impl Driver {
    pub(crate) fn new(config: Config) -> io::Result<Self> {
        let (reactor, doorbell) = Reactor::new()?;
        let sched = Lease::new(doorbell, config.virtual_clock, config.on_panic.clone());
        let now = sched.clock.last();
        let guard =
            StarvationGuard::new(config.starvation_patience, config.starvation_percent, now);
        Ok(Self {
            sched,
            reactor,
            stacks: StackPool::default(),
            ready_descriptors: RefCell::default(),
            config,
            helpers: helpers::Helpers::default(),
            budget: budget::Budget::default(),
            pace: look::Pace::default(),
            guard: RefCell::new(guard),
            is_running: Cell::new(false),
        })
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
        self.sched.take_remote_wakes();
        let mut lane = self.sched.top()?;
        // The rule that bounds an urgent task's wait by one poll.
        if self.sched.may_be_outranked(lane) {
            lane = self.look_before_turn_of(lane)?;
        }
        Some(self.sched.pop(lane))
    }

    /// Polls tasks until none is ready.
    #[inline(never)]
    pub(crate) fn run_ready(&self) {
        while let Some(task) = self.next() {
            self.sched.run(task);
        }
    }

    /// Makes at most as many polls as there are ready tasks now, and returns how many.
    pub(crate) fn run_round(&self) -> usize {
        let turns = 0..self.sched.counts().ready;
        turns.map_while(|_| self.next()).map(|task| self.sched.run(task)).count()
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
