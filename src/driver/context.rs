//! The runtime that the current thread is inside.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::rc::Rc;

use super::Driver;
use crate::util::unwind::Finally;

thread_local! {
    static CURRENT: Cell<*const Driver> = const { Cell::new(ptr::null()) };
    static IS_DRIVING: Cell<bool> = const { Cell::new(false) };
}

/// Calls `work` with the current thread's driver, if it has one.
#[inline(always)]
pub(crate) fn with<R>(work: impl FnOnce(Option<&Driver>) -> R) -> R {
    // SAFETY: `enter` sets the pointer only while it borrows the driver, further up this stack or
    // the stack that resumed this fiber. A fiber is only ever resumed by its own driver, which
    // is in an `Rc`, and so has not moved if `work` was suspended meanwhile.
    work(unsafe { CURRENT.get().as_ref() })
}

/// As [`with`], for calls that have no way to return an error. `what` names the call.
#[inline]
#[track_caller]
pub(crate) fn with_or_panic<R>(what: &str, work: impl FnOnce(&Driver) -> R) -> R {
    match with(|driver| driver.map(work)) {
        Some(result) => result,
        None => panic!("{what} needs an onbeat runtime, and this thread is not inside one"),
    }
}

/// Makes `driver` the current thread's during `work`.
pub(super) fn enter<R>(driver: &Rc<Driver>, work: impl FnOnce() -> R) -> R {
    let outer = CURRENT.replace(Rc::as_ptr(driver));
    let _restore = Finally(|| CURRENT.set(outer));
    driver.sched.enter(work)
}

/// Whether this thread is running some runtime's tasks, whichever it has entered since.
pub(super) fn is_driving() -> bool {
    IS_DRIVING.get()
}

/// Makes [`is_driving`] true until the result is dropped.
pub(super) fn begin_driving() -> impl Sized {
    let was_driving = IS_DRIVING.replace(true);
    Finally(move || IS_DRIVING.set(was_driving))
}
