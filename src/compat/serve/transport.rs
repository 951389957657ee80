//! A connection's bytes, whether they are leaving, and a close that loses none.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use futures_io::{AsyncRead, AsyncWrite};
use hyper::body::{Body, Incoming};
use hyper::{Request, Version};

/// Any stream. With its type erased, hyper is compiled once for a service, with or without TLS.
pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// How a connection's writes are going, and what may still arrive. Only the connection's task looks
/// at it; it is atomic because hyper needs the stream to be `Send`.
#[derive(Default)]
pub(super) struct Traffic {
    is_blocked: AtomicBool,
    has_progressed: AtomicBool,
    is_http2: AtomicBool,
    has_request_body: AtomicBool,
}

impl Traffic {
    /// Whether the last write, flush or close had to wait.
    pub(super) fn is_blocked(&self) -> bool {
        self.is_blocked.load(Relaxed)
    }

    /// Whether anything but pings was written since the last call.
    pub(super) fn take_progress(&self) -> bool {
        let has_progressed = self.has_progressed.load(Relaxed);
        self.has_progressed.store(false, Relaxed);
        has_progressed
    }

    pub(super) fn note_request(&self, request: &Request<Incoming>) {
        self.is_http2.store(request.version() == Version::HTTP_2, Relaxed);
        self.has_request_body.store(!request.body().is_end_stream(), Relaxed);
    }

    /// No more of the last request is expected.
    pub(super) fn note_request_over(&self) {
        self.has_request_body.store(false, Relaxed);
    }

    /// Whether more may arrive after the last response: HTTP/2's window updates, or an unread body.
    fn peer_may_send(&self) -> bool {
        self.is_http2.load(Relaxed) || self.has_request_body.load(Relaxed)
    }

    fn note_wait<T>(&self, polled: Poll<T>) -> Poll<T> {
        self.is_blocked.store(polled.is_pending(), Relaxed);
        polled
    }

    fn note_write<T>(&self, bufs: &[IoSlice<'_>], polled: Poll<T>) -> Poll<T> {
        if polled.is_ready() && !bufs.iter().all(|buf| is_only_pings(buf)) {
            self.has_progressed.store(true, Relaxed);
        }
        self.note_wait(polled)
    }
}

/// Answers to HTTP/2's pings must not keep an idle connection open. By RFC 9113, such a frame has 17
/// bytes, and begins with a length of 8 and the type 6.
fn is_only_pings(bytes: &[u8]) -> bool {
    bytes.chunks(17).all(|frame| frame.starts_with(&[0, 0, 8, 6]))
}

/// A stream that keeps its [`Traffic`] up to date.
pub(super) struct Watched {
    stream: Box<dyn Transport>,
    traffic: Arc<Traffic>,
    has_closed: bool,
}

impl Watched {
    pub(super) fn new(stream: Box<dyn Transport>, traffic: Arc<Traffic>) -> Self {
        Self { stream, traffic, has_closed: false }
    }

    /// A closed socket answers more data with a reset, which destroys what the peer has yet to read.
    /// So if more may come, this discards it until the peer closes too.
    fn poll_lingering_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.has_closed {
            ready!(Pin::new(&mut self.stream).poll_close(cx))?;
            self.has_closed = true;
        }
        if self.traffic.peer_may_send() {
            let mut unwanted = [0; 4096];
            while let Ok(1..) = ready!(Pin::new(&mut self.stream).poll_read(cx, &mut unwanted)) {}
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Watched {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.get_mut().stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Watched {
    #[inline]
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, traffic, .. } = self.get_mut();
        traffic.note_write(&[IoSlice::new(buf)], Pin::new(stream).poll_write(cx, buf))
    }

    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, traffic, .. } = self.get_mut();
        traffic.note_write(bufs, Pin::new(stream).poll_write_vectored(cx, bufs))
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, traffic, .. } = self.get_mut();
        traffic.note_wait(Pin::new(stream).poll_flush(cx))
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let polled = this.poll_lingering_close(cx);
        this.traffic.note_wait(polled)
    }
}
