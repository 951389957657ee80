//! The scheduler: tasks, the run queue, wait queues and timers, for one thread. It does no I/O, and
//! has no loop: `driver` takes tasks from it and has it poll them.
//!
//! | folder | what |
//! |---|---|
//! | [`task`] | a task's memory, states and handles |
//! | [`queue`] | the run queue: priorities, EDF and the starvation guard |
//! | [`wait`] | the priority semaphore under every `sync` type, and priority inheritance |
//! | [`cancel`] | cancelling many tasks together: tokens and groups |
//! | [`time`] | the clock and the timing wheels |
//! | [`alloc`] | memory for task bodies, growing or fixed |
//!
//! A task points back at its [`Scheduler`], which owns one of each of these. So they name each
//! other's types, but each keeps its state private.
//!
//! No user code runs while a `RefCell` here is borrowed or a lock is held, other than the closure
//! that is given a task-local. User code includes the waking, cloning and dropping of a waker that
//! is not a task's.

mod alloc;
mod cancel;
mod deferred;
mod event_time;
mod observer;
mod priority;
mod queue;
mod task;
mod time;
mod wait;
mod wait_reason;

use std::cell::Cell;
use std::io::{self, Write};
use std::pin::Pin;
use std::rc::Rc;
use std::task::Waker;

use alloc::Allocator;
pub use alloc::{Exhausted, Resource, Usage};
pub(crate) use alloc::{GRAIN, PoolBox, SizeClass};
pub use cancel::CancelToken;
pub(crate) use cancel::{CANCEL_TOKEN, GroupState};
use deferred::DeferredWakes;
pub(crate) use deferred::PORTION;
pub(crate) use event_time::EventTime;
use observer::ObserverSlot;
pub(crate) use observer::{Observer, WaitMark};
pub use priority::Priority;
pub(crate) use queue::{
    Deadline, EdfHeap, QueueClass, StarvationGuard, StarvedTurn, TimerClass, Urgency,
};
use queue::{LiveCounts, RunQueue};
use task::TaskLink;
pub use task::{
    AccessError, Form, JoinError, JoinHandle, RemoteJoinHandle, SpawnError, TaskCounts, TaskError,
    TaskRef, TaskState,
};
pub(crate) use task::{
    Body, CHILDREN, JOIN, LoopWaker, Options, Outcome, OwnedScheduler, Promise, REMOTE_JOIN, Site,
    StoredWaker, Task, TaskCursor, bytes_of, is_task_waker, with_current,
};
use time::Timers;
pub(crate) use time::{Clock, Serve, TIMER, Time, Timer};
use wait::LoneWaiterMutex;
pub(crate) use wait::{Acquire, CAPACITY, CapacityWaiters, HolderKey, MUTEX, RawSemaphore};
pub(crate) use wait_reason::{Subject, WaitKind, WaitReason};

use crate::util::unwind;

/// The bytes that each task of a fixed capacity takes beside its block.
pub(crate) const BYTES_PER_TASK: usize = task::BYTES_PER_TASK + RunQueue::BYTES_PER_TASK;

/// Is given each panic that no join handle will deliver.
pub(crate) type PanicHook = Rc<dyn Fn(JoinError)>;

/// What a scheduler is built with.
#[derive(Default)]
pub(crate) struct SchedulerConfig {
    pub(crate) virtual_clock: bool,
    pub(crate) on_panic: Option<PanicHook>,
    pub(crate) observer: Option<Rc<dyn Observer>>,
    /// Shuffles equally urgent tasks. This needs an observer.
    pub(crate) shuffle_seed: Option<u64>,
}

/// How far a scheduler is from its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Open,
    /// Spawns are refused.
    Closing,
    /// Cancelled tasks are dropped, even fibers that have started.
    Abandoning,
}

/// One runtime's tasks, and the order in which they run. `task::lifecycle` has its transitions.
pub(crate) struct Scheduler {
    clock: Clock,
    run_queue: RunQueue,
    live: LiveCounts,
    timers: Timers,
    deferred: DeferredWakes,
    event_time: Cell<Option<EventTime>>,
    allocator: Allocator,
    observer: ObserverSlot,
    lone_waiter_mutex: LoneWaiterMutex,
    /// The task being polled.
    current: TaskLink,
    /// The task that stands for the future of `block_on`.
    root: TaskLink,
    /// The class whose spawns and wakes take the fast path: the normal one, or none while every
    /// wake must be recorded. So one comparison tests both.
    fast_class: Cell<QueueClass>,
    phase: Cell<Phase>,
    has_remote_work: Cell<bool>,
    on_panic: Option<PanicHook>,
    /// The serial number of the last task of the arena's earlier schedulers.
    serial_base: u64,
    /// Some task may have `tracing` spans to enter again.
    #[cfg(feature = "tracing")]
    has_saved_spans: Cell<bool>,
}

impl OwnedScheduler {
    /// `unparker` is woken when a remote wake arrives while the loop is parked.
    pub(crate) fn new(config: SchedulerConfig, unparker: Waker) -> Self {
        let clock = Clock::new(config.virtual_clock);
        let sched = Self::occupy(|timers, serial_base| Scheduler {
            run_queue: RunQueue::default(),
            live: LiveCounts::default(),
            timers: Timers::new(timers, &clock),
            clock,
            deferred: DeferredWakes::new(),
            event_time: Cell::new(None),
            allocator: Allocator::new(),
            observer: ObserverSlot::new(config.observer),
            lone_waiter_mutex: LoneWaiterMutex::default(),
            current: TaskLink::default(),
            root: TaskLink::default(),
            fast_class: Cell::new(QueueClass::NORMAL),
            phase: Cell::new(Phase::Open),
            has_remote_work: Cell::new(false),
            on_panic: config.on_panic,
            serial_base,
            #[cfg(feature = "tracing")]
            has_saved_spans: Cell::new(false),
        });
        sched.track_timer_wakes(false);
        sched.set_wants_wake_times(sched.is_observed());
        sched.run_queue.shuffle_by(config.shuffle_seed);
        sched.parking().set_unparker(Some(unparker));
        sched
    }

    /// Fixes the capacity: allocates and touches all the memory that tasks will ever have. Each
    /// list has classes and their counts, in order of size.
    pub(crate) fn preallocate(
        &self,
        tasks: &[(SizeClass, usize)],
        scratch: &[(SizeClass, usize)],
        region: Option<&'static mut [u8]>,
    ) -> io::Result<()> {
        self.allocator.preallocate(tasks, scratch, region)?;
        let with_root = tasks.iter().map(|&(_, count)| count).sum::<usize>() + 1;
        self.preallocate_tasks(with_root)?;
        if self.is_observed() {
            self.observer.miss_watch.preallocate(with_root)?;
        }
        self.run_queue.preallocate(with_root)
    }

    /// Follows the end of the last task. Join handles can keep the scheduler for longer, so this
    /// lets go of what must end with the runtime.
    pub(crate) fn close(&self) {
        self.parking().set_unparker(None);
        self.timers.clear();
        self.allocator.notify_all_waiters();
        drop(self.observer.take());
    }
}

impl Scheduler {
    #[inline]
    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    #[inline]
    pub(crate) fn timers(&self) -> &Timers {
        &self.timers
    }

    #[inline]
    pub(crate) fn allocator(&self) -> &Allocator {
        &self.allocator
    }

    #[inline]
    pub(crate) fn phase(&self) -> Phase {
        self.phase.get()
    }

    pub(crate) fn set_phase(&self, phase: Phase) {
        self.phase.set(phase);
    }

    #[inline]
    fn check_open(&self) -> Result<(), SpawnError> {
        if self.phase() == Phase::Open { Ok(()) } else { Err(SpawnError::ShuttingDown) }
    }

    /// Whether the loop should ask its injector for work that other threads have sent.
    #[inline]
    pub(crate) fn has_remote_work(&self) -> bool {
        self.has_remote_work.get()
    }

    #[inline]
    pub(crate) fn set_has_remote_work(&self, has_remote_work: bool) {
        self.has_remote_work.set(has_remote_work);
    }

    // The running task.

    #[inline]
    pub(crate) fn current(&self) -> Option<Task<'_>> {
        self.current.get()
    }

    #[inline]
    pub(crate) fn current_class(&self) -> Option<QueueClass> {
        self.current().map(Task::class)
    }

    /// The priority that a task spawned now gets by default: the running task's own.
    #[inline]
    pub(crate) fn spawn_priority(&self) -> Priority {
        self.current().map(Task::base_priority).unwrap_or_default()
    }

    /// Whether a ready task is more urgent than the running one.
    #[inline]
    pub(crate) fn is_outranked(&self) -> bool {
        self.current().is_some_and(|task| self.run_queue.outranks(task))
    }

    /// Arms `timer` to wake `waker`, in the wheel of the running task's class.
    #[inline]
    pub(crate) fn arm(&self, timer: Pin<&mut Timer>, waker: &Waker) {
        self.note_wait(|| TIMER.on(Subject::Time(timer.due())));
        self.timers.arm(timer, self.waiting_class(), waker);
    }

    /// The class of a wait that begins now.
    #[inline]
    pub(crate) fn waiting_class(&self) -> TimerClass {
        self.current_class().unwrap_or(QueueClass::NORMAL).timer_class()
    }

    // Choosing the next task.

    /// The class of the most urgent ready task.
    #[inline]
    pub(crate) fn top(&self) -> Option<QueueClass> {
        self.run_queue.classes().top()
    }

    /// Takes the next task of the [`top`](Self::top) class. The caller must then [run](Self::run)
    /// it.
    #[inline]
    pub(crate) fn pop(&self, top: QueueClass) -> Task<'_> {
        self.run_queue.pop(top)
    }

    /// The fast path of a program that uses no priorities: with the class a constant, the next
    /// task's address does not wait for any arithmetic.
    #[inline]
    pub(crate) fn pop_if_all_normal(&self) -> Option<Task<'_>> {
        if self.run_queue.classes().is_only_normal() && self.live.classes().is_only_normal() {
            return Some(self.run_queue.pop(QueueClass::NORMAL));
        }
        None
    }

    /// Whether some live task could outrank a task of `class`. If `class` is the top one, such a
    /// task is blocked, and its wake-up is worth polling for.
    #[inline]
    pub(crate) fn may_be_outranked(&self, class: QueueClass) -> bool {
        self.live.classes().may_outrank(class)
    }

    /// As [`may_be_outranked`](Self::may_be_outranked), for the running task.
    #[inline]
    pub(crate) fn current_may_be_outranked(&self) -> bool {
        !self.live.classes().is_only_normal()
            && self.current_class().is_some_and(|class| self.may_be_outranked(class))
    }

    /// As [`may_be_outranked`](Self::may_be_outranked), by a task that uses descriptors.
    #[inline]
    pub(crate) fn io_may_outrank(&self, class: QueueClass) -> bool {
        self.live.io_classes().may_outrank(class)
    }

    /// Whether any live task has waited for a descriptor.
    pub(crate) fn has_io_users(&self) -> bool {
        self.live.io_classes().top().is_some()
    }

    #[inline]
    pub(crate) fn ready_count(&self) -> usize {
        self.run_queue.len()
    }

    /// Whether some ready task is being passed over.
    #[inline]
    pub(crate) fn has_several_ready_classes(&self) -> bool {
        self.run_queue.classes().has_several()
    }

    /// Whether any task, or the root, has yet to end.
    #[inline]
    pub(crate) fn has_tasks(&self) -> bool {
        self.live.classes().top().is_some()
    }

    /// How many tasks have yet to end, with the root.
    #[inline]
    pub(crate) fn live_count(&self) -> usize {
        self.live.total()
    }

    // Diagnostics and panics.

    #[inline]
    pub(crate) fn is_observed(&self) -> bool {
        self.observer.is_set()
    }

    pub(crate) fn observer(&self) -> Option<Rc<dyn Observer>> {
        self.observer.get()
    }

    /// When [`report_misses`](Self::report_misses) next has something to do.
    #[inline]
    pub(crate) fn next_miss(&self) -> Time {
        let first = self.is_observed().then(|| self.observer.miss_watch.first());
        first.flatten().map_or(Time::NEVER, |(_, time)| time)
    }

    /// Tells the observer of some deadlines that have passed. No task may be running.
    #[inline]
    pub(crate) fn report_misses(&self, now: Time) {
        if self.is_observed() {
            self.observer.report_misses(self, now);
        }
    }

    /// Notes that the running task waits for something.
    #[inline]
    pub(crate) fn note_wait(&self, reason: impl FnOnce() -> WaitReason) {
        if self.is_observed()
            && let Some(task) = self.current()
        {
            self.observer.on_wait(task, reason());
        }
    }

    /// Notes that the running task has checked for more urgent work, and goes on.
    #[inline]
    pub(crate) fn note_checkpoint(&self) {
        if self.is_observed() {
            self.observer.on_checkpoint(self);
        }
    }

    /// Tells the hook, or else stderr, of a panic that no join handle will deliver.
    #[cold]
    pub(crate) fn report(&self, panic: JoinError) {
        if !panic.is_cancelled() {
            unwind::contain(|| match &self.on_panic {
                Some(hook) => hook(panic),
                None => _ = writeln!(io::stderr(), "onbeat: detached {panic}"),
            });
        }
    }

    /// Runs user code that belongs to no task, and [reports](Self::report) any panic in it.
    #[cold]
    pub(crate) fn report_panic_in(&self, work: impl FnOnce()) {
        if let Err(payload) = unwind::catch(work) {
            self.report(JoinError::panicked(None, payload));
        }
    }
}
