//! Calls that suit a socket of any kind.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::net::Shutdown;
use std::os::windows::io::AsSocket;

use socket2::SockRef;

/// As on Unix. A provider may refuse more, as Wine's does.
const MAX_SLICES: usize = 1024;

pub(crate) fn set_nonblocking(io: &impl AsSocket, nonblocking: bool) -> io::Result<()> {
    SockRef::from(io).set_nonblocking(nonblocking)
}

pub(crate) fn read(io: &impl AsSocket, buf: &mut [u8]) -> io::Result<usize> {
    (&*SockRef::from(io)).read(buf)
}

pub(crate) fn read_vectored(io: &impl AsSocket, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
    let count = bufs.len().min(MAX_SLICES);
    (&*SockRef::from(io)).read_vectored(&mut bufs[..count])
}

pub(crate) fn write(io: &impl AsSocket, buf: &[u8]) -> io::Result<usize> {
    SockRef::from(io).send(buf)
}

pub(crate) fn write_vectored(io: &impl AsSocket, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    SockRef::from(io).send_vectored(&slices[..slices.len().min(MAX_SLICES)])
}

pub(crate) fn end_writes(io: &impl AsSocket) -> io::Result<()> {
    SockRef::from(io).shutdown(Shutdown::Write)
}
