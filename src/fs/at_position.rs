//! Reading, writing and seeking at the file's position.

use std::future::poll_fn;
use std::io::{self, ErrorKind, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_io::{AsyncRead, AsyncSeek, AsyncWrite};

use super::File;
use crate::io::{Interest, advance};
use crate::sys::descriptor;

impl File {
    /// Reads some bytes, and returns how many. Zero means the end of the file, or an empty `buf`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the position has not moved and nothing is lost.
    #[inline]
    pub async fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        poll_fn(|cx| Pin::new(&mut *self).poll_read(cx, buf)).await
    }

    /// Fills `buf`. An early end of the file is the error `UnexpectedEof`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, an unknown part of `buf` has been filled.
    /// [`read_exact_tracked`](Self::read_exact_tracked) says how much.
    pub async fn read_exact(&mut self, buf: &mut [u8]) -> io::Result<()> {
        self.read_exact_tracked(buf, &mut 0).await
    }

    /// Fills `buf[*filled..]`, adding to `filled` as bytes arrive.
    ///
    /// # Cancel safety
    ///
    /// However it ends, `filled` is right, and a call with the same arguments goes on from there.
    pub async fn read_exact_tracked(
        &mut self,
        buf: &mut [u8],
        filled: &mut usize,
    ) -> io::Result<()> {
        while *filled < buf.len() {
            let count = self.read(&mut buf[*filled..]).await?;
            advance(filled, count, ErrorKind::UnexpectedEof)?;
        }
        Ok(())
    }

    /// Writes some of `buf`, and returns how much.
    ///
    /// # Cancel safety
    ///
    /// A write that has started runs to its end, and its outcome is kept. If the next call at the
    /// position writes the same bytes, it gets that outcome, and they are written once. Any other
    /// call finds the position after them. See also [cancelled changes](Self#cancelled-changes).
    pub async fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        let mut is_mine = false;
        poll_fn(|cx| self.poll_write_as(cx, buf, &mut is_mine)).await
    }

    /// Writes all of `buf`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, an unknown part of `buf` has been written.
    /// [`write_all_tracked`](Self::write_all_tracked) says how much.
    pub async fn write_all(&mut self, buf: &[u8]) -> io::Result<()> {
        self.write_all_tracked(buf, &mut 0).await
    }

    /// Writes `buf[*written..]`, adding to `written` as it goes.
    ///
    /// # Cancel safety
    ///
    /// However it ends, a call with the same arguments goes on from there, and no byte is written
    /// twice. After a cancel, `written` does not yet count the write that was in flight.
    pub async fn write_all_tracked(&mut self, buf: &[u8], written: &mut usize) -> io::Result<()> {
        while *written < buf.len() {
            let count = self.write(&buf[*written..]).await?;
            advance(written, count, ErrorKind::WriteZero)?;
        }
        Ok(())
    }

    /// Moves the position, and returns it. Only seeking from the end needs a system call.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the position has not moved.
    pub async fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        poll_fn(|cx| Pin::new(&mut *self).poll_seek(cx, to)).await
    }

    /// The position.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn stream_position(&mut self) -> io::Result<u64> {
        self.seek(SeekFrom::Current(0)).await
    }

    fn poll_write_as(
        &mut self,
        cx: &Context<'_>,
        buf: &[u8],
        is_mine: &mut bool,
    ) -> Poll<io::Result<usize>> {
        match &self.device {
            Some(device) => device.poll_io(Interest::Write, cx, |io| descriptor::write(io, buf)),
            None => self.cursor.poll_write(cx, &self.handle, buf, is_mine),
        }
    }
}

impl AsyncRead for File {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let Self { device, cursor, handle } = self.get_mut();
        match device {
            Some(device) if buf.is_empty() => device.poll_read_nothing(cx),
            Some(device) => device.poll_io(Interest::Read, cx, |io| descriptor::read(io, buf)),
            None => cursor.poll_read(cx, handle, buf),
        }
    }
}

/// Closing only flushes. The descriptor stays open until the file is dropped.
impl AsyncWrite for File {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().poll_write_as(cx, buf, &mut false)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.handle.open.detached_ops.poll_flushed(cx)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

impl AsyncSeek for File {
    fn poll_seek(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        to: SeekFrom,
    ) -> Poll<io::Result<u64>> {
        let Self { cursor, handle, .. } = self.get_mut();
        cursor.poll_seek(cx, handle, to)
    }
}
