//! One task's share of the seed, and the ways in which a single operation is disturbed.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;
use std::{io, panic};

use fastrand::Rng;
use futures_util::future::{Either, poll_immediate, select};
use onbeat::{Priority, task, time};

use crate::failure::Planned;
use crate::faults;
use crate::stats::{Ending, Event, Op};

pub struct Dice {
    rng: RefCell<Rng>,
    /// How many operations are left before the task panics.
    fuse: Cell<Option<usize>>,
}

impl Dice {
    pub fn new(rng: Rng) -> Self {
        Self { rng: RefCell::new(rng), fuse: Cell::new(None) }
    }

    pub fn fork(&self) -> Self {
        Self::new(self.rng.borrow_mut().fork())
    }

    pub fn below(&self, end: usize) -> usize {
        self.rng.borrow_mut().usize(..end)
    }

    pub fn one_in(&self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From 1 to `most`, with every order of magnitude as likely.
    pub fn size(&self, most: usize) -> usize {
        1 + self.below(most.min(2 << self.below(most.ilog2() as usize + 1)))
    }

    /// From nothing to about as long as a trip to another thread can take.
    pub fn moment(&self) -> Duration {
        Duration::from_micros(self.size(1000) as u64 - 1)
    }

    pub fn priority(&self) -> Priority {
        Priority::new(self.below(8) as u8).expect("there are eight")
    }

    pub fn task_options(&self) -> task::Builder {
        let options = task::Builder::new().priority(self.priority());
        match self.below(8) {
            0 => options.deadline(self.moment()),
            1 => options.deadline_at(time::now() + self.moment()),
            2 => options.at_front(),
            3 => options.name(format!("task {}", self.below(100))),
            _ => options,
        }
    }

    /// Has one of the next operations panic instead of starting.
    pub fn light_fuse(&self) {
        self.fuse.set(Some(self.size(16) - 1));
    }

    pub fn burn_fuse(&self) {
        match self.fuse.take() {
            Some(0) => planned_panic(),
            left => self.fuse.set(left.map(|left| left - 1)),
        }
    }

    /// Runs an operation, or starts it and gives it up. Most are left alone, so that a lost wake-up
    /// is a hang.
    pub async fn race<T>(&self, op: Op, operation: impl Future<Output = T>) -> Option<T> {
        let output = self.disturb(operation).await;
        op.count(if output.is_some() { Ending::Completed } else { Ending::GivenUp });
        output
    }

    /// As [`race`](Self::race). An injected failure also gives `None`.
    pub async fn io<T>(
        &self,
        op: Op,
        operation: impl Future<Output = io::Result<T>>,
    ) -> io::Result<Option<T>> {
        let Some(result) = self.disturb(operation).await else {
            op.count(Ending::GivenUp);
            return Ok(None);
        };
        excuse(op, result)
    }

    /// Repeats an operation until it completes.
    pub async fn insist<T>(
        &self,
        op: Op,
        mut operation: impl AsyncFnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            if let Some(output) = self.io(op, operation()).await? {
                return Ok(output);
            }
        }
    }

    async fn disturb<T>(&self, operation: impl Future<Output = T>) -> Option<T> {
        self.burn_fuse();
        match self.below(12) {
            0 | 1 => time::timeout(self.moment(), operation).await.ok(),
            2 => poll_immediate(operation).await,
            // This drops it after it may have been handed what it waits for.
            3 => match select(task::yield_now(), pin!(operation)).await {
                Either::Left(_) => None,
                Either::Right((output, _)) => Some(output),
            },
            4 => {
                task::yield_now().await;
                Some(operation.await)
            }
            _ => Some(operation.await),
        }
    }
}

pub fn planned_panic() -> ! {
    Event::Panic.count();
    panic::panic_any(Planned)
}

/// Counts an operation that has completed, or has met an injected failure.
pub fn excuse<T>(op: Op, result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(_) => op.count(Ending::Completed),
        Err(ref error) if faults::explain(error) => op.count(Ending::Failed),
        Err(error) => return Err(error),
    }
    Ok(result.ok())
}

/// Repeats a call that does not wait, for as long as its failures are injected ones.
pub fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if faults::explain(&error) => {}
            result => return result,
        }
    }
}
