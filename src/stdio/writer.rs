//! The writing handle.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io};

use futures_io::AsyncWrite;

use super::{Route, WriteHandle};
use crate::io::{Interest, advance};

/// Standard output or error, from [`stdout`](super::stdout) or [`stderr`](super::stderr).
///
/// Bytes arrive in the order in which they were written, through whichever handles, and what is
/// still queued when the program exits is written then. Closing a handle only flushes it.
pub struct Writer {
    pub(super) route: Route<WriteHandle>,
}

impl Writer {
    /// Writes some of `buf`, and returns how much. A stream with no reader gives an error, and
    /// never a signal.
    ///
    /// A [relayed](Self::is_relayed) write is done when its bytes are queued. If they then fail, a
    /// later write or [`flush`](Self::flush) says so.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing was written.
    pub async fn write(&self, buf: &[u8]) -> io::Result<usize> {
        match &self.route {
            Route::Direct(source) => source.io(Interest::Write, |direct| direct.write(buf)).await,
            Route::Relayed(handle) => poll_fn(|cx| handle.poll_write(cx, buf)).await,
        }
    }

    /// Writes all of `buf`, and [flushes](Self::flush).
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, an unknown part of `buf` has been written.
    /// [`write_all_tracked`](Self::write_all_tracked) says how much.
    pub async fn write_all(&self, buf: &[u8]) -> io::Result<()> {
        self.write_all_tracked(buf, &mut 0).await
    }

    /// Writes `buf[*written..]`, adding to `written` as bytes leave or are queued, and
    /// [flushes](Self::flush).
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, a call with the same arguments goes on from there.
    pub async fn write_all_tracked(&self, buf: &[u8], written: &mut usize) -> io::Result<()> {
        while let rest @ [_, ..] = buf.get(*written..).unwrap_or_default() {
            let count = self.write(rest).await?;
            advance(written, count, io::ErrorKind::WriteZero)?;
        }
        self.flush().await
    }

    /// Waits until the system has all that was written before, so that whatever `println!` or a
    /// child writes next comes after it.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn flush(&self) -> io::Result<()> {
        let mut target = None;
        poll_fn(|cx| self.poll_flush_shared(cx, Some(&mut target))).await
    }

    /// Whether a thread makes the writes.
    pub fn is_relayed(&self) -> bool {
        self.route.is_relayed()
    }

    fn poll_write_shared(&self, cx: &Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        match &self.route {
            Route::Direct(source) => {
                source.poll_io(Interest::Write, cx, |direct| direct.write(buf))
            }
            Route::Relayed(handle) => handle.poll_write(cx, buf),
        }
    }

    fn poll_flush_shared(
        &self,
        cx: &Context<'_>,
        target: Option<&mut Option<u64>>,
    ) -> Poll<io::Result<()>> {
        match &self.route {
            Route::Direct(_) => Poll::Ready(Ok(())),
            Route::Relayed(handle) => handle.poll_flush(cx, target),
        }
    }

    /// Writes to a pipe that can only block, and closes it when all is written after a drop.
    #[cfg(windows)]
    pub(crate) fn from_fd(pipe: impl Into<std::os::windows::io::OwnedHandle>) -> io::Result<Self> {
        let pipe = io::PipeWriter::from(pipe.into());
        let relay = super::WriteRelay::new(move |_, buf| io::Write::write_all(&mut &pipe, buf));
        Ok(Self { route: Route::Relayed(WriteHandle::new(relay.into(), super::Output::Stdout)) })
    }
}

macro_rules! impl_async_write {
    ($($type:ty),*) => {$(
        impl AsyncWrite for $type {
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.poll_write_shared(cx, buf)
            }

            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.poll_flush_shared(cx, None)
            }

            fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.poll_flush(cx)
            }
        }
    )*};
}
impl_async_write!(Writer, &Writer);

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("is_relayed", &self.is_relayed()).finish()
    }
}
