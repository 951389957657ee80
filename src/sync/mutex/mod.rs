//! A mutex with priority inheritance.

mod owned;

use std::cell::{RefCell, RefMut};
use std::fmt;
use std::ops::{Deref, DerefMut};

pub use owned::OwnedMutexGuard;

use crate::driver::acquire::{acquire, try_acquire};
use crate::sched::RawSemaphore;

/// A lock that a task can hold while it waits.
///
/// The task that was granted the lock runs as urgently as its most urgent waiter, by priority and
/// by deadline, until it unlocks. That carries through chains of locks. So a lesser task that holds
/// it cannot be kept from releasing it by tasks of middle priority.
///
/// It is not re-entrant, and a panic does not poison it.
///
/// ```
/// use onbeat::sync::Mutex;
///
/// # onbeat::Runtime::new()?.block_on(async {
/// let log = Mutex::new(Vec::new());
/// log.lock().await.push("started");
/// assert_eq!(log.into_inner(), ["started"]);
/// # });
/// # std::io::Result::Ok(())
/// ```
pub struct Mutex<T: ?Sized> {
    lock: RawSemaphore,
    value: RefCell<T>,
}

/// Access to the value of a [`Mutex`], which is unlocked when this is dropped.
#[must_use = "the mutex is unlocked as soon as the guard is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    /// First, so that the borrow ends before the lock is handed on.
    value: RefMut<'a, T>,
    _unlock: Unlock<'a>,
}

struct Unlock<'a>(&'a RawSemaphore);

impl Drop for Unlock<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.release(1);
    }
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub fn new(value: T) -> Self {
        Self { lock: RawSemaphore::mutex(), value: RefCell::new(value) }
    }

    /// Gives back the value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, it does not hold the lock, and the holder stops inheriting its urgency.
    #[inline]
    pub fn lock(&self) -> impl Future<Output = MutexGuard<'_, T>> {
        acquire(&self.lock, 1, || false, |_| self.guard())
    }

    /// Takes the lock, if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        try_acquire(&self.lock, 1).then(|| self.guard())
    }

    /// The value, which needs no lock while the mutex is borrowed mutably.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    #[inline]
    fn guard(&self) -> MutexGuard<'_, T> {
        self.lock.note_guard();
        MutexGuard { value: self.value.borrow_mut(), _unlock: Unlock(&self.lock) }
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: fmt::Debug + ?Sized> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value.try_borrow().ok().filter(|_| self.lock.available() > 0);
        f.debug_struct("Mutex").field("value", &value).finish()
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: fmt::Debug + ?Sized> fmt::Debug for MutexGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
