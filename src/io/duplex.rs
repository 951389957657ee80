//! A connected pair of byte streams in memory.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::io::{self, IoSlice, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_io::{AsyncRead, AsyncWrite};

use super::{Monitor, stream_methods};
use crate::sched::WaitKind;

pub(crate) static DUPLEX: WaitKind = WaitKind::new("an in-memory stream");

/// Makes two streams, each of which reads what the other writes. Each direction holds up to
/// `capacity` bytes, and then makes its writer wait.
///
/// They need no descriptor and no runtime, so a test of a protocol runs the same way every time, on
/// a [virtual clock](crate::runtime::Builder::virtual_clock) too.
///
/// ```
/// # onbeat::Runtime::new()?.block_on(async {
/// let (client, server) = onbeat::io::duplex(1024);
/// client.write_all(b"ping").await?;
/// let mut request = [0; 4];
/// server.read_exact(&mut request).await?;
/// assert_eq!(&request, b"ping");
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
///
/// # Panics
///
/// If `capacity` is zero.
#[track_caller]
pub fn duplex(capacity: usize) -> (DuplexStream, DuplexStream) {
    assert!(capacity > 0, "a duplex stream needs room for at least one byte");
    let (there, back) = <(Arc<Monitor<Direction>>, Arc<_>)>::default();
    let first =
        DuplexStream { incoming: Arc::clone(&back), outgoing: Arc::clone(&there), capacity };
    (first, DuplexStream { incoming: there, outgoing: back, capacity })
}

/// One end of a [`duplex`]. Once it is dropped, the other end reads what is left and then the end of
/// the stream, and its writes fail with `BrokenPipe`.
///
/// Any number of tasks can wait on it. Waits with wakers of their own, as in a `FuturesUnordered`,
/// keep waking each other if a direction has more than 32.
pub struct DuplexStream {
    incoming: Arc<Monitor<Direction>>,
    outgoing: Arc<Monitor<Direction>>,
    capacity: usize,
}

#[derive(Default)]
struct Direction {
    bytes: VecDeque<u8>,
    is_closed: bool,
}

impl DuplexStream {
    /// Reads some bytes into `buf`, and returns how many. Zero means the end of the stream, or an
    /// empty `buf`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing was read.
    pub async fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        poll_fn(|cx| self.poll_take(cx, buf)).await
    }

    /// Writes as much of `buf` as there is room for, and returns how much.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing was written.
    pub async fn write(&self, buf: &[u8]) -> io::Result<usize> {
        poll_fn(|cx| self.poll_put(cx, &[IoSlice::new(buf)])).await
    }

    /// Ends what this end writes. It can still read.
    pub fn shutdown(&self) {
        self.outgoing.update(|direction| direction.is_closed = true);
    }

    fn poll_take(&self, cx: &Context<'_>, buf: &mut [u8]) -> Poll<io::Result<usize>> {
        transfer(&self.incoming, cx, |Direction { bytes, is_closed }| {
            if bytes.is_empty() && !*is_closed && !buf.is_empty() {
                return Poll::Pending;
            }
            let count = bytes.len().min(buf.len());
            Poll::Ready(bytes.read_exact(&mut buf[..count]).map(|()| count))
        })
    }

    fn poll_put(&self, cx: &Context<'_>, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        transfer(&self.outgoing, cx, |Direction { bytes, is_closed }| {
            if *is_closed {
                return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
            }
            let before = bytes.len();
            if before == self.capacity && bufs.iter().any(|buf| !buf.is_empty()) {
                return Poll::Pending;
            }
            for buf in bufs {
                bytes.extend(&buf[..buf.len().min(self.capacity - bytes.len())]);
            }
            Poll::Ready(Ok(bytes.len() - before))
        })
    }
}

/// Makes an attempt, and wakes the other end if it moved any bytes.
fn transfer(
    direction: &Monitor<Direction>,
    cx: &Context<'_>,
    attempt: impl FnOnce(&mut Direction) -> Poll<io::Result<usize>>,
) -> Poll<io::Result<usize>> {
    let count = ready!(direction.poll_for(&DUPLEX, cx, attempt))?;
    if count > 0 {
        direction.update(|_| ());
    }
    Poll::Ready(Ok(count))
}

stream_methods!(read_exact for DuplexStream);
stream_methods!(write_all for DuplexStream);

macro_rules! futures_io_for {
    ($($type:ty),*) => {$(
        impl AsyncRead for $type {
            fn poll_read(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &mut [u8],
            ) -> Poll<io::Result<usize>> {
                self.poll_take(cx, buf)
            }
        }

        impl AsyncWrite for $type {
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.poll_put(cx, &[IoSlice::new(buf)])
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                self.poll_put(cx, bufs)
            }

            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.shutdown();
                Poll::Ready(Ok(()))
            }
        }
    )*};
}

futures_io_for!(DuplexStream, &DuplexStream);

impl Drop for DuplexStream {
    fn drop(&mut self) {
        self.shutdown();
        self.incoming
            .update(|unread| *unread = Direction { bytes: VecDeque::new(), is_closed: true });
    }
}

impl fmt::Debug for DuplexStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DuplexStream").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
