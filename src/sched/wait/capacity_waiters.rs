//! Backpressure on spawns: the tasks that wait for a place in a fixed capacity.

use std::cell::Cell;
use std::rc::Rc;

use super::RawSemaphore;
use crate::sched::WaitKind;

pub(crate) static CAPACITY: WaitKind = WaitKind::new("room in the fixed capacity");

/// One wait queue for each size of place, so that finding a waiter that fits skips none.
///
/// The semaphores never have permits, and serve only as queues. That leaves the amount that a waiter
/// asks for free to be a sequence number, by which the first waiters of different queues are put in
/// order of arrival.
#[derive(Clone)]
pub(crate) struct CapacityWaiters {
    /// Sorted by size.
    queues: Rc<[(usize, RawSemaphore)]>,
    last_sequence: Rc<Cell<usize>>,
}

impl CapacityWaiters {
    pub(crate) fn new(sizes: impl Iterator<Item = usize>) -> Self {
        let queues = sizes.map(|size| (size, RawSemaphore::new(0, 0, &CAPACITY))).collect();
        Self { queues, last_sequence: Rc::default() }
    }

    /// The queue in which to wait for `bytes`, and the amount to ask of it. `None` if no place is
    /// that large.
    pub(crate) fn queue_for(&self, bytes: usize) -> Option<(RawSemaphore, usize)> {
        let (_, queue) = self.queues.iter().find(|(size, _)| *size >= bytes)?;
        self.last_sequence.update(|last| last.checked_add(1).unwrap_or(1));
        Some((queue.clone(), self.last_sequence.get()))
    }

    /// Wakes the most urgent waiter that a place of `bytes` would do for, and of those the oldest.
    pub(crate) fn notify_one(&self, bytes: usize) {
        let fitting = self.queues.iter().take_while(|(size, _)| *size <= bytes);
        if let Some((_, queue)) = fitting.max_by_key(|(_, queue)| queue.first_rank()) {
            queue.notify_one();
        }
    }

    pub(crate) fn notify_all(&self) {
        for (_, queue) in &*self.queues {
            queue.notify_all();
        }
    }
}
