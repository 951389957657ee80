//! The options that must be set before a TCP socket listens or connects.

use std::io;
use std::net::SocketAddr;

use socket2::{Socket, Type};

use super::binding::Binding;
use super::{TcpListener, TcpStream, ToSocketAddr};
use crate::io::failed_to;
use crate::sys::tcp;

/// Makes a [`TcpListener`] or a [`TcpStream`] with options that cannot be changed afterwards.
///
/// ```
/// use onbeat::net::TcpOptions;
///
/// let listener = TcpOptions::new().backlog(64).recv_buffer_size(1 << 16).listen("127.0.0.1:0")?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "options do nothing until they listen or connect"]
pub struct TcpOptions {
    backlog: Option<u32>,
    binding: Binding,
    recv_buffer_size: Option<usize>,
    send_buffer_size: Option<usize>,
    local_addr: Option<SocketAddr>,
}

impl TcpOptions {
    /// The options of [`TcpListener::bind`] and [`TcpStream::connect`].
    pub fn new() -> Self {
        Self::default()
    }

    /// How many connections may wait to be accepted. The default is the most that the system allows.
    pub fn backlog(mut self, connections: u32) -> Self {
        self.backlog = Some(connections);
        self
    }

    /// Sets `SO_REUSEADDR`. By default a listener has it on Unix, so that a server can restart at
    /// once; on Windows it would take over a port that is in use.
    pub fn reuse_address(mut self, reuse: bool) -> Self {
        self.binding.reuse_address = Some(reuse);
        self
    }

    /// Sets `SO_REUSEPORT`, so that several sockets can bind one port. Windows has no such option,
    /// and answers `Unsupported`.
    pub fn reuse_port(mut self, reuse: bool) -> Self {
        self.binding.reuse_port = reuse;
        self
    }

    /// Whether an IPv6 socket refuses IPv4 peers. The default is the system's.
    pub fn only_v6(mut self, only: bool) -> Self {
        self.binding.only_v6 = Some(only);
        self
    }

    /// Sets `SO_RCVBUF`. A listener's connections inherit it.
    pub fn recv_buffer_size(mut self, bytes: usize) -> Self {
        self.recv_buffer_size = Some(bytes);
        self
    }

    /// Sets `SO_SNDBUF`. A listener's connections inherit it.
    pub fn send_buffer_size(mut self, bytes: usize) -> Self {
        self.send_buffer_size = Some(bytes);
        self
    }

    /// The address that [`connect`](Self::connect) connects from.
    pub fn local_addr(mut self, addr: SocketAddr) -> Self {
        self.local_addr = Some(addr);
        self
    }

    /// Listens on `addr`. With port 0, the system chooses one.
    pub fn listen(&self, addr: impl ToSocketAddr) -> io::Result<TcpListener> {
        let addr = addr.to_socket_addr()?;
        let socket = self.open(addr, tcp::REUSE_ADDRESS_BY_DEFAULT)?;
        socket.bind(&addr.into()).map_err(|cause| failed_to(format!("bind {addr}"), cause))?;
        // Every system cuts a backlog down to its limit.
        socket
            .listen(self.backlog.and_then(|backlog| backlog.try_into().ok()).unwrap_or(i32::MAX))?;
        TcpListener::from_nonblocking(socket.into())
    }

    /// Connects to `addr`. A host name is [looked up](super::lookup_host), and its addresses are
    /// tried in turn. If none answers, the error is the last one's.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the socket is closed. The peer may see a connection that ends at once.
    pub async fn connect(&self, addr: impl ToSocketAddr) -> io::Result<TcpStream> {
        super::lookup::try_each(addr, |addr| self.connect_to(addr)).await
    }

    async fn connect_to(&self, addr: SocketAddr) -> io::Result<TcpStream> {
        let socket = self.open(addr, false)?;
        if let Some(local) = self.local_addr {
            socket.bind(&local.into())?;
        }
        match socket.connect(&addr.into()) {
            Err(error) if !tcp::is_in_progress(&error) => Err(error),
            _ => TcpStream::from_nonblocking(socket.into())?.established().await,
        }
    }

    fn open(&self, addr: SocketAddr, reuse_address: bool) -> io::Result<Socket> {
        let socket = self.binding.open(addr, Type::STREAM, reuse_address)?;
        self.recv_buffer_size.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))?;
        self.send_buffer_size.map_or(Ok(()), |bytes| socket.set_send_buffer_size(bytes))?;
        Ok(socket)
    }
}
