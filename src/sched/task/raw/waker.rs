//! Wakers: bare header pointers, whose wake makes no atomic write on the runtime's own thread.
//!
//! Every `Waker` calls [`TaskPtr::wake`]. Inside the task's runtime that queues the task at
//! once. From anywhere else it goes through the remote wake queue.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::arena::{Arena, OwnedScheduler};
use super::header::{Header, Task, TaskPtr};
use super::remote_wakes::{Linked, Parking};
use crate::sched::Scheduler;
use crate::util::unwind::{self, Finally};

thread_local! {
    /// The arena that this thread is inside. [`OwnedScheduler::enter`] borrows a strong reference to
    /// it.
    static ENTERED: Cell<*const Arena> = const { Cell::new(ptr::null()) };
}

static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|header| RawWaker::new(header, &VTABLE), wake, wake, |_| ());

/// # Safety
///
/// `header` is the data pointer of a waker from [`Task::waker`].
#[inline]
unsafe fn wake(header: *const ()) {
    // SAFETY: `Task::waker` got the pointer from `into_raw`.
    unsafe { TaskPtr::from_raw(NonNull::new_unchecked(header.cast_mut().cast())) }.wake();
}

/// Whether `waker` belongs to a task, and so holds no resource.
#[inline]
pub(crate) fn is_task_waker(waker: &Waker) -> bool {
    ptr::eq(waker.vtable(), &VTABLE)
}

/// Calls `work` with the scheduler that this thread is inside, if any.
#[inline]
pub(crate) fn with_current<R>(work: impl FnOnce(Option<&Scheduler>) -> R) -> R {
    // SAFETY: `enter` borrows a strong reference, further up this stack or the stack that resumed
    // this fiber. If `work` suspends the fiber, only that same runtime resumes it.
    work(unsafe { ENTERED.get().as_ref().map(|arena| &arena.occupant().scheduler) })
}

impl Task<'_> {
    /// The task's waker. There is nothing to drop.
    #[inline]
    pub(crate) fn waker(self) -> ManuallyDrop<Waker> {
        let header = self.remote().into_raw().as_ptr().cast_const().cast();
        // SAFETY: the header is never freed, and `TaskPtr::wake` works from any thread.
        ManuallyDrop::new(unsafe { Waker::new(header, &VTABLE) })
    }

    /// Whether this thread is inside a scheduler that is not this task's.
    #[inline]
    pub(crate) fn is_foreign(self) -> bool {
        let entered = ENTERED.get();
        !entered.is_null() && !ptr::eq(entered, self.0.arena)
    }
}

impl TaskPtr {
    /// The task that `waker` wakes, if it is a task's.
    #[inline]
    pub(super) fn of(waker: &Waker) -> Option<Self> {
        let header = NonNull::new(waker.data().cast_mut().cast()).filter(|_| is_task_waker(waker));
        // SAFETY: only `Task::waker` makes wakers with this table, from `into_raw`.
        header.map(|header| unsafe { Self::from_raw(header) })
    }

    #[inline]
    pub(in crate::sched::task) fn wake(self) {
        if ptr::eq(ENTERED.get(), self.arena()) {
            // SAFETY: `enter` borrows a strong reference to that arena.
            let task = unsafe { self.assume_owned() };
            task.scheduler().wake(task);
        } else {
            self.wake_remotely();
        }
    }

    #[inline]
    pub(in crate::sched::task) fn belongs_to(self, sched: &OwnedScheduler) -> bool {
        ptr::eq(self.arena(), sched.0)
    }

    #[cold]
    #[inline(never)]
    fn wake_remotely(self) {
        self.arena().remote_wakes.push(self);
    }
}

impl OwnedScheduler {
    /// Runs `work` with this as the thread's current scheduler.
    pub(crate) fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        let outer = ENTERED.replace(self.0);
        let _restore = Finally(|| ENTERED.set(outer));
        work()
    }

    /// Queues the tasks that were woken from outside.
    #[inline]
    pub(crate) fn take_remote_wakes(&self) {
        if !self.0.remote_wakes.is_empty() {
            self.drain_remote_wakes();
        }
    }

    #[inline(never)]
    fn drain_remote_wakes(&self) {
        self.set_has_remote_work(true);
        // SAFETY: the queue holds only this arena's tasks, and `self` is a strong reference.
        self.0.remote_wakes.drain(|task| self.wake(unsafe { task.assume_owned() }));
    }

    /// How a remote wake finds out that the loop is parked, and unparks it.
    #[inline]
    pub(crate) fn parking(&self) -> &Parking {
        &self.0.remote_wakes.0
    }

    pub(crate) fn loop_waker(&self) -> LoopWaker {
        LoopWaker(self.spare_header().remote())
    }
}

/// Tells a scheduler, from any thread, that it [has remote work](Scheduler::has_remote_work). It is a
/// remote wake of a header that is never a task, so it shares the handshake for parking.
#[derive(Clone, Copy)]
pub(crate) struct LoopWaker(TaskPtr);

impl LoopWaker {
    pub(crate) fn wake(self) {
        self.0.wake_remotely();
    }

    #[inline]
    pub(crate) fn belongs_to(self, sched: &OwnedScheduler) -> bool {
        self.0.belongs_to(sched)
    }
}

/// A waker that makes no indirect call if it is a task's, as nearly all are. Waking or dropping it
/// never unwinds, which would leave other waiters asleep and a task half ended.
pub(crate) struct StoredWaker(ManuallyDrop<Waker>);

impl StoredWaker {
    #[inline]
    pub(crate) fn new(waker: &Waker) -> Self {
        // SAFETY: a task's waker owns nothing, so a copy is a clone.
        let copy = is_task_waker(waker).then(|| unsafe { Waker::new(waker.data(), &VTABLE) });
        Self(ManuallyDrop::new(copy.unwrap_or_else(|| waker.clone())))
    }

    /// Starts to fetch what waking the waker in `cell` will touch, which for a task is its header.
    #[inline]
    pub(in crate::sched) fn prefetch(cell: &Cell<Option<Self>>) {
        if let Some(waker) = cell.take() {
            crate::sys::prefetch(waker.0.data());
            crate::sys::prefetch(waker.0.data().wrapping_byte_add(size_of::<Header>() - 1));
            cell.set(Some(waker));
        }
    }

    #[inline]
    pub(crate) fn wake(self) {
        let mut this = ManuallyDrop::new(self);
        if is_task_waker(&this.0) {
            // SAFETY: only `Task::waker` makes wakers with this table.
            unsafe { wake(this.0.data()) };
        } else {
            // SAFETY: it is not used again.
            consume_foreign(Waker::wake, unsafe { ManuallyDrop::take(&mut this.0) });
        }
    }

    #[inline]
    pub(crate) fn wake_by_ref(waker: &Waker) {
        if is_task_waker(waker) {
            // SAFETY: only `Task::waker` makes wakers with this table.
            unsafe { wake(waker.data()) };
        } else {
            waker.wake_by_ref();
        }
    }
}

impl Drop for StoredWaker {
    #[inline]
    fn drop(&mut self) {
        if !is_task_waker(&self.0) {
            // SAFETY: it is not used again.
            consume_foreign(drop, unsafe { ManuallyDrop::take(&mut self.0) });
        }
    }
}

#[cold]
#[inline(never)]
fn consume_foreign(consume: fn(Waker), waker: Waker) {
    unwind::contain(|| consume(waker));
}
