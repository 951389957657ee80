//! The record that every task has, and the two views of it: the owner thread's, and any thread's.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::task::Poll;

use super::arena::Arena;
use super::remote_wakes::Linked;
use super::trailer_ptr::TrailerPtr;
use crate::sched::Scheduler;
use crate::sched::alloc::{Block, SizeClass};
use crate::sched::queue::QueueClass;
use crate::sched::task::state::{State, identity};
use crate::util::sync::{AtomicBool, AtomicPtr};

/// Polls a task's body once. See `storage::poll`.
pub(super) type PollFn = unsafe fn(Task<'_>) -> Poll<()>;

/// The fields are flat, as nested structs would add padding.
pub(in crate::sched::task) struct Header {
    // Any thread.
    pub(super) arena: &'static Arena,
    pub(in crate::sched::task) identity: AtomicU64,
    remote_next: AtomicPtr<Header>,
    is_remotely_queued: AtomicBool,

    // The owner thread. Memory safety depends on these.
    pub(super) stage: Cell<u8>,
    pub(super) poll: Cell<Option<PollFn>>,
    pub(super) block: Cell<Option<Block>>,
    pub(super) block_class: Cell<SizeClass>,
    pub(super) trailer: TrailerPtr,

    // The owner thread. These are scheduling state, which `task::state` explains.
    pub(in crate::sched::task) state: Cell<State>,
    pub(in crate::sched::task) flags: Cell<u8>,
    pub(in crate::sched::task) class: Cell<QueueClass>,
    pub(in crate::sched::task) ready_since: Cell<u16>,
    pub(in crate::sched::task) prev: TaskLink,
    /// Also chains the free headers.
    pub(in crate::sched::task) next: TaskLink,
}

impl Header {
    pub(super) fn new(arena: &'static Arena) -> Self {
        Self {
            arena,
            identity: AtomicU64::new(identity::ENDED),
            remote_next: AtomicPtr::new(ptr::null_mut()),
            is_remotely_queued: AtomicBool::new(false),
            stage: Cell::new(0),
            poll: Cell::new(None),
            block: Cell::new(None),
            block_class: Cell::new(SizeClass::of(0)),
            trailer: TrailerPtr::default(),
            state: Cell::new(State::Ended),
            flags: Cell::new(0),
            class: Cell::new(QueueClass::NORMAL),
            ready_since: Cell::new(0),
            prev: TaskLink::default(),
            next: TaskLink::default(),
        }
    }
}

/// A task, as its owner thread sees it. That thread has a strong reference to the arena throughout
/// `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a>(pub(super) &'a Header);

impl<'a> Task<'a> {
    #[inline]
    pub(in crate::sched::task) fn header(self) -> &'a Header {
        self.0
    }

    #[inline]
    pub(crate) fn scheduler(self) -> &'a Scheduler {
        // SAFETY: this thread has a strong reference throughout `'a`.
        unsafe { &self.0.arena.occupant().scheduler }
    }

    #[inline]
    pub(in crate::sched) fn remote(self) -> TaskPtr {
        TaskPtr(self.0.into())
    }
}

impl PartialEq for Task<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

/// A stored task. It must be a field of a scheduler or a header, and point into that same arena.
#[derive(Default)]
pub(in crate::sched) struct TaskLink(Cell<Option<NonNull<Header>>>);

impl TaskLink {
    #[inline]
    pub(in crate::sched) fn get(&self) -> Option<Task<'_>> {
        // SAFETY: `self` is in the task's arena, so its borrow comes from a strong reference to that.
        let task = unsafe { TaskPtr(self.0.get()?).assume_owned() };
        Some(task)
    }

    #[inline]
    pub(in crate::sched) fn set(&self, task: Option<Task<'_>>) {
        self.0.set(task.map(|task| task.0.into()));
    }
}

/// A pointer to a task, which any thread may have. It is not a reference, or clippy would tell users
/// that a `TaskRef` is a mutable key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::sched) struct TaskPtr(NonNull<Header>);

// SAFETY: its methods reach only the atomic and locked fields, unless they have checked the thread.
unsafe impl Send for TaskPtr {}
// SAFETY: as for `Send`.
unsafe impl Sync for TaskPtr {}

impl TaskPtr {
    #[inline]
    fn header(self) -> &'static Header {
        // SAFETY: it was made from a header, and those are never freed.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(in crate::sched::task) fn identity(self) -> &'static AtomicU64 {
        &self.header().identity
    }

    /// The caller may use only the parts that are for any thread.
    #[inline]
    pub(super) fn arena(self) -> &'static Arena {
        self.header().arena
    }

    /// The owner's view, if this task has the scheduler of `other`. That needs no thread-local.
    #[inline]
    pub(in crate::sched) fn beside<'a>(self, other: Task<'a>) -> Option<Task<'a>> {
        // SAFETY: `other` shows that this thread has a strong reference to the arena throughout `'a`.
        ptr::eq(self.arena(), other.0.arena).then(|| unsafe { self.assume_owned() })
    }

    /// Calls `work` with the owner's view, if this is the owner thread.
    #[inline]
    pub(in crate::sched::task) fn with_local<R>(
        self,
        work: impl FnOnce(Task<'_>) -> R,
    ) -> Option<R> {
        let _scheduler = self.arena().try_hold()?;
        // SAFETY: `work` cannot keep the task, and the strong reference outlives the call.
        Some(work(unsafe { self.assume_owned() }))
    }

    /// # Safety
    ///
    /// The calling thread has a strong reference to this task's arena throughout `'a`.
    #[inline]
    pub(super) unsafe fn assume_owned<'a>(self) -> Task<'a> {
        debug_assert!(self.arena().is_owned_by_this_thread());
        Task(self.header())
    }
}

impl Linked for TaskPtr {
    type Target = Header;

    fn link(self) -> (&'static AtomicBool, &'static AtomicPtr<Header>) {
        (&self.header().is_remotely_queued, &self.header().remote_next)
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
