//! Signals that this process sends to its own threads.
#![allow(unsafe_code)]

use std::{mem, process, ptr};

use libc::c_int;
use onbeat::signal::Signal;
use rustix::process::Pid;

/// How many lanes can have a signal of their own.
pub const LANES: usize = 16;
const RAIN: c_int = libc::SIGUSR1;

pub fn of_lane(lane: usize) -> Signal {
    Signal::from_raw(libc::SIGRTMIN() + lane as c_int)
}

fn all() -> impl Iterator<Item = c_int> {
    (0..LANES).map(|lane| of_lane(lane).as_raw()).chain([RAIN])
}

extern "C" fn do_nothing(_: c_int) {}

static HANDLER: extern "C" fn(c_int) = do_nothing;

/// Makes each signal harmless. A call that it interrupts during the wait for the injector starts
/// again: no kernel would fail it.
pub fn prepare() {
    // SAFETY: zeroes are a valid action, and the handler does nothing.
    all().for_each(|signal| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (HANDLER as usize, libc::SA_RESTART);
        libc::sigaction(signal, &action, ptr::null_mut());
    });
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

/// Its handler has run when this returns.
pub fn raise(signal: Signal) {
    // SAFETY: this touches no memory.
    assert_eq!(unsafe { libc::raise(signal.as_raw()) }, 0);
}

/// Interrupts a thread of this process, if it is still there.
pub fn interrupt(thread: Pid) {
    // SAFETY: this touches no memory, and cannot reach another process.
    unsafe { libc::syscall(libc::SYS_tgkill, process::id(), thread.as_raw_pid(), RAIN) };
}
