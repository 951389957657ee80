//! A guard that keeps its mutex alive. A `RefMut` cannot be stored beside what it borrows from.
#![allow(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::{Held, Mutex};
use crate::driver::wait;

/// A [`MutexGuard`](super::MutexGuard) that borrows nothing, so it can move into another task.
///
/// Waiters go on lending their urgency to the task that took the lock, for as long as that lives.
#[must_use = "the mutex is unlocked as soon as the guard is dropped"]
pub struct OwnedMutexGuard<T: ?Sized>(Rc<Mutex<T>>);

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock. Neither the future nor the guard borrows anything.
    ///
    /// ```
    /// use std::rc::Rc;
    ///
    /// # onbeat::Runtime::new()?.block_on(async {
    /// let log = Rc::new(onbeat::sync::Mutex::new(Vec::new()));
    /// let mut guard = Rc::clone(&log).lock_owned().await;
    /// onbeat::spawn(async move { guard.push("first") })?;
    /// assert_eq!(*log.lock().await, ["first"]);
    /// # std::io::Result::Ok(()) })?;
    /// # std::io::Result::Ok(())
    /// ```
    ///
    /// # Cancel safety
    ///
    /// As for [`lock`](Self::lock).
    pub async fn lock_owned(self: Rc<Self>) -> OwnedMutexGuard<T> {
        wait::take(&self.lock, 1, || false, drop).await;
        OwnedMutexGuard::new(self)
    }

    /// Takes the lock if it is free, with a guard that borrows nothing.
    pub fn try_lock_owned(self: Rc<Self>) -> Option<OwnedMutexGuard<T>> {
        wait::try_take(&self.lock, 1).then(|| OwnedMutexGuard::new(self))
    }
}

impl<T: ?Sized> OwnedMutexGuard<T> {
    /// The caller has just taken the lock.
    fn new(mutex: Rc<Mutex<T>>) -> Self {
        mutex.lock.note_guard();
        let guard = Self(mutex);
        // The mutex's `Debug` borrows the value without the lock, and runs user code.
        drop(guard.0.value.borrow_mut());
        guard
    }

    /// The mutex that it has locked.
    pub fn mutex(this: &Self) -> &Rc<Mutex<T>> {
        &this.0
    }
}

impl<T: ?Sized> Deref for OwnedMutexGuard<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `new` saw no borrow of the value, and none can begin while this holds the lock.
        unsafe { &*self.0.value.as_ptr() }
    }
}

impl<T: ?Sized> DerefMut for OwnedMutexGuard<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and the guard is borrowed uniquely.
        unsafe { &mut *self.0.value.as_ptr() }
    }
}

impl<T: ?Sized> Drop for OwnedMutexGuard<T> {
    #[inline]
    fn drop(&mut self) {
        drop(Held(&self.0.lock));
    }
}

impl<T: fmt::Debug + ?Sized> fmt::Debug for OwnedMutexGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
