//! The options that must be set before a UDP socket is bound.

use std::io;

use socket2::Type;

use super::UdpSocket;
use crate::io::failed_to;
use crate::net::ToSocketAddr;
use crate::net::binding::Binding;
use crate::sys::Batcher;

/// Makes a [`UdpSocket`] with options that cannot be changed afterwards.
///
/// ```
/// let socket = onbeat::net::UdpOptions::new().reuse_address(true).bind("127.0.0.1:0")?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "options do nothing until they bind"]
pub struct UdpOptions {
    binding: Binding,
    recv_offload: bool,
}

impl UdpOptions {
    /// The options of [`UdpSocket::bind`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `SO_REUSEADDR`, so that several members of a multicast group can bind its port.
    pub fn reuse_address(mut self, reuse: bool) -> Self {
        self.binding.reuse_address = Some(reuse);
        self
    }

    /// Sets `SO_REUSEPORT`, with which Linux spreads senders over the sockets of one port. Windows
    /// has no such option, and answers `Unsupported`.
    pub fn reuse_port(mut self, reuse: bool) -> Self {
        self.binding.reuse_port = reuse;
        self
    }

    /// Whether an IPv6 socket refuses IPv4 peers. The default is the system's.
    pub fn only_v6(mut self, only: bool) -> Self {
        self.binding.only_v6 = Some(only);
        self
    }

    /// Sets `UDP_GRO`, with which Linux hands over a run of one sender's datagrams in one piece.
    /// Other systems answer `Unsupported`.
    ///
    /// Only a [`RecvBatch`](super::RecvBatch) with slots of
    /// [`OFFLOAD_SLOT`](super::RecvBatch::OFFLOAD_SLOT) bytes can take such a run apart, so every
    /// other receive on the socket fails with `InvalidInput`. The option stays on through
    /// [`into_std`](UdpSocket::into_std).
    pub fn recv_offload(mut self, offload: bool) -> Self {
        self.recv_offload = offload;
        self
    }

    /// Makes a socket at `addr`. With port 0, the system chooses one.
    pub fn bind(&self, addr: impl ToSocketAddr) -> io::Result<UdpSocket> {
        let addr = addr.to_socket_addr()?;
        let socket = self.binding.open(addr, Type::DGRAM, false)?;
        socket.bind(&addr.into()).map_err(|cause| failed_to(format!("bind {addr}"), cause))?;
        let socket = socket.into();
        if self.recv_offload {
            Batcher::start_coalescing(&socket)?;
        }
        UdpSocket::from_nonblocking(socket)
    }
}
