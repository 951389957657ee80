//! Unix, where the C library's types and error codes need no translation.

use std::ffi::{CStr, OsStr, c_int};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd};
pub(crate) use std::os::fd::{BorrowedFd as Borrowed, OwnedFd as Owned};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub(crate) use libc::{
    O_ACCMODE, POLLIN, POLLOUT, SHUT_RD, SHUT_RDWR, SHUT_WR, mode_t, pollfd, sockaddr_storage,
    socklen_t,
};

/// # Safety
///
/// `fd` is not negative, and stays open during `'a`.
pub(crate) unsafe fn borrow<'a>(fd: c_int) -> Borrowed<'a> {
    // SAFETY: the caller upholds this function's contract.
    unsafe { Borrowed::borrow_raw(fd) }
}

/// Takes over the caller's descriptor, if it is open.
pub(crate) fn adopt(fd: c_int) -> Option<Owned> {
    // SAFETY: `F_GETFD` only checks that `fd` is open, and the caller transfers its ownership.
    unsafe { (libc::fcntl(fd, libc::F_GETFD) != -1).then(|| Owned::from_raw_fd(fd)) }
}

pub(crate) fn adopt_file(fd: c_int) -> Option<File> {
    adopt(fd).map(File::from)
}

#[inline]
pub(crate) fn raw_fd(io: &impl AsFd) -> c_int {
    io.as_fd().as_raw_fd()
}

pub(crate) fn release(io: impl Into<Owned>) -> c_int {
    io.into().into_raw_fd()
}

#[inline]
pub(crate) fn polled_fd(entry: &pollfd) -> c_int {
    entry.fd
}

/// Whether the socket is listening. socket2 offers this on some systems only.
pub(crate) fn is_listener(fd: &Owned) -> bool {
    let (mut listens, mut length) = (0 as c_int, size_of::<c_int>() as socklen_t);
    let (fd, value) = (fd.as_raw_fd(), (&raw mut listens).cast());
    // SAFETY: the value is an `int` of that length. A failure leaves it zero.
    unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_ACCEPTCONN, value, &mut length) };
    listens != 0
}

/// Whether a non-blocking `connect` has begun and will finish later.
pub(crate) fn is_in_progress(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EINPROGRESS)
}

pub(crate) fn path(text: &CStr) -> Option<&Path> {
    Some(OsStr::from_bytes(text.to_bytes()).as_ref())
}

/// Applies all but the access mode of `flags`.
pub(crate) fn add_flags(options: &mut OpenOptions, flags: c_int, mode: mode_t) -> io::Result<()> {
    options.custom_flags(flags).mode(mode as _);
    Ok(())
}

#[inline]
pub(crate) fn errno(error: &io::Error) -> Option<c_int> {
    error.raw_os_error()
}
