//! Where producers wait for a place in a fixed capacity.

use std::cell::Cell;
use std::rc::Rc;

use super::{RawSemaphore, Wait};

/// One line for each size of place, so that finding a producer that fits passes over none.
#[derive(Clone)]
pub(crate) struct CapacityWaiters {
    /// Sorted by size. They never have units: what a waiter asks for is its number of arrival.
    lines: Rc<[(usize, RawSemaphore)]>,
    arrivals: Rc<Cell<usize>>,
}

impl CapacityWaiters {
    pub(crate) fn new(sizes: impl Iterator<Item = usize>, purpose: &'static Wait) -> Self {
        let lines = sizes.map(|size| (size, RawSemaphore::new(0, 0, purpose))).collect();
        Self { lines, arrivals: Rc::default() }
    }

    /// The line in which to wait for `bytes`, and what to ask of it. `None` if no place holds that.
    pub(crate) fn line_for(&self, bytes: usize) -> Option<(RawSemaphore, usize)> {
        let (_, line) = self.lines.iter().find(|(size, _)| *size >= bytes)?;
        self.arrivals.set(self.arrivals.get().checked_add(1).unwrap_or(1));
        Some((line.clone(), self.arrivals.get()))
    }

    /// Wakes the most urgent producer that a place of `bytes` would do for, and of those the oldest.
    pub(crate) fn offer(&self, bytes: usize) {
        let fitting = self.lines.iter().take_while(|(size, _)| *size <= bytes);
        fitting.max_by_key(|(_, line)| line.first_rank()).inspect(|(_, line)| line.dismiss_first());
    }

    pub(crate) fn dismiss_all(&self) {
        self.lines.iter().for_each(|(_, line)| line.dismiss_all());
    }
}
