//! The record that every task has, and the two views of it: its thread's and everyone's.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use super::blocks::{Block, SizeClass};
use super::companion::{Joiner, TrailerPtr};
use super::family::ParentLink;
use super::inbox::Linked;
use super::lane::QueueClass;
use super::loans::Donations;
use super::locals::Locals;
use super::observer::TaskDetails;
use super::roster::WaitListEntry;
use super::ticket::TaskWaiters;
use super::token::Member;
use super::{CancelToken, Deadline, Priority, Scheduler, Shared, Time};
use crate::sys::sync::{AtomicBool, AtomicPtr};

/// ```text
///         spawn          pop            returns Ready           output taken
/// Free ─────────▶ Ready ─────▶ Running ───────────────▶ Done ───────────────▶ Free
///                 ▲   ▲         │   │ wake
///            wake │   └─────────│── Woken   (returns Pending: queued again)
///                 └── Blocked ◀─┘           (returns Pending)
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Free,
    Ready,
    /// Ready, in its level's newest-first lane.
    ReadyAtFront,
    Running,
    Woken,
    Blocked,
    /// Has its outcome, but is not done until the tasks of a group that it dropped have ended.
    Outlasting,
    Done,
}

/// The low bits of [`Header::identity`]. The rest is the task's serial number.
pub(super) mod identity {
    pub const CANCELLED: u64 = 1;
    /// Woken through a `TaskRef`, which a step task must tell from a stale wake.
    pub const NUDGED: u64 = 2;
    pub const ENDED: u64 = 4;
    pub const ROOT: u64 = 8;
    /// One step of the serial number.
    pub const SERIAL: u64 = 16;
}

/// Bits of [`Header::flags`]. The top two are the task's [`Form`](super::Form).
#[derive(Clone, Copy)]
pub(super) enum Flag {
    /// A join handle wants the output.
    Joinable = 1,
    /// The task has waited for a descriptor, so the poller may hold its next wake-up.
    UsesIo = 2,
    /// A timer woke it, or a task that a timer had woken. See `Scheduler::track_timer_wakes`.
    WokenByTimer = 4,
}

/// Polls a task's body once. See `body::poll`.
pub(super) type PollFn = unsafe fn(Task) -> Poll<()>;

/// A task's fixed-size record. The module above says who may touch each field.
pub(crate) struct Header {
    pub(super) home: &'static Scheduler,
    pub(super) identity: AtomicU64,
    inbox_next: AtomicPtr<Header>,
    in_inbox: AtomicBool,

    pub(super) state: Cell<State>,
    pub(super) flags: Cell<u8>,
    pub(super) base_priority: Cell<Priority>,
    pub(super) lane: Cell<QueueClass>,
    /// When the task became ready, in wrapping units of about a millisecond.
    pub(super) ready_since: Cell<u16>,
    /// Neighbours in a ready lane. `next` also chains free slots.
    pub(super) next: Cell<Option<Task>>,
    pub(super) prev: Cell<Option<Task>>,
    /// `Some` exactly while `block` holds a body that is not being polled or dropped.
    pub(super) poll: Cell<Option<PollFn>>,
    /// Holds the body, and then the output.
    pub(super) block: Cell<Option<Block>>,
    pub(super) block_class: Cell<SizeClass>,
    pub(super) extras: TrailerPtr,
}

/// What only some tasks need, kept apart so that the others stay small.
#[derive(Default)]
pub(super) struct Trailer {
    pub(super) name: RefCell<Option<Cow<'static, str>>>,
    pub(super) deadline: Cell<Deadline>,
    /// The task's place in the deadline heap, while it is there.
    pub(super) heap_index: Cell<usize>,
    pub(super) joiner: Cell<Option<Joiner>>,
    pub(super) claims: TaskWaiters,
    pub(super) loans: Donations,
    /// `Some` while the task is in the list of those whose claims must move.
    pub(super) next_reordered: Cell<Option<Option<Task>>>,
    pub(super) family: ParentLink,
    pub(super) locals: Locals,
    pub(super) token: Cell<Option<CancelToken>>,
    pub(super) token_entry: WaitListEntry<Member>,
    pub(super) next_free: Cell<Option<&'static Trailer>>,
    notes: OnceCell<Box<TaskDetails>>,
    /// Innermost first.
    #[cfg(feature = "tracing")]
    pub(super) spans: RefCell<Vec<tracing::Span>>,
}

impl Trailer {
    pub(super) fn notes(&self) -> &TaskDetails {
        self.notes.get_or_init(Box::default)
    }
}

impl Header {
    pub(super) fn new(home: &'static Scheduler) -> Self {
        Self {
            home,
            identity: AtomicU64::new(identity::ENDED),
            inbox_next: AtomicPtr::new(ptr::null_mut()),
            in_inbox: AtomicBool::new(false),
            state: Cell::new(State::Free),
            flags: Cell::new(0),
            base_priority: Cell::new(Priority::NORMAL),
            lane: Cell::new(QueueClass::NORMAL),
            ready_since: Cell::new(0),
            next: Cell::new(None),
            prev: Cell::new(None),
            poll: Cell::new(None),
            block: Cell::new(None),
            block_class: Cell::new(SizeClass::of(0)),
            extras: TrailerPtr::new(),
        }
    }
}

/// A header, seen from its scheduler's tenant thread.
#[derive(Clone, Copy)]
pub(crate) struct Task(pub(super) &'static Header);

impl Task {
    #[inline]
    pub(super) fn has(self, flag: Flag) -> bool {
        self.flags.get() & flag as u8 != 0
    }

    #[inline]
    pub(super) fn set(self, flag: Flag, on: bool) {
        let others = self.flags.get() & !(flag as u8);
        self.flags.set(if on { others | flag as u8 } else { others });
    }

    #[inline]
    pub(crate) fn is_cancelled(self) -> bool {
        self.identity.load(Relaxed) & identity::CANCELLED != 0
    }

    /// The priority that the task runs at.
    #[inline]
    pub(crate) fn priority(self) -> Priority {
        self.lane.get().priority()
    }

    /// Shows the task's name to `read`, which must not be user code.
    pub(crate) fn with_name<R>(self, read: impl FnOnce(Option<&Cow<'static, str>>) -> R) -> R {
        match self.extras.get() {
            Some(extras) => read(extras.name.borrow().as_ref()),
            None => read(None),
        }
    }

    pub(crate) fn name(self) -> Option<Cow<'static, str>> {
        self.with_name(|name| name.cloned())
    }

    pub(crate) fn deadline(self) -> Deadline {
        self.extras.get().map(|extras| extras.deadline.get()).unwrap_or_default()
    }

    /// The deadline that the task is ranked by: its own, or one that it was lent.
    pub(super) fn due(self) -> Time {
        let lent =
            self.extras.get().and_then(|extras| extras.loans.best.get()).map(|loan| loan.due);
        self.deadline().due().min(lent.unwrap_or(Time::NEVER))
    }

    #[inline]
    pub(super) fn claims(self) -> &'static TaskWaiters {
        &self.home.slots.extras_of(self).claims
    }

    #[inline]
    pub(super) fn remote(self) -> RemoteTask {
        RemoteTask(self.0.into())
    }
}

impl Deref for Task {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        self.0
    }
}

impl PartialEq for Task {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

/// A header, seen from any thread. A pointer, or clippy would tell users that a `TaskRef` is a
/// mutable key.
#[derive(Clone, Copy)]
pub(super) struct RemoteTask(NonNull<Header>);

// SAFETY: the safe methods reach only `identity`, the inbox link and the scheduler's `shared` part,
// which are all `Sync`.
unsafe impl Send for RemoteTask {}
// SAFETY: as for `Send`.
unsafe impl Sync for RemoteTask {}

impl RemoteTask {
    #[inline(always)]
    fn header(self) -> &'static Header {
        // SAFETY: it was made from a header, and those are never freed.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(super) fn identity(self) -> &'static AtomicU64 {
        &self.header().identity
    }

    #[inline]
    pub(super) fn shared(self) -> &'static Shared {
        &self.header().home.shared
    }

    #[inline]
    pub(super) fn home(self) -> *const Scheduler {
        self.header().home
    }

    /// The tenant's view of this header, if it has the scheduler of `other`.
    #[inline]
    pub(super) fn beside(self, other: Task) -> Option<Task> {
        // SAFETY: only a scheduler's tenant has a `Task` of it.
        ptr::eq(self.home(), other.home).then(|| unsafe { self.assume_local() })
    }

    /// # Safety
    ///
    /// The calling thread is the tenant of this header's scheduler.
    #[inline]
    pub(super) unsafe fn assume_local(self) -> Task {
        Task(self.header())
    }
}

impl Linked for RemoteTask {
    type Target = Header;

    fn link(self) -> (&'static AtomicBool, &'static AtomicPtr<Header>) {
        (&self.header().in_inbox, &self.header().inbox_next)
    }

    #[inline]
    fn into_raw(self) -> NonNull<Header> {
        self.0
    }

    #[inline]
    unsafe fn from_raw(raw: NonNull<Header>) -> Self {
        Self(raw)
    }
}

#[cfg(all(test, target_pointer_width = "64"))]
#[test]
fn a_header_is_nine_words() {
    assert_eq!(size_of::<Header>(), 72);
}
