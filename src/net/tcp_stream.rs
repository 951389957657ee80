//! A TCP connection.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::net::SocketAddr;
use std::time::Duration;

use socket2::TcpKeepalive;

use super::socket::{connection_methods, ip_methods, socket_methods};
use super::{TcpOptions, ToSocketAddr};
use crate::io::{Source, Stream};
use crate::sys::tcp;

/// A TCP connection. Dropping it closes it.
///
/// Share it by reference or in an `Rc` to read and write at once. For an option that has no method
/// here, pass it to `socket2::SockRef::from`.
pub struct TcpStream {
    source: Source<std::net::TcpStream>,
}

impl TcpStream {
    /// Connects to `addr`, or to the first address of a host name that answers.
    /// [`TcpOptions`] has more.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the socket is closed. The peer may see a connection that ends at once.
    pub async fn connect(addr: impl ToSocketAddr) -> io::Result<Self> {
        TcpOptions::new().connect(addr).await
    }

    pub(super) fn from_nonblocking(stream: std::net::TcpStream) -> io::Result<Self> {
        Ok(Self { source: Source::new(stream)? })
    }

    /// Waits for the outcome of a `connect` that is in progress.
    pub(super) async fn established(self) -> io::Result<Self> {
        // Only the poller can say that the attempt has ended. A spurious poll stays pending.
        self.writable().await?;
        self.take_error()?.map_or(Ok(self), Err)
    }

    /// Sets `TCP_NODELAY`, which sends small writes at once. It is off at first, as in `std`.
    pub fn set_nodelay(&self, nodelay: bool) -> io::Result<()> {
        self.source.get_ref().set_nodelay(nodelay)
    }

    /// Whether `TCP_NODELAY` is set.
    pub fn nodelay(&self) -> io::Result<bool> {
        self.source.get_ref().nodelay()
    }

    /// Probes the peer after `idle` of silence, or with `None` never. Systems count this in whole
    /// seconds, so less than one is one.
    pub fn set_keepalive(&self, idle: Option<Duration>) -> io::Result<()> {
        match idle.map(|idle| idle.max(Duration::from_secs(1))) {
            Some(idle) => self.socket().set_tcp_keepalive(&TcpKeepalive::new().with_time(idle)),
            None => self.socket().set_keepalive(false),
        }
    }

    /// Whether keep-alive probes are on.
    pub fn keepalive(&self) -> io::Result<bool> {
        self.socket().keepalive()
    }

    /// Has closing reset the connection and discard unsent data. This is `SO_LINGER` with a time of
    /// zero; any other time would block the whole runtime in `close`.
    pub fn set_reset_on_close(&self, reset: bool) -> io::Result<()> {
        self.socket().set_linger(reset.then_some(Duration::ZERO))
    }
}

socket_methods!(TcpStream, std::net::TcpStream, SocketAddr);
connection_methods!(TcpStream);
ip_methods!(TcpStream);

impl Stream for std::net::TcpStream {
    const SHORT_READ_DRAINS: bool = tcp::SHORT_READ_DRAINS;

    #[inline]
    fn sys_read(&self, buf: &mut [u8]) -> io::Result<usize> {
        tcp::read(self, buf)
    }

    fn sys_read_vectored(mut self: &Self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        Read::read_vectored(&mut self, bufs)
    }

    #[inline]
    fn sys_write(&self, buf: &[u8]) -> io::Result<usize> {
        tcp::write(self, buf)
    }

    fn sys_write_vectored(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        tcp::write_vectored(self, bufs)
    }
}
