//! TCP calls and error codes on Unix. Other sockets share those that apply.

use std::io::{self, IoSlice};
use std::os::fd::AsFd;

use std::net::TcpStream;

use super::descriptor::MAX_BYTES;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use socket2::{SockRef, Socket};

use super::descriptor::with_slices_that_fit;

/// Whether a read that does not fill its buffer has emptied the socket, unless the poller has
/// reported a hang-up, an error or urgent data. Only Linux reports the last of these.
pub(crate) const SHORT_READ_DRAINS: bool = cfg!(any(target_os = "linux", target_os = "android"));

/// A listener may bind while connections to its address linger in `TIME_WAIT`.
pub(crate) const REUSE_ADDRESS_BY_DEFAULT: bool = true;

/// Keeps writes from raising `SIGPIPE` where `std` relies on a socket option for that.
#[cfg(target_vendor = "apple")]
pub(crate) fn silence_sigpipe(stream: &impl AsFd) -> io::Result<()> {
    match SockRef::from(stream).set_nosigpipe(true) {
        // Darwin refuses options on a socket that has been reset. Its first use will say so.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
        result => result,
    }
}

#[cfg(not(target_vendor = "apple"))]
pub(crate) fn silence_sigpipe(_: &impl AsFd) -> io::Result<()> {
    Ok(())
}

/// On Linux this is an inline system call. That skips libc's cancellation point, and the returns
/// that the processor mispredicts after each call into the kernel.
#[inline]
pub(crate) fn read(stream: &TcpStream, buf: &mut [u8]) -> io::Result<usize> {
    let len = buf.len().min(MAX_BYTES);
    Ok(recv(stream, &mut buf[..len], RecvFlags::empty())?.0)
}

/// As [`read`].
#[inline]
pub(crate) fn write(stream: &TcpStream, buf: &[u8]) -> io::Result<usize> {
    Ok(send(
        stream,
        &buf[..buf.len().min(MAX_BYTES)],
        SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as u32),
    )?)
}

pub(crate) fn write_vectored(stream: &impl AsFd, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    with_slices_that_fit(slices, |slices| {
        SockRef::from(stream).send_vectored_with_flags(slices, libc::MSG_NOSIGNAL)
    })
}

pub(crate) fn allow_port_reuse(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_port(true)
}

/// Whether a non-blocking `connect` has begun and will finish later.
pub(crate) fn is_in_progress(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EINPROGRESS)
}

/// Whether `accept` failed for lack of descriptors or memory, leaving the client queued.
pub(crate) fn is_exhaustion(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM))
}
