//! Accepting connections, written once for TCP and Unix sockets.

/// Gives a type whose `source` field holds a `$mio` the methods of a listener. It is mio's type,
/// as that one's `accept` makes a non-blocking socket in one call where it can.
macro_rules! listener_methods {
    ($type:ty: $std:ty, $mio:ty; accepts $stream:ty: $std_stream:ty; from $addr:ty) => {
        const _: () = {
            use std::{fmt, io};

            use $crate::io::{Interest, Source};
            use $crate::sys::{impl_descriptor, tcp};

            impl $type {
                /// Takes over a listener, and makes it non-blocking.
                pub fn from_std(listener: $std) -> io::Result<Self> {
                    listener.set_nonblocking(true)?;
                    Self::from_nonblocking(listener)
                }

                pub(in $crate::net) fn from_nonblocking(listener: $std) -> io::Result<Self> {
                    Ok(Self { source: Source::new(<$mio>::from_std(listener))? })
                }

                /// Gives up the listener, in blocking mode as `std` expects.
                pub fn into_std(self) -> io::Result<$std> {
                    let listener = <$std>::from(self.source.into_inner());
                    listener.set_nonblocking(false)?;
                    Ok(listener)
                }

                /// Waits for a connection, and returns it with the peer's address.
                ///
                /// When the process is out of descriptors, that is the error, and the next call rests
                /// for up to 10 ms first. So a loop that ignores errors does not spin, and recovers
                /// by itself.
                ///
                /// # Cancel safety
                ///
                /// If it is cancelled, no connection was accepted.
                pub async fn accept(&self) -> io::Result<($stream, $addr)> {
                    self.finish_accept(
                        self.source.io(Interest::Read, |io| self.with_room(|| io.accept())).await,
                    )
                }

                /// Accepts without waiting: with no connection there, the error is `WouldBlock`.
                pub fn try_accept(&self) -> io::Result<($stream, $addr)> {
                    self.finish_accept(
                        self.source.try_io(Interest::Read, |io| self.with_room(|| io.accept())),
                    )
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
                pub fn local_addr(&self) -> io::Result<$addr> {
                    self.source.get_ref().local_addr()
                }

                fn with_room<T>(&self, accept: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
                    self.source.check_room_for_another().and_then(|()| accept())
                }

                fn finish_accept(
                    &self,
                    accepted: io::Result<(impl Into<$std_stream>, $addr)>,
                ) -> io::Result<($stream, $addr)> {
                    if accepted.as_ref().is_err_and(tcp::is_exhaustion) {
                        self.source.pause(Interest::Read);
                    }
                    let (stream, peer) = accepted?;
                    let stream = stream.into();
                    tcp::silence_sigpipe(&stream)?;
                    Ok((<$stream>::from_nonblocking(stream)?, peer))
                }
            }

            impl_descriptor!($type);

            impl fmt::Debug for $type {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    self.source.get_ref().fmt(f)
                }
            }
        };
    };
}
pub(super) use listener_methods;
