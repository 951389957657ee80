//! Blocking-style reads and writes over an async stream.

use std::future::poll_fn;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_io::{AsyncRead, AsyncWrite};

use crate::time;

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
    read_timeout: Option<Duration>,
    write_timeout: Option<Duration>,
}

impl<S> Io<S> {
    /// Wraps `stream`.
    pub fn new(stream: S) -> Self {
        Self { stream, read_timeout: None, write_timeout: None }
    }

    /// Makes each read fail with `TimedOut` if it waits longer than `timeout`. Nothing is lost, and
    /// the stream can be read again.
    pub fn set_read_timeout(&mut self, timeout: Option<Duration>) {
        self.read_timeout = timeout;
    }

    /// As [`set_read_timeout`](Self::set_read_timeout), for each write and flush.
    pub fn set_write_timeout(&mut self, timeout: Option<Duration>) {
        self.write_timeout = timeout;
    }

    /// The limit on each read.
    pub fn read_timeout(&self) -> Option<Duration> {
        self.read_timeout
    }

    /// The limit on each write and flush.
    pub fn write_timeout(&self) -> Option<Duration> {
        self.write_timeout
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
        timeout: Option<Duration>,
        mut poll: impl FnMut(Pin<&mut S>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> io::Result<T> {
        let operation = poll_fn(|cx| poll(Pin::new(&mut self.stream), cx));
        match timeout {
            None => super::wait(operation)?,
            Some(timeout) => super::wait(time::timeout(timeout, operation))??,
        }
    }
}

impl<S: AsyncRead + Unpin> Read for Io<S> {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.wait(self.read_timeout, |stream, cx| stream.poll_read(cx, buf))
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.wait(self.read_timeout, |stream, cx| stream.poll_read_vectored(cx, bufs))
    }
}

impl<S: AsyncWrite + Unpin> Write for Io<S> {
    #[inline]
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.wait(self.write_timeout, |stream, cx| stream.poll_write(cx, buf))
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        self.wait(self.write_timeout, |stream, cx| stream.poll_write_vectored(cx, bufs))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.wait(self.write_timeout, AsyncWrite::poll_flush)
    }
}
