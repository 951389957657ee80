//! The scheduler: type-erased task slots, ready queues, wakers and timers. It does no I/O.
//!
//! # Who may touch what
//!
//! A [`Scheduler`] and its task [`Header`](header::Header)s are leaked, and recycled together by
//! later runtimes. A header never changes scheduler and is never freed, so a waker is a bare
//! pointer that needs no count. A stale wake is a spurious poll of the slot's next task.
//!
//! - **Any thread, at any time:** a scheduler's `shared` part, and a header's `home`, `identity`
//!   and inbox link. These are immutable, atomic or locked.
//! - **The tenant only:** everything else, which is plain `Cell`s. The tenant is the thread that
//!   took the scheduler with [`OwnedScheduler::new`]. It stays the tenant until the lease is dropped *and*
//!   every slot is free; then the scheduler passes to the next tenant through a mutex.
//!
//! A [`Task`] is the tenant's view of a header. It is `!Send`, and is kept only by what also keeps
//! the tenancy: the scheduler's own lists, a join handle, or a caller that borrows the lease.
//! A claim in a wait queue keeps its task only until that ends.
//! What may go further (`Waker`, [`TaskRef`]) holds a `RemoteTask`, which shows only the shared parts.
//!
//! No user code runs while a `RefCell` here is borrowed or a lock is held.

#[path = "../diagnostics/wait.rs"]
mod awaited;
#[path = "../util/notify.rs"]
mod baton;
#[path = "alloc/block_pool.rs"]
mod blocks;
#[path = "task/raw/storage.rs"]
mod body;
#[path = "alloc/limits.rs"]
mod capacity;
#[path = "queue/live_counts.rs"]
mod census;
#[path = "time/clock.rs"]
mod clock;
#[path = "task/raw/trailer_ptr.rs"]
mod companion;
#[path = "queue/deadline.rs"]
mod deadline;
#[path = "task/error.rs"]
mod error;
#[path = "time/estimate.rs"]
mod estimate;
#[path = "task/parent_link.rs"]
mod family;
#[path = "task/raw/header.rs"]
mod header;
#[path = "queue/edf_heap.rs"]
mod heap;
#[path = "task/raw/remote_wakes.rs"]
mod inbox;
#[path = "wait/inheritance.rs"]
mod inheritance;
#[path = "task/inspect.rs"]
mod inspect;
#[path = "task/join.rs"]
mod join;
#[path = "queue/class.rs"]
mod lane;
#[path = "task/raw/arena.rs"]
mod lease;
#[path = "task/lifecycle.rs"]
mod lifecycle;
#[path = "wait/order.rs"]
mod line;
#[path = "../util/pinned_list.rs"]
pub(crate) mod list;
#[path = "wait/donations.rs"]
mod loans;
#[path = "task/locals.rs"]
mod locals;
#[path = "../util/mpmc.rs"]
mod mailbox;
mod observer;
#[path = "alloc/pooled.rs"]
mod pooled;
mod priority;
#[path = "queue/run_queue.rs"]
mod ready;
#[path = "task/remote_join.rs"]
mod remote_join;
#[path = "../util/bounded_queue.rs"]
mod ring;
#[path = "wait/capacity_waiters.rs"]
mod room;
#[path = "../util/shared_wait_list.rs"]
mod roster;
#[path = "alloc/header_pool.rs"]
mod slots;
#[cfg(feature = "tracing")]
#[path = "task/spans.rs"]
mod spans;
#[path = "queue/starvation.rs"]
mod starvation;
#[path = "task/task_ref.rs"]
mod task_ref;
#[path = "wait/queue.rs"]
mod ticket;
#[path = "time/entry.rs"]
mod timer;
#[path = "cancel_token.rs"]
mod token;
#[path = "wait/semaphore.rs"]
mod units;
#[path = "task/priority_change.rs"]
mod urgency;
#[path = "task/raw/waker.rs"]
mod waker;
#[path = "time/wheel.rs"]
mod wheel;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::atomic::AtomicU64;

pub use awaited::Wait;
pub(crate) use baton::Notify;
pub(crate) use blocks::{GRAIN, SizeClass};
pub(crate) use body::{Async, Body, Outcome, bytes_of};
pub(crate) use capacity::BYTES_PER_SLOT;
pub use capacity::{Exhausted, Resource, Usage};
pub use census::TaskCounts;
pub(crate) use clock::{Clock, Time};
pub(crate) use deadline::Deadline;
pub use error::{JoinError, SpawnError, TaskError};
pub(crate) use family::FinishedMembers;
pub(crate) use header::Task;
use inheritance::Urgency;
pub use inspect::{Form, TaskState};
pub use join::JoinHandle;
pub(crate) use lane::{QueueClass, TimerClass};
pub(crate) use lease::OwnedScheduler;
pub(crate) use lifecycle::Options;
pub use locals::AccessError;
pub(crate) use mailbox::MpmcChannel;
pub(crate) use observer::{Observer, Site};
pub(crate) use pooled::PoolBox;
pub use priority::Priority;
pub(crate) use remote_join::Promise;
pub use remote_join::RemoteJoinHandle;
pub(crate) use ring::{BoundedQueue, QueueError};
pub(crate) use room::CapacityWaiters;
pub(crate) use starvation::StarvationGuard;
pub use task_ref::TaskRef;
pub(crate) use timer::{Timer, TimerQueue};
pub use token::CancelToken;
pub(crate) use units::{Acquire, RawSemaphore};
pub(crate) use waker::{LoopWaker, StoredWaker, is_task_waker, note_wait, wake_waiter};

/// Hears of each panic that no join handle will deliver.
pub(crate) type PanicHook = Rc<dyn Fn(JoinError)>;

/// One runtime's tasks, and the order in which they run.
pub(crate) struct Scheduler {
    shared: Shared,
    pub(crate) clock: Clock,
    ready: ready::RunQueue,
    census: census::LiveCounts,
    slots: slots::HeaderPool,
    blocks: blocks::BlockPool,
    scratch: blocks::BlockPool,
    /// With a fixed capacity: the producers that wait for a block.
    room: RefCell<Option<CapacityWaiters>>,
    /// The one lock that may have a waiter who lends it nothing and has no seat.
    fast_path_lock: Cell<Option<RawSemaphore>>,
    /// The task being polled.
    current: Cell<Option<Task>>,
    /// The slot that stands for the future of `block_on`, which its caller polls.
    root: Cell<Option<Task>>,
    phase: Cell<Phase>,
    /// A header that is never a task, which other threads put in the inbox to be noticed.
    signal: OnceCell<Task>,
    /// Something may have changed in the sources of commands.
    pub(crate) has_remote_work: Cell<bool>,
    /// While a timer's waker runs: when the timer was due, which is when its job was released.
    firing: Cell<Option<Time>>,
    on_panic: RefCell<Option<PanicHook>>,
    observer: RefCell<Option<Rc<dyn Observer>>>,
    is_observed: Cell<bool>,
    timer_has_woken: Cell<bool>,
    /// The lane whose spawns and wakes take the short way: the normal one, or none under an observer.
    plain_lane: Cell<QueueClass>,
    /// The serial number of the last task of the tenants before this one.
    earlier_serial: Cell<u64>,
    /// Some task may have spans to enter again.
    #[cfg(feature = "tracing")]
    has_kept_spans: Cell<bool>,
}

/// The part of a scheduler that other threads use.
struct Shared {
    inbox: inbox::RemoteWakeQueue<header::RemoteTask>,
    timers: TimerQueue,
    /// The tenant's thread token, or zero.
    tenant: AtomicU64,
}

/// How far a scheduler is from its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Open,
    /// Spawns are refused.
    Closing,
    /// Cancelled tasks are dropped, even those that asked to end by themselves.
    Abandoning,
}
