//! Reading and writing at an offset, which leaves the position alone.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;

use super::File;
use super::operation::{MOST_BYTES, Read, new_op};
use crate::io::advance;
use crate::sys::file::Action;

impl File {
    /// Reads some bytes from `offset`, and returns how many. Zero means the end of the file, or an
    /// empty `buf`.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    #[inline]
    pub async fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut read = Read::default();
        poll_fn(|cx| read.poll(cx, &self.handle, buf, offset)).await
    }

    /// Fills `buf` from `offset`. An early end of the file is the error `UnexpectedEof`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, an unknown part of `buf` has been filled.
    /// [`read_exact_at_tracked`](Self::read_exact_at_tracked) says how much.
    #[inline]
    pub async fn read_exact_at(&self, buf: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at_tracked(buf, offset, &mut 0).await
    }

    /// Fills `buf[*filled..]`, where `buf` begins at `offset`, adding to `filled` as bytes arrive.
    ///
    /// # Cancel safety
    ///
    /// However it ends, `filled` is right, and a call with the same arguments goes on from there.
    #[inline]
    pub async fn read_exact_at_tracked(
        &self,
        buf: &mut [u8],
        offset: u64,
        filled: &mut usize,
    ) -> io::Result<()> {
        while *filled < buf.len() {
            let at = offset.saturating_add(*filled as u64);
            let count = self.read_at(&mut buf[*filled..], at).await?;
            advance(filled, count, ErrorKind::UnexpectedEof)?;
        }
        Ok(())
    }

    /// Writes some of `buf` at `offset`, and returns how much. On Unix a file that was opened to
    /// append refuses this, as the system would ignore the offset.
    ///
    /// # Cancel safety
    ///
    /// The bytes may be written all the same, and writing them again does no harm. See
    /// [cancelled changes](Self#cancelled-changes).
    pub async fn write_at(&self, buf: &[u8], offset: u64) -> io::Result<usize> {
        if let Err(error) = self.check_writable_at(offset) {
            crate::io::proceed().await;
            return Err(error);
        }
        self.handle.change(Action::Write(offset), buf).await
    }

    /// Writes all of `buf` at `offset`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, an unknown part of `buf` has been written.
    /// [`write_all_at_tracked`](Self::write_all_at_tracked) says how much.
    pub async fn write_all_at(&self, buf: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at_tracked(buf, offset, &mut 0).await
    }

    /// Writes `buf[*written..]`, where `buf` begins at `offset`, adding to `written` as it goes.
    ///
    /// # Cancel safety
    ///
    /// However it ends, a call with the same arguments goes on from `written`. After a failure that
    /// is exact. After a cancel, the write that was in flight may add to the file.
    pub async fn write_all_at_tracked(
        &self,
        buf: &[u8],
        offset: u64,
        written: &mut usize,
    ) -> io::Result<()> {
        while *written < buf.len() {
            let at = offset.saturating_add(*written as u64);
            let count = self.write_at(&buf[*written..], at).await?;
            advance(written, count, ErrorKind::WriteZero)?;
        }
        Ok(())
    }

    /// As [`write_all_at`](Self::write_all_at), but the engine takes `buf` itself and gives it back
    /// afterwards. That saves a copy on the loop, which shows from some hundred KiB up.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, an unknown part of `buf` has been written. A cancel drops `buf`,
    /// once the write in flight has ended.
    pub async fn write_all_at_owned(&self, buf: Vec<u8>, offset: u64) -> (io::Result<()>, Vec<u8>) {
        let ready = self.handle.flush().await.and_then(|()| new_op());
        let mut op = match ready {
            Ok(op) => op,
            Err(error) => return (Err(error), buf),
        };
        let (len, mut written) = (buf.len(), 0);
        let spare = mem::replace(&mut op.request.buffer, buf.into());
        let write_all = async {
            while written < len {
                let at = offset.saturating_add(written as u64);
                self.check_writable_at(at)?;
                op.request.buffer.select(written..len.min(written + MOST_BYTES));
                self.handle.start(&mut op, Action::Write(at))?;
                let count = poll_fn(|cx| op.poll(cx)).await?;
                advance(&mut written, count as usize, ErrorKind::WriteZero)?;
            }
            Ok(())
        };
        (write_all.await, mem::replace(&mut op.request.buffer, spare).into_vec())
    }

    fn check_writable_at(&self, offset: u64) -> io::Result<()> {
        self.handle.check_offset(offset)?;
        if self.handle.appends {
            let message = "a file that was opened to append cannot be written at an offset";
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(())
    }
}
