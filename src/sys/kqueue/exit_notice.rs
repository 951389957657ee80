//! A queue of its own for one child. Its one event is never collected, so it stays readable.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, WaitId};

use crate::sys::Watch;
use crate::sys::process::can_be_reaped;

/// Ends the wait for a zombie, in case its number has gone to another child meanwhile.
const LONGEST_DYING: Duration = Duration::from_millis(10);

/// Darwin refuses a child that is ending already.
pub(in crate::sys) fn open(pid: Pid) -> Option<OwnedFd> {
    let queue = mio::Poll::new().ok()?.registry().as_fd().try_clone_to_owned().ok()?;
    let process = super::event(pid.as_raw_pid() as usize, libc::EVFILT_PROC, libc::EV_ADD);
    super::apply(&queue, libc::kevent { fflags: libc::NOTE_EXIT, ..process }).then_some(queue)
}

pub(in crate::sys) fn has_ended(queue: &OwnedFd, pid: Pid) -> Result<bool, Errno> {
    if !Watch::is_ready(queue.as_raw_fd(), mio::Interest::READABLE) {
        return Ok(false);
    }
    // The event comes a moment before the child becomes a zombie, and no other follows.
    let began = Instant::now();
    while !can_be_reaped(WaitId::Pid(pid))? && began.elapsed() < LONGEST_DYING {
        thread::yield_now();
    }
    Ok(true)
}
