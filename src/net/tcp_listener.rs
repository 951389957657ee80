//! Accepting TCP connections.

use std::io;
use std::net::SocketAddr;

use super::listener::listener_methods;
use super::{TcpOptions, TcpStream, ToSocketAddr};
use crate::io::Source;

/// A TCP socket that listens for connections.
pub struct TcpListener {
    source: Source<mio::net::TcpListener>,
}

impl TcpListener {
    /// Listens on `addr`, with the deepest backlog that the system allows. With port 0, the system
    /// chooses one. [`TcpOptions`] has more.
    pub fn bind(addr: impl ToSocketAddr) -> io::Result<Self> {
        TcpOptions::new().listen(addr)
    }
}

listener_methods! {
    TcpListener: std::net::TcpListener, mio::net::TcpListener;
    accepts TcpStream: std::net::TcpStream;
    from SocketAddr
}
