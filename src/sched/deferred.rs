//! Wakes that are too many to make at once.
//!
//! A call that wakes or cancels a crowd serves the first [`PORTION`], and leaves the rest here. The
//! loop finishes that before it polls any task that is no more urgent, so to those tasks it looks
//! as if the call had done it all. Only a more urgent task can run in between.

use std::cell::RefCell;
use std::rc::Rc;

use super::cancel::{Cancellation, GroupState};
use super::queue::Tails;
use super::{EventTime, Phase, QueueClass, RawSemaphore, Scheduler, Time, with_current};

/// How many tasks are woken in one go. That takes some microseconds.
pub(crate) const PORTION: usize = 128;

/// With this many calls unfinished, the next does all its work at once, so deferring needs no
/// memory.
const MAX_CALLS: usize = 16;

/// What is left of one call.
pub(super) enum Crowd {
    Waiters(RawSemaphore),
    Token(Cancellation),
    Group(Rc<GroupState>),
}

impl Crowd {
    /// The class of the most urgent task that is left, or a greater one. `None` if none is.
    fn class(&self) -> Option<QueueClass> {
        match self {
            Self::Waiters(semaphore) => semaphore.deferred_class(),
            Self::Token(cancellation) => Some(cancellation.class()),
            Self::Group(group) => group.deferred_class(),
        }
    }

    /// Serves one portion, and says whether any task is left.
    fn advance(&mut self) -> bool {
        match self {
            Self::Waiters(semaphore) => semaphore.advance(),
            Self::Token(cancellation) => cancellation.advance(),
            Self::Group(group) => group.advance(),
        }
    }

    /// Whether serving `other` also serves this.
    fn is_part_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Waiters(this), Self::Waiters(other)) => this.is_same(other),
            (Self::Group(this), Self::Group(other)) => Rc::ptr_eq(this, other),
            _ => false,
        }
    }

    /// Leaves the rest to the current runtime. That must be polling a task, so that it is sure to
    /// get to it.
    #[cold]
    pub(super) fn defer(self) -> Result<(), Self> {
        with_current(|sched| match sched {
            Some(sched) if sched.current().is_some() && sched.phase() == Phase::Open => {
                sched.deferred.push(sched, self)
            }
            _ => Err(self),
        })
    }

    /// Serves the rest now, unless it `can_wait` and can be deferred.
    #[cold]
    pub(super) fn finish_or_defer(self, can_wait: bool) {
        if let Err(mut crowd) = if can_wait { self.defer() } else { Err(self) } {
            while crowd.advance() {}
        }
    }
}

struct Call {
    crowd: Crowd,
    made_at: Time,
    /// Where in the run queue its tasks belong: ahead of any that became ready after the call.
    places: Tails,
}

/// Only tasks defer, and only the loop serves, so no call is added while one is out of the list.
pub(super) struct DeferredWakes(RefCell<Vec<Call>>);

impl DeferredWakes {
    pub(super) fn new() -> Self {
        Self(RefCell::new(Vec::with_capacity(MAX_CALLS)))
    }

    /// Gives `crowd` back if there is no room.
    fn push(&self, sched: &Scheduler, crowd: Crowd) -> Result<(), Crowd> {
        let mut calls = self.0.borrow_mut();
        if calls.iter().any(|call| crowd.is_part_of(&call.crowd)) {
            return Ok(());
        }
        if calls.len() == MAX_CALLS {
            return Err(crowd);
        }
        calls.push(Call { crowd, made_at: sched.clock.now(), places: sched.run_queue.tails() });
        sched.live.set_has_deferred(true);
        Ok(())
    }
}

impl Scheduler {
    #[inline]
    pub(crate) fn has_deferred_wakes(&self) -> bool {
        self.live.has_deferred()
    }

    /// The class of the most urgent task whose wake has been deferred.
    pub(crate) fn deferred_class(&self) -> Option<QueueClass> {
        self.deferred.0.borrow().iter().filter_map(|call| call.crowd.class()).max()
    }

    /// Makes one portion of the most urgent deferred wakes. No task may be running.
    #[cold]
    pub(crate) fn wake_deferred(&self) {
        let DeferredWakes(calls) = &self.deferred;
        // A call with nothing left comes first, so that it is dropped. Of equals, the oldest does.
        let rank = |(_, call): &(usize, &Call)| call.crowd.class().unwrap_or(QueueClass::NONE);
        let Some(index) = calls.borrow().iter().enumerate().rev().max_by_key(rank).map(|it| it.0)
        else {
            return;
        };
        let (mut call, tails) = (calls.borrow_mut().remove(index), self.run_queue.tails());
        let is_unfinished =
            self.with_event_time(EventTime::at(call.made_at), || call.crowd.advance());
        self.run_queue.move_arrivals(tails, &mut call.places);
        if is_unfinished {
            calls.borrow_mut().insert(index, call);
        }
        self.live.set_has_deferred(!calls.borrow().is_empty());
    }

    pub(crate) fn wake_all_deferred(&self) {
        while self.has_deferred_wakes() {
            self.wake_deferred();
        }
    }
}
