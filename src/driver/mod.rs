//! The event loop: it polls the scheduler's tasks, polls for events in between, and parks when
//! nothing is ready.
//!
//! | file | job |
//! |---|---|
//! | [`run`] | choosing the next task, and the ways to drive a runtime |
//! | [`poll_events`] | when to poll for I/O, timers and remote work while tasks are ready |
//! | [`poll_io`] | polling the reactor, and dating its events |
//! | [`park`] | sleeping when none is |
//! | [`rest`] | sleeping a little although some are, lest the kernel throttle a real-time thread |
//! | [`coop`] | making a task yield, although its operations are ready |
//! | [`acquire`] | the future of every wait on a mutex, a semaphore or a channel |
//! | [`context`] | the thread's current driver |
//! | [`embed`] | letting another event loop do the sleeping |
//! | [`inject`] | spawns from other threads |

pub(crate) mod acquire;
mod block_thread;
mod config;
mod context;
pub(crate) mod coop;
mod embed;
mod event_interval;
pub(crate) mod inject;
mod park;
mod poll_events;
mod poll_io;
mod rest;
mod run;

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::Pin;
use std::task::Waker;
use std::time::Instant;

pub(crate) use block_thread::block_thread_on;
pub(crate) use config::{Config, Limits, Regions};
pub(crate) use context::{with, with_or_panic};
pub use embed::HostWait;

use crate::offload::Offload;
use crate::reactor::{Here, Interest, Reactor};
use crate::sched::{
    Clock, OwnedScheduler, SchedulerConfig, StarvationGuard, Subject, Task, Time, Timer, WaitKind,
};
use crate::stack::StackPool;
use crate::sys::{OverflowCheck, RawDescriptor};

/// By [`Interest`].
pub(crate) static READINESS: [WaitKind; Interest::COUNT] =
    [WaitKind::new("input"), WaitKind::new("room to write"), WaitKind::new("priority data")];

/// One runtime: its subsystems, and the state of its loop.
pub(crate) struct Driver {
    sched: OwnedScheduler,
    reactor: Reactor,
    stacks: StackPool,
    offload: Offload,
    injector: inject::Injector,
    config: Config,
    budget: coop::Budget,
    event_interval: event_interval::EventInterval,
    starvation_guard: RefCell<StarvationGuard>,
    /// When descriptors that are backing off are to be tried again.
    backoff_until: Cell<Time>,
    /// A host loop waits on the runtime's behalf, and has not called since.
    host_waits: Cell<bool>,
    /// A host has waited since the last drive.
    host_slept: Cell<bool>,
    /// During a host's timed turn, when that ends.
    turn_ends: Cell<Option<Instant>>,
    io_times: poll_io::IoTimes,
    rest: rest::RestDebt,
    /// The thread was panicking when it began to drive, so `thread::panicking()` does not mean that
    /// the running task is.
    owner_is_unwinding: Cell<bool>,
}

impl Driver {
    pub(crate) fn new(config: Config, scheduler: SchedulerConfig) -> io::Result<Self> {
        let (reactor, unparker) = Reactor::new()?;
        let sched = OwnedScheduler::new(scheduler, unparker);
        let guard = StarvationGuard::new(config.starvation_patience, config.starvation_percent);
        Ok(Self {
            stacks: StackPool::growing(config.stack_size),
            offload: Offload::new(&config.offload, sched.clone(), reactor.wake_sources()),
            injector: inject::Injector::new(sched.clone(), config.command_capacity),
            sched,
            reactor,
            config,
            budget: coop::Budget::default(),
            event_interval: event_interval::EventInterval::new(),
            starvation_guard: RefCell::new(guard),
            backoff_until: Cell::new(Time::NEVER),
            host_waits: Cell::new(false),
            host_slept: Cell::new(false),
            turn_ends: Cell::new(None),
            io_times: poll_io::IoTimes::default(),
            rest: rest::RestDebt::default(),
            owner_is_unwinding: Cell::new(false),
        })
    }

    /// Fixes a new driver's capacity, by giving each subsystem all the memory that it will ever
    /// have.
    pub(crate) fn preallocate(
        &mut self,
        limits: &Limits,
        Regions { tasks, stacks }: Regions,
        check: OverflowCheck,
    ) -> io::Result<()> {
        self.sched.preallocate(&limits.tasks, &limits.scratch, tasks)?;
        self.stacks = StackPool::fixed(self.config.stack_size, &limits.stacks, stacks, check)?;
        self.injector.preallocate(limits.commands)?;
        self.reactor.preallocate(limits.descriptors, limits.waits)
    }

    #[inline]
    pub(crate) fn scheduler(&self) -> &OwnedScheduler {
        &self.sched
    }

    #[inline]
    pub(crate) fn clock(&self) -> &Clock {
        self.sched.clock()
    }

    /// The task being polled.
    #[inline]
    pub(crate) fn current_task(&self) -> Option<Task<'_>> {
        self.sched.current()
    }

    #[inline]
    pub(crate) fn reactor(&self) -> &Reactor {
        &self.reactor
    }

    /// Notes that the running task waits for `descriptor`, and returns the reactor to wait in.
    #[inline]
    pub(crate) fn reactor_for(&self, descriptor: RawDescriptor, interest: Interest) -> Here<'_> {
        if let Some(task) = self.current_task() {
            task.note_io_wait();
        }
        self.sched.note_wait(|| READINESS[interest as usize].on(Subject::Descriptor(descriptor)));
        self.event_interval.watch_time();
        Here { reactor: &self.reactor, class: self.sched.waiting_class().index() as u8 }
    }

    /// Arms `timer` to wake `waker`, on behalf of the running task.
    #[inline]
    pub(crate) fn arm(&self, timer: Pin<&mut Timer>, waker: &Waker) {
        self.event_interval.watch_time();
        self.sched.arm(timer, waker);
    }

    #[inline]
    pub(crate) fn stacks(&self) -> &StackPool {
        &self.stacks
    }

    #[inline]
    pub(crate) fn offload(&self) -> &Offload {
        &self.offload
    }

    #[inline]
    pub(crate) fn injector(&self) -> &inject::Injector {
        &self.injector
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn owner_is_unwinding(&self) -> bool {
        self.owner_is_unwinding.get()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.sched.close();
    }
}

/// The priority level at which the caller waits. Anything that is not a task has the normal one.
pub(crate) fn waiting_level() -> u8 {
    with(|driver| driver?.current_task().map(Task::priority)).unwrap_or_default().level()
}
