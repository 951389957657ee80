//! Signals that this process sends to its own threads.
#![allow(unsafe_code)]

use std::{mem, process, ptr};

use libc::c_int;
use onbeat::signal::Signal;
use rustix::process::Pid;

/// The number of runners that can each have a signal of their own.
pub const MAX_RUNNERS: usize = 16;
const STORM_SIGNAL: c_int = libc::SIGUSR1;

pub fn for_runner(runner: usize) -> Signal {
    Signal::from_raw(libc::SIGRTMIN() + runner as c_int)
}

fn all() -> impl Iterator<Item = c_int> {
    (0..MAX_RUNNERS).map(|runner| for_runner(runner).as_raw()).chain([STORM_SIGNAL])
}

extern "C" fn do_nothing(_: c_int) {}

static HANDLER: extern "C" fn(c_int) = do_nothing;

/// Installs a no-op handler for each signal. `SA_RESTART` restarts a call that is interrupted while
/// it waits for the injector, since without the filter it would not have failed.
pub fn prepare() {
    for signal in all() {
        // SAFETY: zeroes are a valid action, and the handler does nothing.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (HANDLER as usize, libc::SA_RESTART);
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

pub fn are_as_prepared() -> bool {
    all().all(|signal| {
        // SAFETY: zeroes are a valid action, which is then valid to write.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action.sa_sigaction == HANDLER as usize
        }
    })
}

/// Raises a signal on this thread. Its handler has run when this returns.
pub fn raise(signal: Signal) {
    // SAFETY: this touches no memory.
    assert_eq!(unsafe { libc::raise(signal.as_raw()) }, 0);
}

/// Interrupts a thread of this process, if it is still there.
pub fn interrupt(thread: Pid) {
    // SAFETY: this touches no memory, and cannot reach another process.
    unsafe { libc::syscall(libc::SYS_tgkill, process::id(), thread.as_raw_pid(), STORM_SIGNAL) };
}
