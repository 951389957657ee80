//! Any descriptor that the system can watch.

use std::task::{Context, Poll};
use std::{fmt, io};

use super::{AsDescriptor, Interest, Source, Stream, stream_methods};
use crate::sys::{descriptor, impl_descriptor};

/// Gives any descriptor operations that wait: a serial port, a CAN socket, a GPIO line, inotify, or
/// another library's connection. On Windows it must be a socket.
///
/// [`read`](Self::read) and [`write`](Self::write) go straight to the descriptor. To make any other
/// call, including `T`'s own methods, use [`io`](Self::io).
///
/// `AsyncWrite::poll_close` shuts down a socket's sending direction. Anything else stays open until
/// it is dropped.
///
/// A regular file or `/dev/null` is always ready, so a read of a file that is not cached holds up
/// the thread.
///
/// ```
/// use onbeat::io::{Async, Interest};
///
/// let socket = Async::new(std::net::UdpSocket::bind("127.0.0.1:0")?)?;
/// let own = socket.get_ref().local_addr()?;
/// onbeat::Runtime::new()?.block_on(async {
///     socket.io(Interest::Write, |socket| socket.send_to(b"hello", own)).await?;
///     assert_eq!(socket.read(&mut [0; 16]).await?, 5);
///     std::io::Result::Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
pub struct Async<T> {
    source: Source<Plain<T>>,
}

impl<T: AsDescriptor> Async<T> {
    /// Takes over `io` and makes it non-blocking. Every duplicate of the descriptor shares that
    /// mode, also in other processes.
    pub fn new(io: T) -> io::Result<Self> {
        set_nonblocking(&io, true)?;
        Self::from_nonblocking(io)
    }

    /// Takes over `io` and leaves its mode alone. Calls on it must not block.
    pub fn from_nonblocking(io: T) -> io::Result<Self> {
        Ok(Self { source: Source::new(Plain(io))? })
    }
}

impl<T> Async<T> {
    /// What it holds. That must keep the same descriptor for as long as it is in here.
    pub fn get_ref(&self) -> &T {
        &self.source.get_ref().0
    }

    /// Gives up what it holds, still in non-blocking mode.
    pub fn into_inner(self) -> T {
        self.source.into_inner().0
    }

    /// Makes `call` until it gives something other than `WouldBlock`, waiting for `interest` in
    /// between. `call` must give that only when the descriptor itself is not ready for `interest`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, every call that was made gave `WouldBlock`.
    pub async fn io<R>(
        &self,
        interest: Interest,
        mut call: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.source.io(interest, |io| call(&io.0)).await
    }

    /// As [`io`](Self::io), for a `poll` method.
    pub fn poll_io<R>(
        &self,
        interest: Interest,
        cx: &mut Context<'_>,
        mut call: impl FnMut(&T) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        self.source.poll_io(interest, cx, |io| call(&io.0))
    }

    /// Makes `call` once. If it gives `WouldBlock`, the next wait for `interest` is cheaper.
    pub fn try_io<R>(
        &self,
        interest: Interest,
        call: impl FnOnce(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.source.try_io(interest, |io| call(&io.0))
    }

    /// Waits until the descriptor is ready for `interest`. This is level-triggered, and stays right
    /// when other code uses the descriptor.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn ready(&self, interest: Interest) -> io::Result<()> {
        self.source.ready(interest).await
    }
}

stream_methods!(<T> read for Async<T>);
stream_methods!(<T> write for Async<T>, closed by |io| descriptor::end_writes(io));
impl_descriptor!(<T> for Async<T>, |this| this.get_ref());

impl<T: fmt::Debug> fmt::Debug for Async<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Async").field(self.get_ref()).finish()
    }
}

/// A descriptor of unknown kind, as a byte stream.
struct Plain<T>(T);

impl_descriptor!(<T> for Plain<T>, |this| this.0);

impl<T: AsDescriptor> Stream for Plain<T> {
    /// A terminal gives one line at a time, and a device one record.
    const SHORT_READ_DRAINS: bool = false;
    const IS_DIVISIBLE: bool = false;
}

/// Sets whether calls on `io` fail with `WouldBlock` rather than wait. Every duplicate of the
/// descriptor shares this mode, also in other processes.
pub fn set_nonblocking(io: &impl AsDescriptor, nonblocking: bool) -> io::Result<()> {
    descriptor::set_nonblocking(io, nonblocking)
}

/// Opens a device in non-blocking mode, so that a serial port does not wait for its carrier. A
/// terminal never becomes the controlling one. These flags replace the `custom_flags` of `options`.
#[cfg(unix)]
pub fn open_nonblocking(
    path: impl AsRef<std::path::Path>,
    options: &std::fs::OpenOptions,
) -> io::Result<std::fs::File> {
    let path = path.as_ref();
    descriptor::open_nonblocking(path, options)
        .map_err(|cause| super::failed_to(format!("open {path:?}"), cause))
}
