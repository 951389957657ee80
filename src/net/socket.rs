//! The methods that several kinds of socket have, written once.

/// What every socket but a listener has. `$type` has a `source` field that holds a `$std`, and a
/// `from_nonblocking` function.
macro_rules! socket_methods {
    ($type:ty, $std:ty, $addr:ty) => {
        impl $type {
            /// Takes over a socket, and makes it non-blocking.
            pub fn from_std(socket: $std) -> std::io::Result<Self> {
                $crate::sys::tcp::silence_sigpipe(&socket)?;
                socket.set_nonblocking(true)?;
                Self::from_nonblocking(socket)
            }

            /// Gives up the socket, in blocking mode as `std` expects.
            pub fn into_std(self) -> std::io::Result<$std> {
                let socket = self.source.into_inner();
                socket.set_nonblocking(false)?;
                Ok(socket)
            }

            /// The address of this end.
            pub fn local_addr(&self) -> std::io::Result<$addr> {
                self.source.get_ref().local_addr()
            }

            /// The address that it is connected to.
            pub fn peer_addr(&self) -> std::io::Result<$addr> {
                self.source.get_ref().peer_addr()
            }

            /// Sets `SO_RCVBUF`.
            pub fn set_recv_buffer_size(&self, bytes: usize) -> std::io::Result<()> {
                self.socket().set_recv_buffer_size(bytes)
            }

            /// The size of the receive buffer. Linux gives twice what was set.
            pub fn recv_buffer_size(&self) -> std::io::Result<usize> {
                self.socket().recv_buffer_size()
            }

            /// Sets `SO_SNDBUF`.
            pub fn set_send_buffer_size(&self, bytes: usize) -> std::io::Result<()> {
                self.socket().set_send_buffer_size(bytes)
            }

            /// The size of the send buffer. Linux gives twice what was set.
            pub fn send_buffer_size(&self) -> std::io::Result<usize> {
                self.socket().send_buffer_size()
            }

            /// Takes the socket's pending error, if there is one.
            pub fn take_error(&self) -> std::io::Result<Option<std::io::Error>> {
                self.source.get_ref().take_error()
            }

            fn socket(&self) -> socket2::SockRef<'_> {
                socket2::SockRef::from(self.source.get_ref())
            }
        }

        $crate::sys::impl_descriptor!($type);

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.source.get_ref().fmt(f)
            }
        }
    };
}
pub(super) use socket_methods;

/// What a stream socket has besides.
macro_rules! connection_methods {
    ($type:ty) => {
        impl $type {
            /// As [`read`](Self::read), but the bytes stay for the next read.
            ///
            /// # Cancel safety
            ///
            /// It changes nothing.
            pub async fn peek(&self, buf: &mut [u8]) -> std::io::Result<usize> {
                if buf.is_empty() {
                    return self.source.read_nothing().await;
                }
                let peek = |_: &_| $crate::sys::socket::peek(&self.socket(), buf);
                self.source.io($crate::io::Interest::Read, peek).await
            }

            /// Closes one direction or both. After `Shutdown::Write` the peer reads the end of the
            /// stream.
            pub fn shutdown(&self, how: std::net::Shutdown) -> std::io::Result<()> {
                self.source.get_ref().shutdown(how)
            }
        }

        $crate::fs::send_file_methods!($type);
        $crate::io::stream_methods!(read for $type);
        $crate::io::stream_methods!(
            write for $type,
            closed by |stream| stream.shutdown(std::net::Shutdown::Write)
        );
    };
}
pub(super) use connection_methods;

/// What an IP socket has besides.
macro_rules! ip_methods {
    ($type:ty) => {
        impl $type {
            /// Sets the time to live of outgoing packets: the hop limit, over IPv6.
            pub fn set_ttl(&self, ttl: u32) -> std::io::Result<()> {
                match self.local_addr()? {
                    std::net::SocketAddr::V4(_) => self.socket().set_ttl_v4(ttl),
                    std::net::SocketAddr::V6(_) => self.socket().set_unicast_hops_v6(ttl),
                }
            }

            /// The time to live of outgoing packets.
            pub fn ttl(&self) -> std::io::Result<u32> {
                match self.local_addr()? {
                    std::net::SocketAddr::V4(_) => self.socket().ttl_v4(),
                    std::net::SocketAddr::V6(_) => self.socket().unicast_hops_v6(),
                }
            }
        }
    };
}
pub(super) use ip_methods;
