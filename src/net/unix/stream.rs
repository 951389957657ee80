//! A connection over a Unix socket.

use std::io::{self, IoSlice};
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;

use socket2::SockRef;

use super::{naming, retry};
use crate::io::{Source, Stream};
use crate::net::socket::{connection_methods, socket_methods};
use crate::sys::{socket, tcp};

/// A connection over a Unix socket. Dropping it closes it.
///
/// ```
/// let (left, right) = onbeat::net::UnixStream::pair()?;
/// onbeat::Runtime::new()?.block_on(async {
///     left.write_all(b"ping").await?;
///     assert_eq!(right.read(&mut [0; 16]).await?, 4);
///     std::io::Result::Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
pub struct UnixStream {
    source: Source<net::UnixStream>,
}

impl UnixStream {
    /// Connects to the listener at `path`. If its backlog is full, Linux waits for room, as `std`
    /// does; other systems refuse.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no connection was made.
    pub async fn connect(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let connected = Self::connect_with(|| mio::net::UnixStream::connect(path)).await;
        connected.map_err(naming("connect to", path))
    }

    /// As [`connect`](Self::connect), to an address, which on Linux may be an abstract name.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no connection was made.
    pub async fn connect_addr(addr: &SocketAddr) -> io::Result<Self> {
        Self::connect_with(|| mio::net::UnixStream::connect_addr(addr)).await
    }

    /// Makes two sockets that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (left, right) = net::UnixStream::pair()?;
        Ok((Self::from_std(left)?, Self::from_std(right)?))
    }

    pub(super) fn from_nonblocking(stream: net::UnixStream) -> io::Result<Self> {
        Ok(Self { source: Source::new(stream)? })
    }

    /// A local connection is never in progress: it is made at once, or not at all.
    async fn connect_with(
        connect: impl FnMut() -> io::Result<mio::net::UnixStream>,
    ) -> io::Result<Self> {
        Self::from_nonblocking(retry(connect).await?.into())
    }
}

socket_methods!(UnixStream, net::UnixStream, SocketAddr);
connection_methods!(UnixStream);

impl Stream for net::UnixStream {
    /// A read stops short after bytes that came with descriptors.
    const SHORT_READ_DRAINS: bool = false;

    #[inline]
    fn sys_write(&self, buf: &[u8]) -> io::Result<usize> {
        socket::send(&SockRef::from(self), buf)
    }

    fn sys_write_vectored(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        tcp::write_vectored(self, bufs)
    }
}
