//! A TCP connection.

use std::fmt;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

use super::{TcpOptions, ToSocketAddr};
use crate::io::{Interest, Source, Stream, stream_methods};
use crate::sys::{impl_descriptor, tcp};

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

    /// Takes over a stream, and makes it non-blocking.
    pub fn from_std(stream: std::net::TcpStream) -> io::Result<Self> {
        tcp::silence_sigpipe(&stream)?;
        stream.set_nonblocking(true)?;
        Self::from_nonblocking(stream)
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

    /// Gives up the stream, in blocking mode as `std` expects.
    pub fn into_std(self) -> io::Result<std::net::TcpStream> {
        let stream = self.source.into_inner();
        stream.set_nonblocking(false)?;
        Ok(stream)
    }

    /// As [`read`](Self::read), but the bytes stay for the next read.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        if buf.is_empty() {
            return Ok(0);
        }
        self.source.io(Interest::Read, |stream| stream.peek(buf)).await
    }

    /// Closes one direction or both. After `Shutdown::Write` the peer reads the end of the stream.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.source.get_ref().shutdown(how)
    }

    /// The address of this end.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.source.get_ref().local_addr()
    }

    /// The address of the other end.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.source.get_ref().peer_addr()
    }

    /// Sets `TCP_NODELAY`, which sends small writes at once. It is off at first, as in `std`.
    pub fn set_nodelay(&self, nodelay: bool) -> io::Result<()> {
        self.source.get_ref().set_nodelay(nodelay)
    }

    /// Whether `TCP_NODELAY` is set.
    pub fn nodelay(&self) -> io::Result<bool> {
        self.source.get_ref().nodelay()
    }

    /// Sets the time to live of outgoing packets: the hop limit, over IPv6.
    pub fn set_ttl(&self, ttl: u32) -> io::Result<()> {
        match self.local_addr()? {
            SocketAddr::V4(_) => self.socket().set_ttl_v4(ttl),
            SocketAddr::V6(_) => self.socket().set_unicast_hops_v6(ttl),
        }
    }

    /// The time to live of outgoing packets.
    pub fn ttl(&self) -> io::Result<u32> {
        match self.local_addr()? {
            SocketAddr::V4(_) => self.socket().ttl_v4(),
            SocketAddr::V6(_) => self.socket().unicast_hops_v6(),
        }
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

    /// Sets `SO_RCVBUF`.
    pub fn set_recv_buffer_size(&self, bytes: usize) -> io::Result<()> {
        self.socket().set_recv_buffer_size(bytes)
    }

    /// The size of the receive buffer. Linux gives twice what was set.
    pub fn recv_buffer_size(&self) -> io::Result<usize> {
        self.socket().recv_buffer_size()
    }

    /// Sets `SO_SNDBUF`.
    pub fn set_send_buffer_size(&self, bytes: usize) -> io::Result<()> {
        self.socket().set_send_buffer_size(bytes)
    }

    /// The size of the send buffer. Linux gives twice what was set.
    pub fn send_buffer_size(&self) -> io::Result<usize> {
        self.socket().send_buffer_size()
    }

    /// Takes the socket's pending error, if there is one.
    pub fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.source.get_ref().take_error()
    }

    fn socket(&self) -> SockRef<'_> {
        SockRef::from(self.source.get_ref())
    }
}

stream_methods!(read for TcpStream);
stream_methods!(write for TcpStream, closed by |stream| stream.shutdown(Shutdown::Write));
impl_descriptor!(TcpStream);

impl Stream for std::net::TcpStream {
    const SHORT_READ_DRAINS: bool = tcp::SHORT_READ_DRAINS;

    #[inline]
    fn sys_read(mut self: &Self, buf: &mut [u8]) -> io::Result<usize> {
        Read::read(&mut self, buf)
    }

    fn sys_read_vectored(mut self: &Self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        Read::read_vectored(&mut self, bufs)
    }

    #[inline]
    fn sys_write(mut self: &Self, buf: &[u8]) -> io::Result<usize> {
        Write::write(&mut self, buf)
    }

    fn sys_write_vectored(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        tcp::write_vectored(self, bufs)
    }
}

impl fmt::Debug for TcpStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.get_ref().fmt(f)
    }
}
