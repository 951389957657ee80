//! Cooperative scheduling: making a task yield, although everything that it asks for is ready.
//!
//! As in tokio, each poll of a task has a budget of operations. Unlike there, an operation also
//! polls for events, and yields as soon as a more urgent task is due. An operation goes through
//! [`poll_proceed`], or [`poll_proceed_to_io`] if it makes a system call, and calls [`spend`] when
//! it completes.

use std::cell::Cell;
use std::future::poll_fn;
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use super::Driver;
use crate::sched::{StarvedTurn, Time};

/// Operations that one poll may complete.
const OPERATIONS: u32 = 128;

/// One operation in this many also checks the time slice, if anything could be late.
const OPERATIONS_PER_CLOCK_READING: u32 = 8;

/// After this many forced yields in one poll, the task must be inside another executor's
/// `block_on`, which never returns to our loop. Its budget is refilled, as it would otherwise spin
/// for ever.
const MAX_REFUSALS: u32 = 1 << 14;

#[derive(Default)]
pub(super) struct Budget {
    spent: Cell<u32>,
    refusals: Cell<u32>,
    /// When this poll's time slice ends. Zero until its first checkpoint.
    slice_end: Cell<Time>,
    /// During a starved task's poll: its turn, and when the poll began.
    starved: Cell<Option<(StarvedTurn, Time)>>,
}

impl Budget {
    #[inline]
    pub(super) fn refill(&self) {
        self.spent.set(0);
        self.refusals.set(0);
        self.slice_end.set(Time::ZERO);
    }

    pub(super) fn begin_starved_poll(&self, turn: StarvedTurn, now: Time) {
        self.starved.set(Some((turn, now)));
    }

    /// Returns when that poll began.
    #[inline]
    pub(super) fn end_starved_poll(&self) -> Option<Time> {
        self.starved.take().map(|(_, began)| began)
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

/// As [`spend`], in the current runtime if there is one.
#[inline]
pub(crate) fn spend_current() {
    super::with(|driver| driver.map(spend));
}

/// Whether the running task may complete another operation. Its first is always allowed. This may
/// run wakers.
#[inline]
pub(crate) fn has_budget(driver: &Driver) -> bool {
    match driver.budget.spent.get() {
        0 => true,
        spent @ 1..OPERATIONS => {
            let checks_slice =
                spent % OPERATIONS_PER_CLOCK_READING == 0 && driver.event_interval.watches_time();
            !(checks_slice || may_be_outranked(driver)) || may_go_on(driver, checks_slice)
        }
        _ => driver.sched.current().is_none(),
    }
}

/// False in a program with one priority, which so pays only these loads.
#[inline]
fn may_be_outranked(driver: &Driver) -> bool {
    let sched = &driver.sched;
    sched.has_remote_wakes() || sched.has_remote_work() || sched.current_may_be_outranked()
}

#[inline(never)]
fn may_go_on(driver: &Driver, checks_slice: bool) -> bool {
    let must_yield = is_outranked(driver) || checks_slice && has_used_its_slice(driver);
    !must_yield || driver.sched.current().is_none()
}

/// Polls for urgent events, and says whether the running task must make way for another.
#[inline]
fn is_outranked(driver: &Driver) -> bool {
    let is_behind = driver.poll_events_above_current();
    is_behind || driver.sched.is_outranked() && !is_within_starved_turn(driver)
}

#[cold]
fn is_within_starved_turn(driver: &Driver) -> bool {
    driver.budget.starved.get().is_some_and(|(StarvedTurn { victim, until }, _)| {
        driver.sched.top() <= Some(victim) && driver.clock().now_or_later() < until
    })
}

/// The slice begins at the first call in a poll.
#[inline]
fn has_used_its_slice(driver: &Driver) -> bool {
    let (now, slice_end) = (driver.clock().now_or_later(), &driver.budget.slice_end);
    if slice_end.get() == Time::ZERO {
        slice_end.set(now + driver.config.time_slice);
    }
    let is_used_up = now >= slice_end.get();
    if is_used_up {
        driver.end_batch();
    }
    is_used_up
}

/// Ready if the operation may go ahead. Otherwise the task has been woken, and must yield.
#[inline]
pub(crate) fn poll_proceed(driver: &Driver, deferred: &mut Deferred, cx: &Context<'_>) -> Poll<()> {
    poll_proceed_with(driver, || mem::replace(deferred.0.get_mut(), true), cx)
}

/// As [`poll_proceed`], for an operation that keeps the flag elsewhere. `defer` sets that, and
/// returns what it was.
#[inline]
fn poll_proceed_with(driver: &Driver, defer: impl FnOnce() -> bool, cx: &Context<'_>) -> Poll<()> {
    if has_budget(driver) || retry_or_yield(driver, defer(), cx) {
        Poll::Ready(())
    } else {
        Poll::Pending
    }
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
        // An outranked task may get one operation from a refill, so the next comes that much sooner.
        let unspent = OPERATIONS - budget.spent.get().clamp(1, OPERATIONS);
        budget.refill();
        budget.refusals.set(unspent * (MAX_REFUSALS / OPERATIONS));
    }
    cx.waker().wake_by_ref();
}

/// As [`poll_proceed`], before a system call. That takes long enough to tell diagnostics of.
#[inline]
pub(crate) fn poll_proceed_to_io(
    driver: &Driver,
    deferred: &Deferred,
    cx: &Context<'_>,
) -> Poll<()> {
    let polls_events = driver.budget.spent.get() > 0;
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
    poll_spend_with(|| mem::replace(deferred.0.get_mut(), true), cx)
}

/// As [`poll_spend`], with `defer` as in [`poll_proceed_with`].
#[inline]
pub(crate) fn poll_spend_with(defer: impl FnOnce() -> bool, cx: &Context<'_>) -> Poll<()> {
    super::with(|driver| {
        let Some(driver) = driver else { return Poll::Ready(()) };
        poll_proceed_with(driver, defer, cx).map(|()| spend(driver))
    })
}

/// As [`poll_proceed_with`], in the current runtime if there is one.
#[inline]
pub(crate) fn poll_proceed_current(defer: impl FnOnce() -> bool, cx: &Context<'_>) -> Poll<()> {
    super::with(|driver| driver.map_or(Poll::Ready(()), |it| poll_proceed_with(it, defer, cx)))
}

/// Makes `poll` if the budget allows, and spends one unit if that completes.
#[inline]
pub(crate) fn poll_budgeted<R>(
    deferred: &mut Deferred,
    cx: &mut Context<'_>,
    poll: impl FnOnce(&mut Context<'_>) -> Poll<R>,
) -> Poll<R> {
    ready!(poll_proceed_current(|| mem::replace(deferred.0.get_mut(), true), cx));
    let output = ready!(poll(cx));
    *deferred = Deferred::default();
    spend_current();
    Poll::Ready(output)
}

/// [`poll_spend`] as a future.
#[inline]
pub(crate) fn proceed() -> impl Future<Output = ()> {
    let mut deferred = Deferred::default();
    poll_fn(move |cx| poll_spend(&mut deferred, cx))
}

/// A checkpoint: whether something more urgent than the running task is due, or its time slice is
/// used up.
pub(crate) fn should_yield(driver: &Driver) -> bool {
    let must_yield = is_outranked(driver) || has_used_its_slice(driver);
    if !must_yield {
        driver.sched.note_checkpoint();
    }
    must_yield
}

/// Whether anything could need the thread during a long call: a more urgent task, one that another
/// thread sends, or a host whose turn is timed.
#[inline]
pub(crate) fn must_keep_calls_short(driver: &Driver) -> bool {
    may_be_outranked(driver) || driver.injector.is_in_use() || driver.turn_ends.get().is_some()
}

/// Charges the running task for a copy of so many `pieces`, and says whether it must be made in
/// those.
pub(crate) fn begin_long_copy(driver: &Driver, pieces: usize) -> bool {
    for _ in 0..pieces {
        spend(driver);
    }
    must_keep_calls_short(driver)
}

/// Between two pieces of a long copy: whether a more urgent task is due.
pub(crate) fn should_stop_copying(driver: &Driver) -> bool {
    driver.sched.note_checkpoint();
    is_outranked(driver)
}
