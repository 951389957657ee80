//! Datagrams over a Unix socket.

use std::io;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;

use super::{naming, retry};
use crate::io::Source;
use crate::net::Received;
use crate::net::datagram::datagram_methods;
use crate::net::socket::socket_methods;
use crate::sys::socket::{self, Mode};

/// A Unix datagram socket. Unlike UDP it loses nothing: when the receiver's queue is full, a send
/// waits on Linux and fails elsewhere. As in `std`, its file stays when it is dropped.
pub struct UnixDatagram {
    source: Source<net::UnixDatagram>,
}

impl UnixDatagram {
    /// Makes a socket at `path`. If there is a file there already, the error is `AddrInUse`.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::from_std(net::UnixDatagram::bind(&path).map_err(naming("bind", path.as_ref()))?)
    }

    /// Makes a socket at `addr`, which on Linux may be an abstract name.
    pub fn bind_addr(addr: &SocketAddr) -> io::Result<Self> {
        Self::from_std(net::UnixDatagram::bind_addr(addr)?)
    }

    /// Makes a socket with no address. It can send, but nobody can reply.
    pub fn unbound() -> io::Result<Self> {
        Self::from_std(net::UnixDatagram::unbound()?)
    }

    /// Makes two sockets that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (left, right) = net::UnixDatagram::pair()?;
        Ok((Self::from_std(left)?, Self::from_std(right)?))
    }

    fn from_nonblocking(socket: net::UnixDatagram) -> io::Result<Self> {
        Ok(Self { source: Source::new(socket)? })
    }

    /// Makes the socket at `path` the peer that [`send`](Self::send) sends to, and the only one
    /// that is heard.
    pub fn connect(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.source.get_ref().connect(&path).map_err(naming("connect to", path.as_ref()))
    }

    /// As [`connect`](Self::connect), to an address.
    pub fn connect_addr(&self, addr: &SocketAddr) -> io::Result<()> {
        self.source.get_ref().connect_addr(addr)
    }

    /// As [`send`](Self::send), to the socket at `path`. The system does not report room in the
    /// queue of a socket that is not the peer, so while that is full this looks again, at intervals
    /// that grow to 10 ms.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing was sent.
    pub async fn send_to(&self, buf: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        retry(|| self.try_send_to(buf, &path)).await
    }

    /// As [`send_to`](Self::send_to), to an address.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing was sent.
    pub async fn send_to_addr(&self, buf: &[u8], addr: &SocketAddr) -> io::Result<usize> {
        retry(|| self.try_send_to_addr(buf, addr)).await
    }

    /// As [`try_send`](Self::try_send), to the socket at `path`. After `WouldBlock`, wait for a
    /// time: this socket is writable however full that one is.
    pub fn try_send_to(&self, buf: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        self.source.get_ref().send_to(buf, path)
    }

    /// As [`try_send_to`](Self::try_send_to), to an address.
    pub fn try_send_to_addr(&self, buf: &[u8], addr: &SocketAddr) -> io::Result<usize> {
        self.source.get_ref().send_to_addr(buf, addr)
    }

    #[inline]
    fn recv_call(&self, buf: &mut [u8], mode: Mode) -> io::Result<Received<SocketAddr>> {
        socket::recv(&self.socket(), buf, mode).map(Received::from)
    }
}

socket_methods!(UnixDatagram, net::UnixDatagram, SocketAddr);
datagram_methods!(UnixDatagram, SocketAddr);
