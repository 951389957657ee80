//! The runtime that the current thread is inside.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::rc::Rc;

use super::Driver;

thread_local! {
    static CURRENT: Cell<*const Driver> = const { Cell::new(ptr::null()) };
    static IS_DRIVING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running some runtime's tasks, whichever it has entered since.
pub(super) fn is_driving() -> bool {
    IS_DRIVING.get()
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
#[inline(always)]
#[track_caller]
pub(crate) fn with_or_panic<R>(what: &str, work: impl FnOnce(&Driver) -> R) -> R {
    match with(|driver| driver.map(work)) {
        Some(result) => result,
        None => panic!("{what} needs an onbeat runtime, and this thread is not inside one"),
    }
}

/// Calls a function when dropped, however the scope ends.
pub(super) struct Finally<F: FnMut()>(pub(super) F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Driver {
    /// Makes this the current thread's driver during `work`.
    pub(crate) fn enter<R>(self: &Rc<Self>, work: impl FnOnce() -> R) -> R {
        let outer = CURRENT.replace(Rc::as_ptr(self));
        let _restore = Finally(|| CURRENT.set(outer));
        self.sched.enter(work)
    }

    /// Enters the driver to run its tasks. `what` names the public call.
    #[track_caller]
    pub(crate) fn drive<R>(self: &Rc<Self>, what: &str, work: impl FnOnce() -> R) -> R {
        assert!(
            !is_driving(),
            "`{what}` was called from inside a running onbeat runtime, which it would block: \
             await the work, or use `fiber::wait` in a fiber"
        );
        self.drive_unchecked(work)
    }

    pub(super) fn drive_unchecked<R>(self: &Rc<Self>, work: impl FnOnce() -> R) -> R {
        // Driving disarms what a waiting host relies on, so it has to prepare again.
        let host_waited = self.host_waits.get();
        let _recall_host = Finally(|| {
            host_waited.then(|| self.sched.ring());
            self.reactor.make_owed_call();
        });
        self.sched.end_sleep();
        let was_driving = IS_DRIVING.replace(true);
        // Restored last: the root's locals have destructors, which must not drive either.
        let _restore = Finally(|| IS_DRIVING.set(was_driving));
        self.owner_is_unwinding.set(std::thread::panicking());
        self.enter(|| {
            let _stop = Finally(|| {
                self.charge_guard();
                if self.sched.top().is_none() {
                    self.guard.borrow_mut().on_idle();
                }
                self.sched.remove_root();
            });
            self.reactor.end_host_wait();
            work()
        })
    }
}
