//! Wakers: bare header pointers, whose wake makes no atomic write on the runtime's own thread.
//!
//! Every `Waker` calls [`TaskPtr::wake`]. Inside the task's runtime that queues the task at
//! once. From anywhere else it goes through the remote wake queue.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::arena::{Arena, OwnedScheduler};
use super::header::{Header, Task, TaskPtr};
use super::remote_wakes::{Linked, Parking};
use crate::sched::{EventTime, Scheduler, Time};
use crate::util::unwind::{self, Finally};

thread_local! {
    /// The arena that this thread is inside. [`OwnedScheduler::enter`] borrows a strong reference
    /// to it.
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

    /// Has other threads read the clock as they wake this scheduler's tasks, from now on.
    pub(in crate::sched) fn ask_for_wake_times(self) {
        if !self.0.arena.wants_wake_times.load(Relaxed) {
            self.scheduler_rc().set_wants_wake_times(true);
        }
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
        let arena = self.arena();
        let now = if arena.wants_wake_times.load(Relaxed) { Time::real_now() } else { Time::ZERO };
        arena.remote_wakes.push(self, now.as_nanos());
    }
}

impl OwnedScheduler {
    /// Runs `work` with this as the thread's current scheduler.
    pub(crate) fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        let outer = ENTERED.replace(self.0);
        let _restore = Finally(|| ENTERED.set(outer));
        work()
    }

    #[inline]
    pub(crate) fn has_remote_wakes(&self) -> bool {
        !self.0.remote_wakes.is_empty()
    }

    /// Queues the tasks that were woken from outside.
    #[inline]
    pub(crate) fn take_remote_wakes(&self) {
        if self.has_remote_wakes() {
            self.drain_remote_wakes();
        }
    }

    #[inline(never)]
    fn drain_remote_wakes(&self) {
        self.set_has_remote_work(true);
        let wake = |task: TaskPtr| {
            // SAFETY: the queue holds only this arena's tasks, and `self` is a strong reference.
            let task = unsafe { task.assume_owned() };
            self.wake(task);
            if task.is_cancelled() {
                task.on_cancelled();
            }
        };
        let drain = || self.0.remote_wakes.drain(wake);
        match self.0.remote_wakes.oldest_pushed_at() {
            0 => drain(),
            nanos => self.with_event_time(EventTime::at(Time::from_nanos(nanos)), drain),
        }
    }

    /// Whether anything here depends on when a wake-up from outside was caused.
    #[inline]
    pub(crate) fn wants_wake_times(&self) -> bool {
        self.0.wants_wake_times.load(Relaxed)
    }

    pub(in crate::sched) fn set_wants_wake_times(&self, wants: bool) {
        self.0.wants_wake_times.store(wants && !self.clock().is_virtual(), Relaxed);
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

/// Tells a scheduler, from any thread, that it [has remote work](Scheduler::has_remote_work). It is
/// a remote wake of a header that is never a task, so it shares the handshake for parking.
#[derive(Clone, Copy)]
pub(crate) struct LoopWaker(TaskPtr);

impl LoopWaker {
    pub(crate) fn wake(self) {
        self.0.wake_remotely();
    }

    /// See [`OwnedScheduler::wants_wake_times`].
    #[inline]
    pub(crate) fn wants_wake_times(self) -> bool {
        self.0.arena().wants_wake_times.load(Relaxed)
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

    #[inline]
    pub(in crate::sched) fn is_task(&self) -> bool {
        is_task_waker(&self.0)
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
