//! A UDP socket.

mod batch;
mod groups;
mod options;

use std::io;
use std::net::SocketAddr;

pub use batch::{Outgoing, RecvBatch};
pub use options::UdpOptions;

use super::datagram::datagram_methods;
use super::socket::{ip_methods, socket_methods};
use super::{Received, ToSocketAddr};
use crate::io::{Interest, Source};
use crate::sys::Batcher;
use crate::sys::socket::{self, Mode};

/// A UDP socket, connected or not.
///
/// ```
/// use onbeat::net::UdpSocket;
///
/// let (client, server) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
/// onbeat::Runtime::new()?.block_on(async {
///     client.send_to(b"too long", server.local_addr()?).await?;
///     let received = server.recv_datagram(&mut [0; 3]).await?;
///     assert!(received.is_truncated && received.sender == client.local_addr()?);
///     std::io::Result::Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
pub struct UdpSocket {
    source: Source<std::net::UdpSocket>,
    batcher: Batcher,
}

impl UdpSocket {
    /// Makes a socket at `addr`. With port 0, the system chooses one. [`UdpOptions`] has more.
    pub fn bind(addr: impl ToSocketAddr) -> io::Result<Self> {
        UdpOptions::new().bind(addr)
    }

    fn from_nonblocking(socket: std::net::UdpSocket) -> io::Result<Self> {
        socket::ignore_refusals(&socket, socket.peer_addr().is_err());
        Ok(Self { batcher: Batcher::new(&socket), source: Source::new(socket)? })
    }

    /// Makes `addr` the peer that [`send`](Self::send) sends to, and the only one that is heard.
    /// If its port turns out to be closed, a later send or receive fails.
    pub fn connect(&self, addr: impl ToSocketAddr) -> io::Result<()> {
        self.source.get_ref().connect(addr.to_socket_addr()?)?;
        socket::ignore_refusals(self.source.get_ref(), false);
        Ok(())
    }

    /// As [`send`](Self::send), to `addr`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing was sent.
    #[inline]
    pub async fn send_to(&self, buf: &[u8], addr: impl ToSocketAddr) -> io::Result<usize> {
        self.source.io(Interest::Write, sender(buf, addr)).await
    }

    /// As [`try_send`](Self::try_send), to `addr`.
    #[inline]
    pub fn try_send_to(&self, buf: &[u8], addr: impl ToSocketAddr) -> io::Result<usize> {
        self.source.try_io(Interest::Write, sender(buf, addr))
    }

    #[inline]
    fn recv_call(&self, buf: &mut [u8], mode: Mode) -> io::Result<Received> {
        if self.batcher.coalesces() {
            return Err(needs_batch());
        }
        socket::recv(&self.socket(), buf, mode).map(Received::from)
    }
}

socket_methods!(UdpSocket, std::net::UdpSocket, SocketAddr);
datagram_methods!(UdpSocket, SocketAddr);
ip_methods!(UdpSocket);

/// The address is parsed inside the call, so that a bad one spends budget as other failures do.
#[inline]
fn sender(
    buf: &[u8],
    addr: impl ToSocketAddr,
) -> impl Fn(&std::net::UdpSocket) -> io::Result<usize> {
    move |socket| socket.send_to(buf, addr.to_socket_addr()?)
}

#[cold]
fn needs_batch() -> io::Error {
    let message = "a socket with receive offload can only receive into a batch that has slots of \
                   `RecvBatch::OFFLOAD_SLOT` bytes";
    io::Error::new(io::ErrorKind::InvalidInput, message)
}
