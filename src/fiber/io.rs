//! Blocking-style reads and writes over an async stream.

use std::future::poll_fn;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_io::{AsyncRead, AsyncWrite};

/// Gives a fiber [`Read`] and [`Write`] over any stream with the `futures-io` traits.
///
/// A call that would block suspends the fiber instead. It fails as [`wait`](super::wait) does, and
/// a call that fails has moved no bytes. Wrap `&stream` to read and write from two fibers at once.
///
/// ```
/// use std::io::{self, BufRead, BufReader, Write};
///
/// use onbeat::{fiber, net::TcpStream};
///
/// fn shout(stream: TcpStream) -> io::Result<()> {
///     for line in BufReader::new(fiber::Io::new(&stream)).lines() {
///         writeln!(fiber::Io::new(&stream), "{}", line?.to_uppercase())?;
///     }
///     Ok(())
/// }
/// ```
#[derive(Debug)]
pub struct Io<S> {
    stream: S,
}

impl<S> Io<S> {
    /// Wraps `stream`.
    pub fn new(stream: S) -> Self {
        Self { stream }
    }

    /// The stream inside.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }

    /// The stream inside.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.stream
    }

    /// Gives back the stream.
    pub fn into_inner(self) -> S {
        self.stream
    }
}

impl<S: Unpin> Io<S> {
    #[inline]
    fn wait<T>(
        &mut self,
        mut poll: impl FnMut(Pin<&mut S>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> io::Result<T> {
        super::wait(poll_fn(|cx| poll(Pin::new(&mut self.stream), cx)))?
    }
}

impl<S: AsyncRead + Unpin> Read for Io<S> {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.wait(|stream, cx| stream.poll_read(cx, buf))
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.wait(|stream, cx| stream.poll_read_vectored(cx, bufs))
    }
}

impl<S: AsyncWrite + Unpin> Write for Io<S> {
    #[inline]
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.wait(|stream, cx| stream.poll_write(cx, buf))
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        self.wait(|stream, cx| stream.poll_write_vectored(cx, bufs))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.wait(AsyncWrite::poll_flush)
    }
}
