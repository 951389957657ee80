//! Cooperative scheduling: making a task yield, although everything that it asks for is ready.
//!
//! As in tokio, each poll of a task has a budget of operations. Unlike there, an operation also
//! yields as soon as a more urgent task is ready. An operation goes through [`poll_proceed`], or
//! [`poll_proceed_to_io`] if it makes a system call, and calls [`spend`] when it completes. Awaiting a
//! `JoinHandle` spends no budget.

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use super::Driver;
use crate::sched::Time;

/// Operations that one poll may complete.
const OPERATIONS: u32 = 128;

/// After this many forced yields in one poll, the task must be inside another executor's `block_on`,
/// which never returns to our loop. Its budget is refilled, as it would otherwise spin for ever.
const MAX_REFUSALS: u32 = 1 << 14;

#[derive(Default)]
pub(super) struct Budget {
    spent: Cell<u32>,
    refusals: Cell<u32>,
    /// When this poll's time slice ends. Zero until its first checkpoint.
    slice_end: Cell<Time>,
}

impl Budget {
    #[inline]
    pub(super) fn refill(&self) {
        self.spent.set(0);
        self.refusals.set(0);
        self.slice_end.set(Time::ZERO);
    }
}

/// Remembers that an operation was made to yield. It goes ahead at its next try, from a second
/// budget, so a greedy branch of a `join` or `select` cannot starve the branches after it.
#[derive(Debug, Default)]
pub(crate) struct Deferred(AtomicBool);

/// Counts an operation that has completed, or failed.
#[inline]
pub(crate) fn spend(driver: &Driver) {
    driver.budget.spent.update(|spent| spent.wrapping_add(1));
}

/// Whether the running task may complete another operation. Its first is always allowed.
#[inline]
pub(crate) fn has_budget(driver: &Driver) -> bool {
    match driver.budget.spent.get() {
        0 => true,
        1..OPERATIONS => !driver.sched.is_outranked(),
        _ => driver.sched.current().is_none(),
    }
}

/// Ready if the operation may go ahead. Otherwise the task has been woken, and must yield.
#[inline]
pub(crate) fn poll_proceed(driver: &Driver, deferred: &mut Deferred, cx: &Context<'_>) -> Poll<()> {
    let was_deferred = deferred.0.get_mut();
    if has_budget(driver) || retry_or_yield(driver, *was_deferred, cx) {
        return Poll::Ready(());
    }
    *was_deferred = true;
    Poll::Pending
}

#[cold]
fn retry_or_yield(driver: &Driver, was_deferred: bool, cx: &Context<'_>) -> bool {
    let retries = was_deferred && driver.budget.spent.get() < 2 * OPERATIONS;
    if !retries {
        refuse(driver, cx);
    }
    retries
}

/// Wakes an operation that is about to return `Pending` for lack of budget.
#[cold]
pub(crate) fn refuse(driver: &Driver, cx: &Context<'_>) {
    let budget = &driver.budget;
    if budget.refusals.replace(budget.refusals.get() + 1) == MAX_REFUSALS {
        budget.refill();
    }
    cx.waker().wake_by_ref();
}

/// As [`poll_proceed`], before a system call. Those take long enough that each is also a chance to
/// poll for urgent events.
#[inline]
pub(crate) fn poll_proceed_to_io(
    driver: &Driver,
    deferred: &Deferred,
    cx: &Context<'_>,
) -> Poll<()> {
    let polls_events = driver.budget.spent.get() > 0;
    if polls_events {
        driver.poll_events_above_current();
    }
    // Here the flag is the descriptor's, so it is shared, and serves one operation after another.
    let polled = poll_proceed(driver, &mut Deferred(deferred.0.load(Relaxed).into()), cx);
    deferred.0.store(polled.is_pending(), Relaxed);
    // Only if the operation proceeds: after `Pending`, a nested `block_on` may keep the thread.
    if polls_events && polled.is_ready() {
        driver.sched.note_checkpoint();
    }
    polled
}

/// Spends one unit of the running task's budget, if there is a task, after yielding if it must.
#[inline]
pub(crate) fn poll_spend(deferred: &mut Deferred, cx: &Context<'_>) -> Poll<()> {
    super::with(|driver| {
        let Some(driver) = driver else { return Poll::Ready(()) };
        poll_proceed(driver, deferred, cx).map(|()| spend(driver))
    })
}

/// [`poll_spend`] as a future.
#[inline]
pub(crate) fn proceed() -> impl Future<Output = ()> {
    let mut deferred = Deferred::default();
    poll_fn(move |cx| poll_spend(&mut deferred, cx))
}

/// A checkpoint: whether something more urgent than the running task is due, or its time slice is
/// used up. The slice begins at the first checkpoint of a poll.
pub(crate) fn should_yield(driver: &Driver) -> bool {
    driver.poll_events_above_current();
    if driver.sched.is_outranked() {
        return true;
    }
    let (now, slice_end) = (driver.clock().now_or_later(), &driver.budget.slice_end);
    if slice_end.get() == Time::ZERO {
        slice_end.set(now + driver.config.time_slice);
    }
    let is_used_up = now >= slice_end.get();
    if is_used_up {
        driver.end_batch();
    } else {
        driver.sched.note_checkpoint();
    }
    is_used_up
}

/// Charges the running task for a copy of so many `pieces`, and says whether a more urgent task
/// could become ready meanwhile.
pub(crate) fn begin_long_copy(driver: &Driver, pieces: usize) -> bool {
    for _ in 0..pieces {
        spend(driver);
    }
    driver.sched.current_class().is_some_and(|class| driver.sched.may_be_outranked(class))
}

/// Between two pieces of a long copy: whether a more urgent task is ready.
pub(crate) fn should_stop_copying(driver: &Driver) -> bool {
    driver.poll_events_above_current();
    driver.sched.note_checkpoint();
    driver.sched.is_outranked()
}
