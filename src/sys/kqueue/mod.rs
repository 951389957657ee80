//! The filters of kqueue that mio does not offer.
#![allow(unsafe_code)]

pub(super) mod alarm;
pub(super) mod exit_notice;

use std::os::fd::{AsFd, AsRawFd};
use std::{mem, ptr};

fn event(ident: usize, filter: i16, flags: u16) -> libc::kevent {
    // SAFETY: all zeros is a valid `kevent`.
    libc::kevent { ident, filter, flags, ..unsafe { mem::zeroed() } }
}

/// Adds, changes or removes an event. False if the kernel refuses.
fn apply(queue: impl AsFd, change: libc::kevent) -> bool {
    let queue = queue.as_fd().as_raw_fd();
    // SAFETY: it reads one change. With no room for events, it neither writes nor waits.
    unsafe { libc::kevent(queue, &change, 1, ptr::null_mut(), 0, ptr::null()) == 0 }
}
