//! What the runtime keeps for a step task between its calls.

use std::{io, mem};

use super::operation::Operation;
use crate::driver::{self, Driver};
use crate::reactor::{Borrows, Here, Interest};
use crate::sched::{Task, Time};
use crate::sys::RawDescriptor;
use crate::time::Ticker;

pub(super) struct Waits {
    pub(super) resume_point: u32,
    /// The last answer was `Wait`.
    pub(super) is_waiting: bool,
    /// The step gave out its waker, so any wake may be meant.
    pub(super) has_shared_waker: bool,
    pub(super) until: Time,
    pub(super) ticker: Option<Ticker>,
    pub(super) descriptors: Descriptors,
    pub(super) operation: Option<Operation>,
}

impl Default for Waits {
    #[inline]
    fn default() -> Self {
        Self {
            resume_point: 0,
            is_waiting: false,
            has_shared_waker: false,
            until: Time::NEVER,
            ticker: None,
            descriptors: Descriptors::default(),
            operation: None,
        }
    }
}

impl Waits {
    #[inline]
    pub(super) fn next_time(&self) -> Time {
        self.ticker.as_ref().map_or(self.until, |ticker| ticker.next.min(self.until))
    }
}

/// The descriptor waits of one call. It is dropped with its task, and so inside its runtime.
#[derive(Default)]
pub(super) struct Descriptors(Borrows);

impl Descriptors {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(
        &mut self,
        driver: &Driver,
        task: Task<'_>,
        descriptor: RawDescriptor,
        interest: Interest,
    ) -> io::Result<()> {
        let Here { reactor, class } = driver.reactor_for(descriptor, interest);
        reactor.borrow(&mut self.0, descriptor, interest, class, &task.waker())
    }

    /// If any has fired, or `regardless`: ends the waits, has the reactor list the ready ones,
    /// and returns true.
    pub(super) fn collect(&self, driver: &Driver, regardless: bool) -> bool {
        driver.reactor().collect(&self.0, regardless)
    }
}

impl Drop for Descriptors {
    #[inline]
    fn drop(&mut self) {
        if !self.is_empty() {
            driver::with_or_panic("a step task", |driver| {
                driver.reactor().release(mem::take(&mut self.0))
            });
        }
    }
}
