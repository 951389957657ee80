//! What UDP and Unix datagram sockets share.

use crate::sys::socket::Message;

/// All that is known of a received datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Received<A = std::net::SocketAddr> {
    /// How many bytes are in the buffer. Zero is an empty datagram, not the end of anything.
    pub len: usize,
    /// Who sent it.
    pub sender: A,
    /// Whether it was longer than the buffer. Unless this was a peek, the rest is gone.
    pub is_truncated: bool,
}

impl<A> From<Message<A>> for Received<A> {
    #[inline]
    fn from(Message { len, sender, is_truncated, .. }: Message<A>) -> Self {
        Self { len, sender, is_truncated }
    }
}

/// Gives a socket its sends to the peer and its receives. `$type` has the `socket_methods!`, and a
/// `recv_call(&self, buf, mode)` that makes the system call.
macro_rules! datagram_methods {
    ($type:ty, $addr:ty) => {
        const _: () = {
            use std::io;

            use $crate::io::Interest;
            use $crate::net::Received;
            use $crate::sys::socket::{self, Mode};

            impl $type {
                /// Sends `buf`, which may be empty, as one datagram to the connected peer. Returns
                /// its length: one that is too long is an error, and is never cut.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled, nothing was sent.
                #[inline]
                pub async fn send(&self, buf: &[u8]) -> io::Result<usize> {
                    self.source.io(Interest::Write, |_| socket::send(&self.socket(), buf)).await
                }

                /// Sends without waiting: with no room, the error is `WouldBlock`.
                #[inline]
                pub fn try_send(&self, buf: &[u8]) -> io::Result<usize> {
                    self.source.try_io(Interest::Write, |_| socket::send(&self.socket(), buf))
                }

                /// Receives one datagram, and says who sent it and whether it fitted in `buf`.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled, nothing was received.
                #[inline]
                pub async fn recv_datagram(&self, buf: &mut [u8]) -> io::Result<Received<$addr>> {
                    self.source.io(Interest::Read, |_| self.recv_call(buf, Mode::Take)).await
                }

                /// Receives one datagram, and returns its length and its sender. As in `std`, one
                /// that is longer than `buf` is cut: [`recv_datagram`](Self::recv_datagram) tells.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled, nothing was received.
                #[inline]
                pub async fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, $addr)> {
                    self.recv_datagram(buf).await.map(|received| (received.len, received.sender))
                }

                /// As [`recv_from`](Self::recv_from), without the sender.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled, nothing was received.
                #[inline]
                pub async fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
                    self.recv_datagram(buf).await.map(|received| received.len)
                }

                /// As [`recv_datagram`](Self::recv_datagram), but the whole datagram stays for the
                /// next receive.
                ///
                /// # Cancel safety
                ///
                /// It changes nothing.
                pub async fn peek_datagram(&self, buf: &mut [u8]) -> io::Result<Received<$addr>> {
                    self.source.io(Interest::Read, |_| self.recv_call(buf, Mode::Peek)).await
                }

                /// As [`recv_from`](Self::recv_from), but the datagram stays for the next receive.
                ///
                /// # Cancel safety
                ///
                /// It changes nothing.
                pub async fn peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, $addr)> {
                    self.peek_datagram(buf).await.map(|received| (received.len, received.sender))
                }

                /// As [`recv`](Self::recv), but the datagram stays for the next receive.
                ///
                /// # Cancel safety
                ///
                /// It changes nothing.
                pub async fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
                    self.peek_datagram(buf).await.map(|received| received.len)
                }

                /// Receives without waiting: with no datagram there, the error is `WouldBlock`.
                #[inline]
                pub fn try_recv_datagram(&self, buf: &mut [u8]) -> io::Result<Received<$addr>> {
                    self.source.try_io(Interest::Read, |_| self.recv_call(buf, Mode::Take))
                }

                /// As [`recv_from`](Self::recv_from), without waiting.
                #[inline]
                pub fn try_recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, $addr)> {
                    self.try_recv_datagram(buf).map(|received| (received.len, received.sender))
                }

                /// As [`recv`](Self::recv), without waiting.
                #[inline]
                pub fn try_recv(&self, buf: &mut [u8]) -> io::Result<usize> {
                    self.try_recv_datagram(buf).map(|received| received.len)
                }

                /// Waits until a receive would not block. This is level-triggered.
                ///
                /// # Cancel safety
                ///
                /// It changes nothing.
                pub async fn readable(&self) -> io::Result<()> {
                    self.source.ready(Interest::Read).await
                }

                /// Waits until a send would not block. This is level-triggered.
                ///
                /// # Cancel safety
                ///
                /// It changes nothing.
                pub async fn writable(&self) -> io::Result<()> {
                    self.source.ready(Interest::Write).await
                }
            }
        };
    };
}
pub(super) use datagram_methods;
