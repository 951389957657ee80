//! The signals that a thread blocks.
#![allow(unsafe_code)]

use std::{mem, ptr};

/// Faults go to the thread that caused them. Blocking one only bypasses its handler.
const FAULTS: [libc::c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];
/// With these blocked, a background job's read of its terminal fails, where it should wait.
const JOB_CONTROL: [libc::c_int; 2] = [libc::SIGTTIN, libc::SIGTTOU];

/// New threads and child processes start with the mask of the thread that made them.
#[derive(Clone, Copy)]
pub(crate) struct Mask(pub(super) libc::sigset_t);

impl Mask {
    pub(super) fn all() -> Self {
        // SAFETY: all zeros is a valid `sigset_t`, and the call only writes to it.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigfillset(&mut set);
            Self(set)
        }
    }

    /// For this crate's own threads, which must not take signals that are meant for the program.
    pub(in crate::sys) fn for_helpers() -> Self {
        let mut mask = Self::all();
        for signal in FAULTS.into_iter().chain(JOB_CONTROL) {
            // SAFETY: the set is initialised.
            unsafe { libc::sigdelset(&mut mask.0, signal) };
        }
        mask
    }

    pub(crate) fn current() -> Self {
        swap(None)
    }

    /// Gives the calling thread this mask during `work`.
    pub(crate) fn during<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(Mask);

        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.apply();
            }
        }

        let _restore = Restore(self.apply());
        work()
    }

    /// Gives the calling thread this mask, and returns the one it had.
    pub(super) fn apply(self) -> Self {
        swap(Some(&self.0))
    }
}

fn swap(new: Option<&libc::sigset_t>) -> Mask {
    // SAFETY: all zeros is a valid `sigset_t`, and `new` is null or initialised. The call can fail
    // only for its first argument.
    unsafe {
        let mut old = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, new.map_or(ptr::null(), ptr::from_ref), &mut old);
        Mask(old)
    }
}
