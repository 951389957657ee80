//! The clock, and the timers.
//!
//! There is a timing wheel for each [`TimerClass`], so an urgent timer is never behind a flood of
//! lazy ones.

mod clock;
mod entry;
mod estimate;
mod instant;
#[cfg(test)]
mod tests;
mod wheel;

use std::cell::Cell;
use std::pin::Pin;
use std::task::Waker;

pub(crate) use clock::Clock;
pub(super) use clock::STAMP_BITS;
pub(super) use entry::TimerQueue;
pub(crate) use entry::{Serve, Timer};
pub(crate) use instant::Time;

use super::{TimerClass, WaitKind};

pub(crate) static TIMER: WaitKind = WaitKind::new("a timer");

/// The most timers that one call of [`Timers::fire`] fires or cascades.
const STEPS_PER_CALL: usize = 64;

/// A scheduler's side of its timer queue.
pub(crate) struct Timers {
    queue: &'static TimerQueue,
    firing: Cell<Option<Time>>,
    has_fired: Cell<bool>,
}

impl Timers {
    pub(super) fn new(queue: &'static TimerQueue, clock: &Clock) -> Self {
        queue.restart(clock.last());
        Self { queue, firing: Cell::new(None), has_fired: Cell::new(false) }
    }

    /// [`fire`](Self::fire) has nothing to do before this. Cancelled timers can leave it early.
    #[inline]
    pub(crate) fn next_work(&self) -> Time {
        self.queue.next_work()
    }

    /// Brings [`next_work`](Self::next_work) up to date, and returns when the first timer may be
    /// due.
    pub(crate) fn refresh(&self) -> Time {
        self.queue.refresh()
    }

    #[inline]
    pub(super) fn arm(&self, timer: Pin<&mut Timer>, class: TimerClass, waker: &Waker) {
        timer.arm(self.queue, class, waker);
    }

    /// Fires a bounded number of the timers that are due, or else cascades some early. If due ones
    /// may remain, returns their class.
    #[inline(never)]
    pub(crate) fn fire(&self, now: Time, serve: Serve) -> Option<TimerClass> {
        self.queue.fire(now, serve, STEPS_PER_CALL, |due, waker| {
            self.firing.set(Some(due));
            self.note_fired();
            waker.wake();
            self.firing.set(None);
        })
    }

    /// While a timer's waker runs: when that timer was due.
    #[inline]
    pub(super) fn firing(&self) -> Option<Time> {
        self.firing.get()
    }

    #[inline]
    pub(super) fn note_fired(&self) {
        self.has_fired.set(true);
    }

    /// Whether a timer has fired since the last call.
    pub(super) fn take_has_fired(&self) -> bool {
        self.has_fired.take()
    }

    /// Disarms and wakes the timers that outlive their runtime, so that they can arm elsewhere.
    pub(super) fn clear(&self) {
        self.queue.clear();
    }
}
