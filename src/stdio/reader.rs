//! The reading handle.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, io};

use futures_io::AsyncRead;

use super::{ReadRelay, Route};
use crate::driver::coop;
use crate::io::{Interest, stream_methods};

/// Standard input, from [`stdin`](super::stdin). It has no buffer: for lines, wrap it in one.
pub struct Reader {
    pub(super) route: Route<Arc<ReadRelay>>,
}

impl Reader {
    /// Reads some bytes into `buf`, and returns how many. Zero means the end of the stream, or an
    /// empty `buf`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing is lost. A [relayed](Self::is_relayed) read goes on, and what it
    /// gets is kept for the next read through any handle of this module.
    pub async fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        match &self.route {
            Route::Direct(source) if !buf.is_empty() => {
                source.io(Interest::Read, |direct| direct.read(buf)).await
            }
            _ => poll_fn(|cx| self.poll_read_shared(cx, buf)).await,
        }
    }

    /// Whether a thread makes the reads.
    pub fn is_relayed(&self) -> bool {
        self.route.is_relayed()
    }

    fn poll_read_shared(&self, cx: &Context<'_>, buf: &mut [u8]) -> Poll<io::Result<usize>> {
        match &self.route {
            _ if buf.is_empty() => {
                coop::poll_spend(&mut coop::Deferred::default(), cx).map(|()| Ok(0))
            }
            Route::Direct(source) => source.poll_io(Interest::Read, cx, |direct| direct.read(buf)),
            Route::Relayed(relay) => relay.poll_read(cx, buf),
        }
    }

    /// Reads a pipe that can only block. It mirrors `pipe::Reader::from_fd`.
    #[cfg(windows)]
    pub(crate) fn from_fd(pipe: impl Into<std::os::windows::io::OwnedHandle>) -> io::Result<Self> {
        let pipe = io::PipeReader::from(pipe.into());
        let relay = ReadRelay::new(move |buf| io::Read::read(&mut &pipe, buf));
        Ok(Self { route: Route::Relayed(Arc::new(relay)) })
    }
}

stream_methods!(read_exact for Reader);

impl AsyncRead for &Reader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_read_shared(cx, buf)
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_read_shared(cx, buf)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("is_relayed", &self.is_relayed()).finish()
    }
}
