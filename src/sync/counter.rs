//! A count to wait down to zero.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use super::wait_kinds::COUNTER;
use crate::driver::acquire::notified;
use crate::sched::RawSemaphore;

/// Counts work in progress, so that tasks can wait until there is none. Clones share the count.
///
/// ```
/// use onbeat::sync::Counter;
///
/// # onbeat::Runtime::new()?.block_on(async {
/// let requests = Counter::new(0);
/// for _ in 0..3 {
///     let in_progress = requests.guard();
///     onbeat::spawn(async move { drop(in_progress) })?;
/// }
/// requests.wait_zero().await;
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Counter(Rc<Shared>);

struct Shared {
    value: Cell<usize>,
    waiters: RawSemaphore,
}

/// One unit of a [`Counter`], which is subtracted when this is dropped: also by a panic or a
/// cancellation.
#[derive(Debug)]
#[must_use = "the unit is subtracted as soon as the guard is dropped"]
pub struct CounterGuard(Counter);

impl Counter {
    /// A counter at `value`.
    pub fn new(value: usize) -> Self {
        Self(Rc::new(Shared {
            value: Cell::new(value),
            waiters: RawSemaphore::new(0, 0, &COUNTER),
        }))
    }

    /// The count.
    pub fn value(&self) -> usize {
        self.0.value.get()
    }

    /// Adds `count`.
    ///
    /// # Panics
    ///
    /// If the value would exceed `usize::MAX`.
    #[track_caller]
    pub fn add(&self, count: usize) {
        self.0.value.set(self.value().checked_add(count).expect("the counter overflowed"));
    }

    /// Subtracts `count`. At zero every waiter goes on, even if the count rises before they run.
    ///
    /// # Panics
    ///
    /// If the value would go below zero.
    #[track_caller]
    pub fn sub(&self, count: usize) {
        self.0.value.set(self.value().checked_sub(count).expect("the counter went below zero"));
        if self.value() == 0 {
            self.0.waiters.notify_all();
        }
    }

    /// Adds one, until the guard is dropped.
    pub fn guard(&self) -> CounterGuard {
        self.add(1);
        CounterGuard(self.clone())
    }

    /// Waits until the count is zero.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn wait_zero(&self) {
        notified(&self.0.waiters, || self.value() == 0).await;
    }
}

impl Default for Counter {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Drop for CounterGuard {
    fn drop(&mut self) {
        self.0.sub(1);
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Counter").field(&self.value()).finish()
    }
}
