//! A counting semaphore.

use std::fmt;

use super::wait_kinds::SEMAPHORE;
use crate::driver::acquire::{acquire, try_acquire};
use crate::sched::RawSemaphore;

/// A count of permits, which tasks wait to take.
///
/// Use [`acquire`](Self::acquire), whose [`Permit`] goes back when it is dropped, to limit how
/// much runs at once. Or use [`signal`](Self::signal) and [`consume`](Self::consume) to count events
/// between a producer and a consumer. A waiter that needs many permits holds back less urgent ones, so
/// it cannot starve.
///
/// ```
/// use onbeat::sync::Semaphore;
///
/// # onbeat::Runtime::new()?.block_on(async {
/// let buffers = Semaphore::new(4);
/// let permit = buffers.acquire_many(3).await;
/// assert!(buffers.try_acquire_many(2).is_none());
/// drop(permit);
/// assert_eq!(buffers.value(), 4);
/// # });
/// # std::io::Result::Ok(())
/// ```
///
/// # Cancel safety
///
/// A wait that is cancelled has taken nothing, and loses its place in the queue.
pub struct Semaphore {
    raw: RawSemaphore,
}

impl Semaphore {
    /// A semaphore with `value` permits.
    pub fn new(value: usize) -> Self {
        Self { raw: RawSemaphore::new(value, usize::MAX, &SEMAPHORE) }
    }

    /// The permits that are free now. Those that were handed to a waiter are not.
    #[inline]
    #[doc(alias = "available_permits")]
    pub fn value(&self) -> usize {
        self.raw.available()
    }

    /// Adds `count` permits, and wakes the waiters that they satisfy.
    ///
    /// # Panics
    ///
    /// If the value would exceed `usize::MAX`.
    #[inline]
    #[track_caller]
    #[doc(alias = "add_permits")]
    pub fn signal(&self, count: usize) {
        assert!(self.value().checked_add(count).is_some(), "the semaphore's value overflowed");
        self.raw.release(count);
    }

    /// Waits for `count` permits, and uses them up.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, it has taken nothing.
    #[inline]
    pub fn consume(&self, count: usize) -> impl Future<Output = ()> {
        acquire(&self.raw, count, || false, drop)
    }

    /// Uses up `count` permits if they are free, and no waiter is as urgent as the caller.
    #[inline]
    #[must_use = "it may have taken nothing"]
    pub fn try_consume(&self, count: usize) -> bool {
        try_acquire(&self.raw, count)
    }

    /// Waits for one permit.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, it has taken nothing.
    #[inline]
    pub fn acquire(&self) -> impl Future<Output = Permit<'_>> {
        self.acquire_many(1)
    }

    /// Waits for `count` permits at once.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, it has taken nothing.
    #[inline]
    pub fn acquire_many(&self, count: usize) -> impl Future<Output = Permit<'_>> {
        acquire(&self.raw, count, || false, move |_| Permit { raw: &self.raw, count })
    }

    /// Takes one permit, if that needs no wait.
    #[inline]
    pub fn try_acquire(&self) -> Option<Permit<'_>> {
        self.try_acquire_many(1)
    }

    /// Takes `count` permits, if that needs no wait.
    #[inline]
    pub fn try_acquire_many(&self, count: usize) -> Option<Permit<'_>> {
        self.try_consume(count).then(|| Permit { raw: &self.raw, count })
    }

    /// As [`acquire`](Self::acquire), but the permit borrows nothing.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, it has taken nothing.
    pub fn acquire_owned(&self) -> impl Future<Output = OwnedPermit> + use<> {
        self.acquire_many_owned(1)
    }

    /// Waits for `count` permits. Neither the future nor the permit borrows the semaphore.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, it has taken nothing.
    pub fn acquire_many_owned(&self, count: usize) -> impl Future<Output = OwnedPermit> + use<> {
        let raw = self.raw.clone();
        async move {
            acquire(&raw, count, || false, drop).await;
            OwnedPermit { raw, count }
        }
    }

    /// As [`try_acquire`](Self::try_acquire), but the permit borrows nothing.
    pub fn try_acquire_owned(&self) -> Option<OwnedPermit> {
        self.try_acquire_many_owned(1)
    }

    /// As [`try_acquire_many`](Self::try_acquire_many), but the permit borrows nothing.
    pub fn try_acquire_many_owned(&self, count: usize) -> Option<OwnedPermit> {
        self.try_consume(count).then(|| OwnedPermit { raw: self.raw.clone(), count })
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore").field("value", &self.value()).finish()
    }
}

macro_rules! permit {
    ($(#[$doc:meta])* $name:ident $(<$life:lifetime>)?, $raw:ty) => {
        $(#[$doc])*
        #[must_use = "the permits go back as soon as this is dropped"]
        pub struct $name $(<$life>)? {
            raw: $raw,
            count: usize,
        }

        impl $(<$life>)? $name $(<$life>)? {
            /// How many permits it holds.
            pub fn count(&self) -> usize {
                self.count
            }

            /// Uses the permits up, so that they never go back.
            pub fn forget(mut self) {
                self.count = 0;
            }
        }

        impl $(<$life>)? Drop for $name $(<$life>)? {
            #[inline]
            fn drop(&mut self) {
                self.raw.release(self.count);
            }
        }

        impl $(<$life>)? fmt::Debug for $name $(<$life>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("count", &self.count).finish()
            }
        }
    };
}

permit! {
    /// Permits of a [`Semaphore`], which go back when this is dropped.
    Permit<'a>, &'a RawSemaphore
}

permit! {
    /// A [`Permit`] that borrows nothing, so it can move into another task.
    OwnedPermit, RawSemaphore
}
