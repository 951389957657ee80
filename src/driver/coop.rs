//! How long a task may go on without giving way, when everything it asks for is ready at once.

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use super::Driver;
use crate::sched::Time;

/// Operations that one poll may complete.
const OPERATIONS: u64 = 128;

#[derive(Default)]
pub(super) struct Budget {
    spent: Cell<u64>,
    /// When this poll's time slice ends. Zero until its first checkpoint.
    slice_end: Cell<Time>,
}

impl Budget {
    #[inline]
    pub(super) fn refill(&self) {
        self.spent.set(0);
        self.slice_end.set(Time::ZERO);
    }
}

/// Remembers that an operation was made to give way. It goes ahead at its next try, so a greedy
/// branch of a `join` or `select` cannot starve the branches after it.
#[derive(Debug, Default)]
pub(crate) struct Deferred(AtomicBool);

impl Driver {
    /// Counts an operation that has completed, or failed.
    #[inline]
    pub(crate) fn spend(&self) {
        self.budget.spent.set(self.budget.spent.get() + 1);
    }

    /// Whether the running task may complete another operation. Its first is always allowed.
    #[inline]
    pub(crate) fn may_proceed(&self) -> bool {
        match self.budget.spent.get() {
            0 => true,
            1..OPERATIONS => !self.sched.is_outranked(),
            _ => self.sched.current().is_none(),
        }
    }

    /// Counts an operation that is about to complete. If the task must give way first, and has not
    /// for this operation, wakes it and returns false.
    #[inline]
    pub(crate) fn spend_or_give_way(&self, has_yielded: &mut bool, cx: &Context<'_>) -> bool {
        let proceeds = self.may_proceed() || std::mem::replace(has_yielded, true);
        if proceeds {
            self.spend()
        } else {
            cx.waker().wake_by_ref()
        }
        proceeds
    }

    /// Makes the running task give way, unless it may proceed.
    #[inline]
    pub(crate) fn poll_proceed(&self, deferred: &Deferred, cx: &Context<'_>) -> Poll<()> {
        let proceeds = self.may_proceed()
            || deferred.0.load(Relaxed) && self.budget.spent.get() < 2 * OPERATIONS;
        deferred.0.store(!proceeds, Relaxed);
        if proceeds {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// As [`poll_proceed`](Self::poll_proceed), before a system call. Those take long enough that
    /// each is also a chance to look for urgent work.
    #[inline]
    pub(crate) fn poll_proceed_to_io(&self, deferred: &Deferred, cx: &Context<'_>) -> Poll<()> {
        let looks = self.budget.spent.get() > 0;
        if looks {
            self.poll_events_above_current();
        }
        let polled = self.poll_proceed(deferred, cx);
        if looks && polled.is_ready() {
            self.pass_checkpoint();
        }
        polled
    }

    /// Whether something more urgent than the running task is due, or its time slice is used up.
    /// The slice begins at the first call in a poll.
    pub(crate) fn should_yield(&self) -> bool {
        self.poll_events_above_current();
        if self.sched.is_outranked() {
            return true;
        }
        let now = self.sched.clock.now_or_later();
        if self.budget.slice_end.get() == Time::ZERO {
            self.budget.slice_end.set(now + self.config.time_slice);
        }
        let is_used_up = now >= self.budget.slice_end.get();
        if is_used_up {
            self.end_batch();
        } else {
            self.pass_checkpoint();
        }
        is_used_up
    }
}

/// Spends one unit of the running task's budget, giving way first if there is none.
#[inline]
pub(crate) fn proceed() -> impl Future<Output = ()> {
    let mut has_yielded = false;
    poll_fn(
        #[inline(always)]
        move |cx| poll_spend(&mut has_yielded, cx),
    )
}

/// [`proceed`], for a future that is written by hand.
#[inline]
pub(crate) fn poll_spend(has_yielded: &mut bool, cx: &Context<'_>) -> Poll<()> {
    let proceeds =
        super::with(|driver| driver.is_none_or(|driver| driver.spend_or_give_way(has_yielded, cx)));
    *has_yielded = !proceeds;
    if proceeds { Poll::Ready(()) } else { Poll::Pending }
}
