//! io_uring, as the owner of everything that the kernel is working on.
//!
//! A request stays in `flights` from before the kernel can see it until its completion is read. One
//! that never completes is leaked. So the kernel never holds memory that could be freed.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;
use std::{io, mem};

use io_uring::squeue::Flags;
use io_uring::types::{Fd, FsyncFlags};
use io_uring::{IoUring, opcode};
use rustix::event::{PollFd, PollFlags, poll};
use slab::Slab;

use super::{Action, Request};

/// The kernel copies the data of a read on the submitting thread, unless it is told not to.
const MOST_COPIED_ON_THE_LOOP: u32 = 64 << 10;

/// `T` keeps a request's file open, and says whose the request is.
pub(crate) struct Ring<T> {
    ring: IoUring,
    flights: Slab<(T, Request)>,
    /// The flights that the kernel has not seen, oldest first.
    unsubmitted: VecDeque<usize>,
    /// A submission was refused, so none is tried again, and the queue is never read.
    is_retired: bool,
}

impl<T: AsRef<File>> Ring<T> {
    pub(crate) fn new(entries: u32) -> io::Result<Self> {
        let ring = IoUring::new(entries)?;
        // This came with the plain read and write operations, in Linux 5.6.
        if !ring.params().is_feature_rw_cur_pos() {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "it needs Linux 5.6"));
        }
        // A sandbox may allow a ring and refuse its use.
        ring.submit()?;
        let room = ring.params().sq_entries() as usize;
        let (flights, unsubmitted) = (Slab::with_capacity(room), VecDeque::with_capacity(room));
        Ok(Self { ring, flights, unsubmitted, is_retired: false })
    }

    /// It becomes readable when a request has finished.
    pub(crate) fn descriptor(&self) -> RawFd {
        self.ring.as_raw_fd()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.flights.is_empty()
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.is_retired
    }

    /// With no more in flight than there are entries, neither queue can overflow.
    pub(crate) fn accepts(&self, action: Action) -> bool {
        !matches!(action, Action::SetLen(_) | Action::FindEnd | Action::Splice { .. })
            && !self.is_retired
            && self.flights.len() < self.ring.params().sq_entries() as usize
    }

    /// Queues a request that it [`accepts`](Self::accepts), for the next [`submit`](Self::submit).
    pub(crate) fn push(&mut self, owner: T, request: Request) {
        let key = self.flights.insert((owner, request));
        let (owner, request) = &mut self.flights[key];
        let fd = Fd(owner.as_ref().as_raw_fd());
        let bytes = request.buffer.bytes_mut();
        let (data, len) = (bytes.as_mut_ptr(), u32::try_from(bytes.len()).unwrap_or(u32::MAX));
        // A write that the kernel tried at once could also raise `SIGXFSZ` on this thread.
        let write = |at| opcode::Write::new(fd, data, len).offset(at).build().flags(Flags::ASYNC);
        let entry = match request.action {
            Action::Read(offset) => {
                let flags =
                    if len > MOST_COPIED_ON_THE_LOOP { Flags::ASYNC } else { Flags::empty() };
                opcode::Read::new(fd, data, len).offset(offset).build().flags(flags)
            }
            Action::Write(offset) => write(offset),
            Action::Append => write(u64::MAX),
            Action::SyncAll => opcode::Fsync::new(fd).build(),
            Action::SyncData => opcode::Fsync::new(fd).flags(FsyncFlags::DATASYNC).build(),
            _ => unreachable!("the ring does not accept this action"),
        };
        // SAFETY: the buffer is on the heap, and `flights` keeps it and the file, untouched, until
        // the completion is read, or else for ever.
        let pushed = unsafe { self.ring.submission().push(&entry.user_data(key as u64)) };
        pushed.expect("the ring accepted more than it has room for");
        self.unsubmitted.push_back(key);
    }

    pub(crate) fn submit(&mut self) {
        while !self.unsubmitted.is_empty() && !self.is_retired {
            match self.ring.submit() {
                Ok(taken @ 1..) => drop(self.unsubmitted.drain(..taken)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => self.is_retired = true,
            }
        }
    }

    /// Gives back a request. It has no result if the kernel did nothing, for lack of a thread, say.
    pub(crate) fn next_finished(&mut self) -> Option<(T, Request, Option<io::Result<u64>>)> {
        let (key, result) = match self.ring.completion().next() {
            Some(entry) => (entry.user_data() as usize, entry.result()),
            None if self.is_retired => (self.unsubmitted.pop_front()?, -libc::EAGAIN),
            None => return None,
        };
        let result = match -result {
            libc::EAGAIN | libc::EINTR | libc::ECANCELED => None,
            code @ 1.. => Some(Err(io::Error::from_raw_os_error(code))),
            _ => Some(Ok(result as u64)),
        };
        let (owner, request) = self.flights.remove(key);
        Some((owner, request, result))
    }

    /// Blocks until a request may have finished. False if `limit` has passed.
    pub(crate) fn wait(&self, limit: Instant) -> bool {
        let Some(left) = limit.checked_duration_since(Instant::now()) else { return false };
        let _caller_looks =
            poll(&mut [PollFd::new(&self.ring, PollFlags::IN)], left.try_into().ok().as_ref());
        true
    }
}

impl<T> Ring<T> {
    /// Gives up on a request, and leaks its memory. No completion may be asked for afterwards.
    pub(crate) fn abandon_one(&mut self) -> Option<T> {
        self.is_retired = true;
        let (owner, request) = self.flights.remove(self.flights.iter().next()?.0);
        mem::forget(request);
        Some(owner)
    }
}

impl<T> Drop for Ring<T> {
    /// Closing a ring does not wait for its operations.
    fn drop(&mut self) {
        while self.abandon_one().is_some() {}
    }
}
