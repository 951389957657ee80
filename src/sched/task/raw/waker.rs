//! Wakers: bare header pointers that cost no atomic write on the runtime's own thread.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::header::{Header, RemoteTask, Task};
use super::inbox::Linked;
use super::{OwnedScheduler, Scheduler, Wait};

thread_local! {
    /// The scheduler that this thread is inside, and so the tenant of.
    static ENTERED: Cell<*const Scheduler> = const { Cell::new(ptr::null()) };
}

static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|header| RawWaker::new(header, &VTABLE), wake, wake, |_| ());

/// # Safety
///
/// `header` is the data pointer of a waker from [`Task::waker`].
#[inline(always)]
unsafe fn wake(header: *const ()) {
    // SAFETY: `Task::waker` got the pointer from `into_raw`.
    unsafe { RemoteTask::from_raw(NonNull::new_unchecked(header.cast_mut().cast())) }.wake();
}

/// Whether `waker` belongs to a task, and so holds no resource.
#[inline]
pub(crate) fn is_task_waker(waker: &Waker) -> bool {
    ptr::eq(waker.vtable(), &VTABLE)
}

/// TaskDetails, for a dump, that the running task waits for something.
#[inline]
pub(crate) fn note_wait(wait: Wait) {
    // SAFETY: a scheduler is never freed, and is entered only by its tenant.
    unsafe { ENTERED.get().as_ref() }.inspect(|sched| sched.note_wait(|| wait));
}

/// A stored waker. If it is a task's, as nearly all are, no use of it makes an indirect call.
/// Waking or dropping it never unwinds.
pub(crate) struct StoredWaker(ManuallyDrop<Waker>);

impl StoredWaker {
    #[inline]
    pub(crate) fn new(waker: &Waker) -> Self {
        // SAFETY: a task's waker owns nothing, so a copy is a clone.
        let copy = is_task_waker(waker).then(|| unsafe { Waker::new(waker.data(), &VTABLE) });
        Self(ManuallyDrop::new(copy.unwrap_or_else(|| waker.clone())))
    }

    /// Starts to fetch what waking it will touch, which for a task is its header.
    #[inline]
    pub(super) fn prefetch(&self) {
        let header = self.0.data();
        for address in [header, header.wrapping_byte_add(size_of::<Header>() - 1)] {
            crate::sys::prefetch(address);
        }
    }

    #[inline(always)]
    pub(crate) fn wake(self) {
        let mut this = ManuallyDrop::new(self);
        if is_task_waker(&this.0) {
            // SAFETY: only `Task::waker` makes wakers with this table.
            unsafe { wake(this.0.data()) };
        } else {
            // SAFETY: it is not used again.
            contain(Waker::wake, unsafe { ManuallyDrop::take(&mut this.0) });
        }
    }

    #[inline(always)]
    pub(crate) fn wake_by_ref(waker: &Waker) {
        if is_task_waker(waker) {
            // SAFETY: only `Task::waker` makes wakers with this table.
            unsafe { wake(waker.data()) };
        } else {
            waker.wake_by_ref();
        }
    }
}

/// Wakes as [`StoredWaker::wake`] does.
#[inline]
pub(crate) fn wake_waiter(waker: Waker) {
    StoredWaker(ManuallyDrop::new(waker)).wake();
}

/// Uses up a foreign waker. A panic in it, which the process's panic hook has shown, ends here: it
/// would leave other waiters asleep, and a task half ended.
#[cold]
#[inline(never)]
fn contain(consume: fn(Waker), waker: Waker) {
    // The payload's destructor could panic in turn, without end.
    catch_unwind(AssertUnwindSafe(|| consume(waker))).unwrap_or_else(mem::forget);
}

impl Drop for StoredWaker {
    #[inline]
    fn drop(&mut self) {
        if !is_task_waker(&self.0) {
            // SAFETY: it is not used again.
            contain(drop, unsafe { ManuallyDrop::take(&mut self.0) });
        }
    }
}

impl Task {
    /// The task's waker. There is nothing to drop.
    #[inline]
    pub(crate) fn waker(self) -> ManuallyDrop<Waker> {
        let header = self.remote().into_raw().as_ptr().cast_const().cast();
        // SAFETY: the header is never freed, and `RemoteTask::wake` works from any thread.
        ManuallyDrop::new(unsafe { Waker::new(header, &VTABLE) })
    }

    /// Whether this thread is inside a scheduler that is not this task's.
    #[inline]
    pub(crate) fn is_foreign(self) -> bool {
        let entered = ENTERED.get();
        !entered.is_null() && !ptr::eq(entered, self.home)
    }
}

impl RemoteTask {
    /// The task that `waker` wakes, if it is a task's.
    #[inline]
    pub(super) fn of(waker: &Waker) -> Option<Self> {
        let header = NonNull::new(waker.data().cast_mut().cast()).filter(|_| is_task_waker(waker));
        // SAFETY: only `Task::waker` makes wakers with this table, from `into_raw`.
        header.map(|header| unsafe { Self::from_raw(header) })
    }

    #[inline(always)]
    pub(super) fn wake(self) {
        if ptr::eq(ENTERED.get(), self.home()) {
            // SAFETY: a scheduler is entered only through its lease, which cannot change thread.
            let task = unsafe { self.assume_local() };
            task.home.wake(task);
        } else {
            self.wake_from_outside();
        }
    }

    #[cold]
    #[inline(never)]
    fn wake_from_outside(self) {
        self.shared().inbox.push(self);
    }
}

impl OwnedScheduler {
    /// Runs `work` with wakes of this scheduler's tasks taking the short path.
    pub(crate) fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(*const Scheduler);

        impl Drop for Restore {
            fn drop(&mut self) {
                ENTERED.set(self.0);
            }
        }

        let _restore = Restore(ENTERED.replace(&**self));
        work()
    }
}

impl Scheduler {
    /// Makes ready the tasks that were woken from outside.
    #[inline]
    pub(crate) fn take_remote_wakes(&self) {
        if !self.shared.inbox.is_empty() {
            self.drain_inbox();
        }
    }

    #[inline(never)]
    fn drain_inbox(&self) {
        self.has_remote_work.set(true);
        // SAFETY: the inbox holds this scheduler's headers, and only its tenant has `&self`.
        self.shared.inbox.drain(|header| self.wake(unsafe { header.assume_local() }));
    }

    /// Has the next remote wake ring the doorbell. False if one is waiting already. Either way,
    /// [`end_sleep`](Self::end_sleep) must follow.
    #[inline]
    pub(crate) fn begin_sleep(&self) -> bool {
        self.shared.inbox.try_sleep() && !self.has_remote_work.get()
    }

    #[inline]
    pub(crate) fn end_sleep(&self) {
        self.shared.inbox.awake();
    }

    /// Rings the doorbell, whether or not the loop is known to sleep.
    #[cold]
    pub(crate) fn ring(&self) {
        self.shared.inbox.ring();
    }

    /// If `signal` is this scheduler's, does at no cost what raising it would, and returns true.
    #[inline]
    pub(crate) fn take_note_if_own(&self, signal: LoopWaker) -> bool {
        let is_own = ptr::eq(signal.0.home(), self);
        self.has_remote_work.set(self.has_remote_work.get() || is_own);
        is_own
    }
}

/// Tells a scheduler, from any thread, that it [has news](Scheduler::has_remote_work).
#[derive(Clone, Copy)]
pub(crate) struct LoopWaker(RemoteTask);

impl LoopWaker {
    pub(crate) fn raise(self) {
        self.0.wake_from_outside();
    }
}

impl OwnedScheduler {
    pub(crate) fn signal(&self) -> LoopWaker {
        LoopWaker(
            self.signal
                .get_or_init(|| Task(Box::leak(Box::new(Header::new(self.leaked())))))
                .remote(),
        )
    }
}
