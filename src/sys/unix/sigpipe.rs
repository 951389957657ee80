//! Keeping one call from raising `SIGPIPE`, without touching the process's action for it.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::BorrowedFd;

/// Makes `write`, a system call that writes to `target`. If nobody reads the other end, it fails or
/// stops short, and no signal is delivered.
pub(crate) fn without_sigpipe<R>(
    target: BorrowedFd<'_>,
    write: impl FnOnce() -> io::Result<R>,
) -> io::Result<R> {
    let _silence = silence::SigpipeGuard::begin(target)?;
    write()
}

/// Keeps a pipe that we own silent between writes too, or stops doing so. Where silence is a switch
/// on the descriptor, one thread would otherwise put it back during another's write.
pub(crate) fn keep_silent(pipe: BorrowedFd<'_>, is_silent: bool) -> io::Result<()> {
    silence::keep(pipe, is_silent)
}

/// The signal goes to the thread that wrote, so it can be blocked, consumed and unblocked.
#[cfg(not(target_vendor = "apple"))]
mod silence {
    use std::os::fd::BorrowedFd;
    use std::{io, mem, ptr};

    use libc::{SIG_BLOCK, SIG_UNBLOCK, SIGPIPE, sigset_t};

    pub(super) fn keep(_: BorrowedFd<'_>, _: bool) -> io::Result<()> {
        Ok(())
    }

    pub(super) struct SigpipeGuard {
        sigpipe: sigset_t,
        was_blocked: bool,
        /// The program's own signal, which must stay. Another would merge with it.
        was_pending: bool,
    }

    impl SigpipeGuard {
        pub(super) fn begin(_: BorrowedFd<'_>) -> io::Result<Self> {
            // SAFETY: zeroes are a valid `sigset_t`, and every pointer is to one that is live.
            unsafe {
                let [mut sigpipe, mut set]: [sigset_t; 2] = mem::zeroed();
                libc::sigemptyset(&mut sigpipe);
                libc::sigaddset(&mut sigpipe, SIGPIPE);
                libc::pthread_sigmask(SIG_BLOCK, &sigpipe, &mut set);
                let was_blocked = libc::sigismember(&set, SIGPIPE) == 1;
                let was_pending = was_blocked
                    && libc::sigpending(&mut set) == 0
                    && libc::sigismember(&set, SIGPIPE) == 1;
                Ok(Self { sigpipe, was_blocked, was_pending })
            }
        }
    }

    impl Drop for SigpipeGuard {
        /// A call that wrote something may have raised the signal too, so this always looks.
        fn drop(&mut self) {
            // SAFETY: zeroes are a valid `timespec`, the set is live, and the outputs may be null.
            unsafe {
                if !self.was_pending {
                    libc::sigtimedwait(&self.sigpipe, ptr::null_mut(), &mem::zeroed());
                }
                if !self.was_blocked {
                    libc::pthread_sigmask(SIG_UNBLOCK, &self.sigpipe, ptr::null_mut());
                }
            }
        }
    }
}

/// The signal goes to the whole process, so a mask is no help, but a descriptor has a switch.
#[cfg(target_vendor = "apple")]
mod silence {
    use std::io;
    use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
    use std::sync::{Mutex, PoisonError};

    use libc::c_int;

    const F_SETNOSIGPIPE: c_int = 73;
    const F_GETNOSIGPIPE: c_int = 74;

    pub(super) fn keep(target: BorrowedFd<'_>, is_silent: bool) -> io::Result<()> {
        control(target, F_SETNOSIGPIPE, is_silent.into()).map(drop)
    }

    /// An entry for each write under way that relies on a switch which must be put back, as other
    /// processes may share it. The last write to a descriptor does that.
    static WRITES: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

    pub(super) struct SigpipeGuard<'a>(Option<BorrowedFd<'a>>);

    impl<'a> SigpipeGuard<'a> {
        pub(super) fn begin(target: BorrowedFd<'a>) -> io::Result<Self> {
            let mut writes = WRITES.lock().unwrap_or_else(PoisonError::into_inner);
            if !writes.contains(&target.as_raw_fd()) {
                if control(target, F_GETNOSIGPIPE, 0)? != 0 {
                    return Ok(Self(None));
                }
                control(target, F_SETNOSIGPIPE, 1)?;
            }
            writes.push(target.as_raw_fd());
            Ok(Self(Some(target)))
        }
    }

    impl Drop for SigpipeGuard<'_> {
        fn drop(&mut self) {
            let Some(target) = self.0 else { return };
            let mut writes = WRITES.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(entry) = writes.iter().position(|&fd| fd == target.as_raw_fd()) {
                writes.swap_remove(entry);
            }
            if !writes.contains(&target.as_raw_fd()) {
                let _shut_down = control(target, F_SETNOSIGPIPE, 0);
            }
        }
    }

    fn control(target: BorrowedFd<'_>, command: c_int, value: c_int) -> io::Result<c_int> {
        // SAFETY: the descriptor is open, and both commands take an integer or nothing.
        match unsafe { libc::fcntl(target.as_raw_fd(), command, value) } {
            -1 => Err(match io::Error::last_os_error() {
                // A socket that is shut down both ways refuses options.
                error if error.raw_os_error() == Some(libc::EINVAL) => {
                    io::Error::from_raw_os_error(libc::EPIPE)
                }
                error => error,
            }),
            answer => Ok(answer),
        }
    }
}
