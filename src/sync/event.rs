//! A flag to wait for.

use std::fmt;

use super::wait_kinds::EVENT;
use crate::driver::acquire::{NEVER_GRANTED, acquire, try_acquire};
use crate::sched::RawSemaphore;

/// A flag that tasks wait to see set.
///
/// ```
/// use onbeat::sync::Event;
///
/// # onbeat::Runtime::new()?.block_on(async {
/// let event = Event::auto_reset();
/// event.set();
/// event.wait().await;
/// assert!(!event.is_set());
/// # });
/// # std::io::Result::Ok(())
/// ```
#[doc(alias = "Notify")]
pub struct Event {
    /// One permit while the event is set.
    raw: RawSemaphore,
    is_manual: bool,
}

impl Event {
    /// An event that wakes every waiter, and stays set until it is [reset](Self::reset).
    pub fn manual() -> Self {
        Self { raw: RawSemaphore::signal(&EVENT), is_manual: true }
    }

    /// An event that lets one waiter through, the most urgent, and so resets itself. With no waiter
    /// it stays set for the next; setting it twice then is the same as once.
    pub fn auto_reset() -> Self {
        Self { raw: RawSemaphore::signal(&EVENT), is_manual: false }
    }

    /// Sets the event. Those that it wakes go on, even if it is reset before they run.
    #[inline]
    pub fn set(&self) {
        self.raw.release(1);
        if self.is_manual {
            self.raw.notify_all();
        }
    }

    /// Clears the event.
    pub fn reset(&self) {
        self.raw.clear();
    }

    /// Whether the event is set.
    #[inline]
    pub fn is_set(&self) -> bool {
        self.raw.available() > 0
    }

    /// Waits until the event is set.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, an auto-reset event that it was handed goes to the next waiter.
    #[inline]
    pub async fn wait(&self) {
        let amount = if self.is_manual { NEVER_GRANTED } else { 1 };
        acquire(&self.raw, amount, || self.is_manual && self.is_set(), drop).await;
    }

    /// As [`wait`](Self::wait), but gives false where that would wait.
    #[must_use = "the event may not have been set"]
    pub fn try_wait(&self) -> bool {
        if self.is_manual { self.is_set() } else { try_acquire(&self.raw, 1) }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("is_set", &self.is_set())
            .field("is_manual", &self.is_manual)
            .finish()
    }
}
