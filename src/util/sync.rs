//! The synchronisation primitives of the code that is model-checked. `tests/loom` substitutes
//! loom's.

pub(crate) use std::hint::spin_loop;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, fence};

pub(crate) use crate::sys::lock::{Condvar, Mutex, MutexGuard};

/// `std`'s, with the shape of loom's.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline]
    pub(crate) fn with_mut<R>(&self, work: impl FnOnce(*mut T) -> R) -> R {
        work(self.0.get())
    }
}

/// Sleeps, because under real-time scheduling a yield does not let threads of lower priority run.
pub(crate) fn let_others_run() {
    std::thread::sleep(std::time::Duration::from_micros(50));
}
