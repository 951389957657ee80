//! Using Linux's page cache from the loop, without ever waiting for the disk.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::{Errno, ReadWriteFlags, preadv2};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

use crate::sys::without_sigpipe;

/// Linux 5.9 and 5.10 can answer such a read with zero before the end of the file: see readv(2).
static ZERO_IS_DOUBTFUL: LazyLock<bool> = LazyLock::new(|| {
    let system = rustix::system::uname();
    [&b"5.9."[..], b"5.10."].iter().any(|release| system.release().to_bytes().starts_with(release))
});

/// Reads what is cached. If nothing is, the error is `WouldBlock`, and the kernel starts to read
/// ahead. Any other error means that this file cannot be read in this way.
#[inline]
pub(crate) fn read_cached(file: &File, buf: &mut [u8], offset: u64) -> io::Result<usize> {
    match preadv2(file, &mut [IoSliceMut::new(buf)], offset, ReadWriteFlags::NOWAIT) {
        Ok(0) if *ZERO_IS_DOUBTFUL => Err(Errno::AGAIN.into()),
        result => Ok(result?),
    }
}

/// A pipe that holds references to a file's pages.
///
/// `sendfile` would wait for the disk whenever a page is missing, and no check beforehand can rule
/// that out. Here a helper thread does the waiting, and the pipe pins the pages until they are sent.
pub(crate) struct SplicePipe {
    reader: OwnedFd,
    writer: OwnedFd,
    _share: Share,
}

impl SplicePipe {
    /// The default of `pipe-max-size`.
    const CAPACITY: usize = 1 << 20;

    /// `None` if the system, or this process's share of it, has no room for one.
    pub(crate) fn new() -> Option<Self> {
        let share = Share::take()?;
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC).ok()?;
        fcntl_setpipe_size(&writer, Self::CAPACITY).ok()?;
        Some(Self { reader, writer, _share: share })
    }

    /// Takes up to `len` bytes into the empty pipe. This blocks.
    pub(super) fn fill(&self, file: &File, mut offset: u64, len: usize) -> io::Result<usize> {
        let len = len.min(Self::CAPACITY);
        Ok(splice(file, Some(&mut offset), &self.writer, None, len, SpliceFlags::empty())?)
    }

    /// Passes on up to `len` bytes to a non-blocking socket.
    pub(crate) fn drain(&self, socket: &impl AsFd, len: usize) -> io::Result<usize> {
        without_sigpipe(socket.as_fd(), || {
            Ok(splice(&self.reader, None, socket, None, len, SpliceFlags::NONBLOCK)?)
        })
    }
}

/// Once a user's pipes can hold 64 MiB (`pipe-user-pages-soft`), every new pipe of that user is
/// tiny. So a process takes half of that at most.
struct Share(());

static SHARES_LEFT: AtomicUsize = AtomicUsize::new(32);

impl Share {
    fn take() -> Option<Self> {
        SHARES_LEFT
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .ok()
            .map(|_| Self(()))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        SHARES_LEFT.fetch_add(1, Relaxed);
    }
}
