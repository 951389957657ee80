//! A guard that keeps its mutex alive. A `RefMut` cannot be stored beside what it borrows from.
#![allow(unsafe_code)]

use std::cell::RefMut;
use std::fmt;
use std::mem::{self, MaybeUninit};
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use super::{Mutex, Unlock};
use crate::driver::acquire::{acquire, try_acquire};

/// A [`MutexGuard`](super::MutexGuard) that borrows nothing, so it can move into another task.
///
/// Waiters go on donating their urgency to the task that took the lock, for as long as that lives.
#[must_use = "the mutex is unlocked as soon as the guard is dropped"]
pub struct OwnedMutexGuard<T: ?Sized> {
    /// Keeps the `RefCell` mutably borrowed, so that soundness does not depend on the lock. It is
    /// always initialised: the wrapper only lets the mutex be freed while this is an argument.
    borrow: MaybeUninit<RefMut<'static, ()>>,
    mutex: Rc<Mutex<T>>,
}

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
        acquire(&self.lock, 1, || false, drop).await;
        OwnedMutexGuard::new(self)
    }

    /// Takes the lock if it is free, with a guard that borrows nothing.
    pub fn try_lock_owned(self: Rc<Self>) -> Option<OwnedMutexGuard<T>> {
        try_acquire(&self.lock, 1).then(|| OwnedMutexGuard::new(self))
    }
}

impl<T: ?Sized> OwnedMutexGuard<T> {
    /// The caller has just taken the lock.
    fn new(mutex: Rc<Mutex<T>>) -> Self {
        mutex.lock.note_guard();
        // The mutex's `Debug` borrows the value without the lock, and runs user code. So this can
        // panic.
        let unlock = Unlock(&mutex.lock);
        // A box of nothing allocates nothing.
        let borrow = RefMut::map(mutex.value.borrow_mut(), |_| Box::leak(Box::new(())));
        mem::forget(unlock);
        // SAFETY: it points into the mutex, which the `Rc` keeps in place until `drop` has ended it.
        let borrow = unsafe { mem::transmute::<RefMut<'_, ()>, RefMut<'static, ()>>(borrow) };
        Self { borrow: MaybeUninit::new(borrow), mutex }
    }

    /// The mutex that it has locked.
    pub fn mutex(this: &Self) -> &Rc<Mutex<T>> {
        &this.mutex
    }
}

impl<T: ?Sized> Deref for OwnedMutexGuard<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `borrow` keeps all others from the value.
        unsafe { &*self.mutex.value.as_ptr() }
    }
}

impl<T: ?Sized> DerefMut for OwnedMutexGuard<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and the guard is borrowed uniquely.
        unsafe { &mut *self.mutex.value.as_ptr() }
    }
}

impl<T: ?Sized> Drop for OwnedMutexGuard<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is initialised, and the mutex is still alive.
        unsafe { self.borrow.assume_init_drop() };
        drop(Unlock(&self.mutex.lock));
    }
}

impl<T: fmt::Debug + ?Sized> fmt::Debug for OwnedMutexGuard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
