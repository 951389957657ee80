//! Process-wide calls, for tests that run [in a child](super::in_child).
#![allow(unsafe_code)]

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{self, ExitStatus};

use onbeat::signal::Signal;

/// Sends a signal to the calling thread, so its handler has run when this returns.
pub fn raise(signal: Signal) {
    // SAFETY: this touches no memory.
    assert_eq!(unsafe { libc::raise(signal.as_raw()) }, 0);
}

/// Sends a signal to a process that the test started.
pub fn send_signal(process: u32, signal: Signal) {
    assert!(process > 1);
    // SAFETY: this touches no memory.
    assert_eq!(unsafe { libc::kill(process as _, signal.as_raw()) }, 0);
}

/// Runs `body` in a copy of this process, which then exits, and gives that one's number.
pub fn fork(body: impl FnOnce()) -> u32 {
    super::wait_until("the other threads sleep", others_sleep);
    // SAFETY: the test's other threads are asleep, and hold no lock that `body` needs.
    match unsafe { libc::fork() } {
        0 => process::exit(catch_unwind(AssertUnwindSafe(body)).is_err().into()),
        child => child.try_into().expect("`fork` failed"),
    }
}

/// A thread that is still starting holds locks of `std`. Without `/proc`, this is only a hope.
fn others_sleep() -> bool {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let states = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    states.filter(|state| !state.contains(") S ")).count() <= 1
}

/// Blocks until a child has ended.
pub fn reap(child: u32) -> ExitStatus {
    let mut status = 0;
    // SAFETY: `status` is valid to write.
    assert_eq!(unsafe { libc::waitpid(child as _, &mut status, 0) }, child as libc::pid_t);
    ExitStatus::from_raw(status)
}
