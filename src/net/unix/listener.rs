//! Accepting connections on a Unix socket.

use std::io;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;

use super::{UnixStream, naming};
use crate::io::Source;
use crate::net::listener::listener_methods;

/// A Unix socket that listens for connections. As in `std`, its file stays when it is dropped.
pub struct UnixListener {
    source: Source<mio::net::UnixListener>,
}

impl UnixListener {
    /// Listens at `path`. If there is a file there already, the error is `AddrInUse`.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::from_std(net::UnixListener::bind(&path).map_err(naming("bind", path.as_ref()))?)
    }

    /// Listens at `addr`, which on Linux may be an abstract name.
    pub fn bind_addr(addr: &SocketAddr) -> io::Result<Self> {
        Self::from_std(net::UnixListener::bind_addr(addr)?)
    }
}

listener_methods! {
    UnixListener: net::UnixListener, mio::net::UnixListener;
    accepts UnixStream: net::UnixStream;
    from SocketAddr
}
