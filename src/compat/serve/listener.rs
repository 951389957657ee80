//! Where connections come from.

use std::io;
use std::net::SocketAddr;

use futures_io::{AsyncRead, AsyncWrite};

use crate::net::{TcpListener, TcpStream};

/// A source of connections for [`serve`](super::serve). Implement it to set socket options, to
/// filter peers, or to serve streams in memory.
pub trait Listener: 'static {
    /// A connection. hyper needs it to be `Send`, for upgrades.
    type Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static;
    /// What [`serve_each`](super::serve_each) is told about the peer.
    type Addr: 'static;

    /// Waits for a connection. After an error it is called again.
    fn accept(&mut self) -> impl Future<Output = io::Result<(Self::Stream, Self::Addr)>>;
}

/// Its connections have `TCP_NODELAY`. hyper gathers its own writes, so Nagle's algorithm would only
/// hold the end of a response back.
impl Listener for TcpListener {
    type Stream = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> io::Result<(TcpStream, SocketAddr)> {
        let (stream, peer) = Self::accept(self).await?;
        // Some systems refuse it once the peer has reset the connection, which a read then reports.
        let _ = stream.set_nodelay(true);
        Ok((stream, peer))
    }
}

#[cfg(unix)]
impl Listener for crate::net::UnixListener {
    type Stream = crate::net::UnixStream;
    type Addr = std::os::unix::net::SocketAddr;

    async fn accept(&mut self) -> io::Result<(Self::Stream, Self::Addr)> {
        Self::accept(self).await
    }
}
