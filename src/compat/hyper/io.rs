//! Between hyper's I/O traits and those of `futures-io`.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_io::{AsyncRead, AsyncWrite};
use hyper::rt::{Read, ReadBuf, ReadBufCursor, Write};

use crate::compat::uninit;

pin_project_lite::pin_project! {
    /// Gives hyper's I/O traits to a stream with those of `futures-io`, such as a socket.
    ///
    /// It also works the other way. Around hyper's `Upgraded` it has the `futures-io` traits, so
    /// [`fiber::Io`](crate::fiber::Io) can hand an upgraded connection to a blocking library.
    #[derive(Debug)]
    pub struct Io<S> {
        #[pin]
        stream: S,
    }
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

impl<S: AsyncRead> Read for Io<S> {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        uninit::poll_read(self.project().stream, cx, buf.remaining(), |bytes| buf.put_slice(bytes))
    }
}

impl<S: Read> AsyncRead for Io<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut buf = ReadBuf::new(buf);
        self.project().stream.poll_read(cx, buf.unfilled()).map_ok(|()| buf.filled().len())
    }
}

/// The methods of a writing trait, whose `$close` is the inner stream's `$inner_close`.
macro_rules! forward_writes {
    ($close:ident => $inner_close:ident) => {
        #[inline]
        fn poll_write(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &[u8],
        ) -> Poll<io::Result<usize>> {
            self.project().stream.poll_write(cx, buf)
        }

        #[inline]
        fn poll_write_vectored(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            bufs: &[IoSlice<'_>],
        ) -> Poll<io::Result<usize>> {
            self.project().stream.poll_write_vectored(cx, bufs)
        }

        #[inline]
        fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.project().stream.poll_flush(cx)
        }

        fn $close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.project().stream.$inner_close(cx)
        }
    };
}

impl<S: AsyncWrite> Write for Io<S> {
    forward_writes!(poll_shutdown => poll_close);

    /// `futures-io` cannot be asked. Sockets and TLS streams are, and hyper would otherwise copy
    /// every body.
    fn is_write_vectored(&self) -> bool {
        true
    }
}

impl<S: Write> AsyncWrite for Io<S> {
    forward_writes!(poll_close => poll_shutdown);
}
