//! Accepting TCP connections.

use std::net::SocketAddr;
use std::{fmt, io};

use super::{TcpOptions, TcpStream, ToSocketAddr};
use crate::io::{Interest, Source};
use crate::sys::{impl_descriptor, tcp};

/// A TCP socket that listens for connections.
pub struct TcpListener {
    /// mio's, whose `accept` makes a non-blocking socket in one call where it can.
    source: Source<mio::net::TcpListener>,
}

impl TcpListener {
    /// Listens on `addr`, with the deepest backlog that the system allows. With port 0, the system
    /// chooses one. [`TcpOptions`] has more.
    pub fn bind(addr: impl ToSocketAddr) -> io::Result<Self> {
        TcpOptions::new().listen(addr)
    }

    /// Takes over a listener, and makes it non-blocking.
    pub fn from_std(listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Self::from_nonblocking(listener)
    }

    pub(super) fn from_nonblocking(listener: std::net::TcpListener) -> io::Result<Self> {
        Ok(Self { source: Source::new(mio::net::TcpListener::from_std(listener))? })
    }

    /// Gives up the listener, in blocking mode as `std` expects.
    pub fn into_std(self) -> io::Result<std::net::TcpListener> {
        let listener = std::net::TcpListener::from(self.source.into_inner());
        listener.set_nonblocking(false)?;
        Ok(listener)
    }

    /// Waits for a connection, and returns it with the peer's address.
    ///
    /// When the process is out of descriptors, that is the error, and the next call rests for up to
    /// 10 ms first. So a loop that ignores errors does not spin, and recovers by itself.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no connection was accepted.
    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.finish_accept(self.source.io(Interest::Read, mio::net::TcpListener::accept).await)
    }

    /// Accepts without waiting: with no connection there, the error is `WouldBlock`.
    pub fn try_accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.finish_accept(self.source.try_io(Interest::Read, mio::net::TcpListener::accept))
    }

    /// Waits until an accept would not block.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn readable(&self) -> io::Result<()> {
        self.source.ready(Interest::Read).await
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.source.get_ref().local_addr()
    }

    fn finish_accept(
        &self,
        accepted: io::Result<(mio::net::TcpStream, SocketAddr)>,
    ) -> io::Result<(TcpStream, SocketAddr)> {
        if accepted.as_ref().is_err_and(tcp::is_exhaustion) {
            self.source.pause(Interest::Read);
        }
        let (stream, peer) = accepted?;
        let stream = stream.into();
        tcp::silence_sigpipe(&stream)?;
        Ok((TcpStream::from_nonblocking(stream)?, peer))
    }
}

impl_descriptor!(TcpListener);

impl fmt::Debug for TcpListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.get_ref().fmt(f)
    }
}
