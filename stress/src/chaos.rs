//! Seeded random choices for one task, and the ways in which one operation is disturbed.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;
use std::{io, panic};

use fastrand::Rng;
use futures_util::future::{Either, poll_immediate, select};
use onbeat::{Priority, task, time};

use crate::failure::InjectedPanic;
use crate::faults;
use crate::stats::{Op, OpStatus, Stat};

pub struct Chaos {
    rng: RefCell<Rng>,
    /// How many operations are left before the task panics.
    ops_until_panic: Cell<Option<usize>>,
}

impl Chaos {
    pub fn new(rng: Rng) -> Self {
        Self { rng: RefCell::new(rng), ops_until_panic: Cell::new(None) }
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

    /// A number from 1 to `max`. Every order of magnitude is equally likely.
    pub fn size(&self, max: usize) -> usize {
        1 + self.below(max.min(2 << self.below(max.ilog2() as usize + 1)))
    }

    /// A delay of 0 to 1 ms, which spans the time of a round trip to another thread.
    pub fn short_delay(&self) -> Duration {
        Duration::from_micros(self.size(1000) as u64 - 1)
    }

    pub fn priority(&self) -> Priority {
        Priority::new(self.below(8) as u8).expect("there are eight")
    }

    pub fn task_options(&self) -> task::Builder {
        let options = task::Builder::new().priority(self.priority());
        match self.below(8) {
            0 => options.deadline(self.short_delay()),
            1 => options.deadline_at(time::now() + self.short_delay()),
            2 => options.at_front(),
            3 => options.name(format!("task {}", self.below(100))),
            _ => options,
        }
    }

    /// Makes one of the next 16 operations panic instead of starting.
    pub fn schedule_panic(&self) {
        self.ops_until_panic.set(Some(self.size(16) - 1));
    }

    pub fn panic_if_due(&self) {
        match self.ops_until_panic.take() {
            Some(0) => inject_panic(),
            left => self.ops_until_panic.set(left.map(|left| left - 1)),
        }
    }

    /// Runs an operation to completion, or starts it, drops it and returns `None`. Most operations
    /// get no timeout, so that a lost wake-up shows as a hang.
    pub async fn try_op<T>(&self, op: Op, operation: impl Future<Output = T>) -> Option<T> {
        let output = self.disturb(operation).await;
        op.count(if output.is_some() { OpStatus::Completed } else { OpStatus::Abandoned });
        output
    }

    /// Like [`try_op`](Self::try_op), but an injected failure also returns `None`.
    pub async fn try_io<T>(
        &self,
        op: Op,
        operation: impl Future<Output = io::Result<T>>,
    ) -> io::Result<Option<T>> {
        let Some(result) = self.disturb(operation).await else {
            op.count(OpStatus::Abandoned);
            return Ok(None);
        };
        count_result(op, result)
    }

    /// Repeats an operation until it completes.
    pub async fn retry_io<T>(
        &self,
        op: Op,
        mut operation: impl AsyncFnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            if let Some(output) = self.try_io(op, operation()).await? {
                return Ok(output);
            }
        }
    }

    async fn disturb<T>(&self, operation: impl Future<Output = T>) -> Option<T> {
        self.panic_if_due();
        match self.below(12) {
            0 | 1 => time::timeout(self.short_delay(), operation).await.ok(),
            2 => poll_immediate(operation).await,
            // This drops the operation one yield later, when it may already have been granted the
            // permit or message that it waits for.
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

pub fn inject_panic() -> ! {
    Stat::Panic.count();
    panic::panic_any(InjectedPanic)
}

/// Counts an operation's result. An injected failure becomes `None`, and any other error is passed
/// on.
pub fn count_result<T>(op: Op, result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(_) => op.count(OpStatus::Completed),
        Err(ref error) if faults::is_injected(error) => op.count(OpStatus::Failed),
        Err(error) => return Err(error),
    }
    Ok(result.ok())
}

/// Repeats a non-blocking call for as long as its failures are injected ones.
pub fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if faults::is_injected(&error) => {}
            result => return result,
        }
    }
}
