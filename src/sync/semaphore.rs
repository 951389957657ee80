//! A counting semaphore.

use std::{fmt, mem};

use super::wait_kinds::SEMAPHORE;
use crate::driver::acquire::{acquire, add_holder, try_acquire};
use crate::sched::{HolderKey, RawSemaphore};

/// A new semaphore has room to note a holder for each of its permits, within these bounds.
const MIN_HOLDERS: usize = 16;
const MAX_HOLDERS: usize = 1 << 16;

/// A count of permits, which tasks wait to take.
///
/// Use [`acquire`](Self::acquire), whose [`Permit`] goes back when it is dropped, to limit how
/// much runs at once. Or use [`signal`](Self::signal) and [`consume`](Self::consume) to count
/// events between a producer and a consumer. A waiter that needs many permits holds back less
/// urgent ones, so it cannot starve.
///
/// While a task waits, every task that has taken a `Permit` inherits its priority and deadline,
/// until it drops that.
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
        let raw = RawSemaphore::new(value, usize::MAX, &SEMAPHORE);
        raw.reserve_holders(value.clamp(MIN_HOLDERS, MAX_HOLDERS));
        Self { raw }
    }

    /// The permits that are free now. Those that were handed to a waiter are not.
    #[inline]
    #[doc(alias = "available_permits")]
    pub fn value(&self) -> usize {
        self.raw.surplus()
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
        assert!(
            self.raw.available().checked_add(count).is_some(),
            "the semaphore's value overflowed"
        );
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
        acquire(&self.raw, count, || false, move |_| Permit::new(&self.raw, count))
    }

    /// Takes one permit, if that needs no wait.
    #[inline]
    pub fn try_acquire(&self) -> Option<Permit<'_>> {
        self.try_acquire_many(1)
    }

    /// Takes `count` permits, if that needs no wait.
    #[inline]
    pub fn try_acquire_many(&self, count: usize) -> Option<Permit<'_>> {
        self.try_consume(count).then(|| Permit::new(&self.raw, count))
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
            OwnedPermit::new(raw, count)
        }
    }

    /// As [`try_acquire`](Self::try_acquire), but the permit borrows nothing.
    pub fn try_acquire_owned(&self) -> Option<OwnedPermit> {
        self.try_acquire_many_owned(1)
    }

    /// As [`try_acquire_many`](Self::try_acquire_many), but the permit borrows nothing.
    pub fn try_acquire_many_owned(&self, count: usize) -> Option<OwnedPermit> {
        self.try_consume(count).then(|| OwnedPermit::new(self.raw.clone(), count))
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
            holder: Option<HolderKey>,
        }

        impl $(<$life>)? $name $(<$life>)? {
            #[inline]
            fn new(raw: $raw, count: usize) -> Self {
                Self { holder: add_holder(&raw), raw, count }
            }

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
                self.raw.release_held(self.holder, self.count);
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

impl OwnedPermit {
    /// Makes the running task the one that inherits from the semaphore's waiters, in place of the
    /// task that acquired the permit. Call it in the task that the permit has moved into.
    pub fn adopt(&mut self) {
        if let Some(old) = mem::replace(&mut self.holder, add_holder(&self.raw)) {
            self.raw.remove_holder(old);
        }
    }
}
