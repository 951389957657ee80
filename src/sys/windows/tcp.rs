//! TCP calls and error codes on Windows.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::windows::io::AsSocket;

use socket2::Socket;
use windows_sys::Win32::Networking::WinSock::{WSAEMFILE, WSAENOBUFS};

pub(crate) use super::descriptor::write_vectored;

/// A watch is renewed only after a call that would block.
pub(crate) const SHORT_READ_DRAINS: bool = false;

/// `TIME_WAIT` does not stop a bind here, and `SO_REUSEADDR` would take over a port in use.
pub(crate) const REUSE_ADDRESS_BY_DEFAULT: bool = false;

pub(crate) fn silence_sigpipe(_: &impl AsSocket) -> io::Result<()> {
    Ok(())
}

pub(crate) fn read(mut stream: &TcpStream, buf: &mut [u8]) -> io::Result<usize> {
    stream.read(buf)
}

pub(crate) fn write(mut stream: &TcpStream, buf: &[u8]) -> io::Result<usize> {
    stream.write(buf)
}

pub(crate) fn allow_port_reuse(_: &Socket) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "Windows has no SO_REUSEPORT"))
}

/// Whether a non-blocking `connect` has begun and will finish later.
pub(crate) fn is_in_progress(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}

/// Whether `accept` failed for lack of sockets or memory, leaving the client queued.
pub(crate) fn is_exhaustion(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(WSAEMFILE | WSAENOBUFS))
}
