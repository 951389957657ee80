//! Keeping a panic in user code from corrupting the runtime.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;
use std::{mem, thread};

/// Catches a panic in `work`, for a caller that passes the payload on.
#[inline]
pub(crate) fn catch<R>(work: impl FnOnce() -> R) -> thread::Result<R> {
    catch_unwind(AssertUnwindSafe(work))
}

/// Stops a panic in `work` that has nobody to go to. The process's panic hook has shown it.
#[inline]
pub(crate) fn contain<R>(work: impl FnOnce() -> R) -> Option<R> {
    // The payload's destructor can panic too, and so on without end, so a second one is leaked.
    catch(work).map_err(|payload| catch(|| drop(payload)).unwrap_or_else(mem::forget)).ok()
}

/// Wakes a waker that may be another crate's. A panic in it would leave other waiters asleep.
#[inline]
pub(crate) fn wake(waker: Waker) {
    contain(|| waker.wake());
}

/// Calls a function when it is dropped, however the scope ends.
pub(crate) struct Finally<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for Finally<F> {
    #[inline]
    fn drop(&mut self) {
        self.0();
    }
}
