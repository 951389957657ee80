//! Calls that suit a descriptor of any kind.

use std::fs::{File, OpenOptions};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::io::Errno;

use crate::sys::without_sigpipe;

/// `IOV_MAX` on every supported system.
const MAX_SLICES: usize = 1024;
/// Darwin refuses to move more than this in one call.
pub(super) const MAX_BYTES: usize = i32::MAX as usize - 1;

pub(crate) fn set_nonblocking(io: &impl AsFd, nonblocking: bool) -> io::Result<()> {
    // Not `FIONBIO`, which Darwin passes to drivers that may refuse it.
    let mut flags = rustix::fs::fcntl_getfl(io)?;
    flags.set(rustix::fs::OFlags::NONBLOCK, nonblocking);
    Ok(rustix::fs::fcntl_setfl(io, flags)?)
}

pub(crate) fn open_nonblocking(path: &Path, options: &OpenOptions) -> io::Result<File> {
    options.clone().custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

#[inline]
pub(crate) fn read(io: &impl AsFd, buf: &mut [u8]) -> io::Result<usize> {
    let len = buf.len().min(MAX_BYTES);
    Ok(rustix::io::read(io, &mut buf[..len])?)
}

pub(crate) fn read_vectored(io: &impl AsFd, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
    // Linux moves what it can, but the others refuse the call.
    if !cfg!(target_os = "linux") && bufs.iter().map(|buf| buf.len()).sum::<usize>() > MAX_BYTES {
        return bufs.iter_mut().find(|buf| !buf.is_empty()).map_or(Ok(0), |buf| read(io, buf));
    }
    Ok(rustix::io::readv(io, bufs)?)
}

pub(crate) fn write(io: &impl AsFd, buf: &[u8]) -> io::Result<usize> {
    without_sigpipe(io.as_fd(), || Ok(rustix::io::write(io, &buf[..buf.len().min(MAX_BYTES)])?))
}

pub(crate) fn write_vectored(io: &impl AsFd, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    with_slices_that_fit(slices, |slices| {
        without_sigpipe(io.as_fd(), || Ok(rustix::io::writev(io, slices)?))
    })
}

/// Ends the sending direction of a socket. Other descriptors have no such thing.
pub(crate) fn end_writes(io: &impl AsFd) -> io::Result<()> {
    match rustix::net::shutdown(io, rustix::net::Shutdown::Write) {
        Ok(()) | Err(Errno::NOTSOCK) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Calls `write` with as much of the front of `slices` as the system takes at once.
pub(super) fn with_slices_that_fit<R>(
    slices: &[IoSlice<'_>],
    write: impl FnOnce(&[IoSlice<'_>]) -> R,
) -> R {
    let mut total = 0_usize;
    let fits = |slice: &&IoSlice<'_>| {
        total = total.saturating_add(slice.len());
        total <= MAX_BYTES
    };
    match slices.iter().take(MAX_SLICES).take_while(fits).count() {
        0 => write(&[IoSlice::new(slices.first().map_or(&[], |huge| &huge[..MAX_BYTES]))]),
        count => write(&slices[..count]),
    }
}
