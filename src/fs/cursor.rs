//! A file's position, and the operations there that are under way.
//!
//! The position is ours and not the kernel's, so a read that is given up has moved nothing. The
//! `futures-io` traits never say that a call was given up, so each operation is kept here until the
//! next call shows whether it is still wanted.

use std::io::{self, Seek, SeekFrom};
use std::mem;
use std::task::{Context, Poll, ready};

use super::operation::{Handle, Read, bad_offset, new_op};
use crate::driver::coop::Deferred;
use crate::io::poll_proceed;
use crate::offload::FileOp;
use crate::sys::file::Action;

#[derive(Default)]
pub(super) struct Cursor {
    position: u64,
    deferred: Deferred,
    read: Read,
    write: Option<FileOp>,
    find_end: Option<FileOp>,
}

impl Cursor {
    pub(super) fn at(position: u64) -> Self {
        Self { position, ..Self::default() }
    }

    #[inline]
    pub(super) fn poll_read(
        &mut self,
        cx: &Context<'_>,
        file: &mut Handle,
        buf: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_past_write(cx, file))?;
        self.forget_if_stale(file);
        let count = ready!(self.read.poll(cx, file, buf, self.position))?;
        self.position += count as u64;
        Poll::Ready(Ok(count))
    }

    /// A caller that keeps `is_mine` between polls, with the same `buf`, saves comparing the bytes.
    pub(super) fn poll_write(
        &mut self,
        cx: &Context<'_>,
        file: &Handle,
        buf: &[u8],
        is_mine: &mut bool,
    ) -> Poll<io::Result<usize>> {
        loop {
            if let Some(write) = ready!(self.poll_written(cx, file))? {
                // Other bytes mean that the caller gave that write up.
                let written = write.request.buffer.bytes();
                if *is_mine || buf.starts_with(written) {
                    return Poll::Ready(Ok(written.len()));
                }
            }
            ready!(poll_proceed(&self.deferred, cx));
            ready!(file.open.detached_ops.poll_flushed(cx))?;
            file.check_offset(self.position)?;
            if buf.is_empty() {
                return Poll::Ready(Ok(0));
            }
            let action = if file.appends { Action::Append } else { Action::Write(self.position) };
            self.write.insert(file.start_change(action, buf)?).detach();
            *is_mine = true;
        }
    }

    pub(super) fn poll_seek(
        &mut self,
        cx: &Context<'_>,
        file: &mut Handle,
        to: SeekFrom,
    ) -> Poll<io::Result<u64>> {
        ready!(poll_proceed(&self.deferred, cx));
        file.check_offset(0)?;
        ready!(self.poll_past_write(cx, file))?;
        self.forget_if_stale(file);
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
            SeekFrom::End(delta) => ready!(self.poll_end(cx, file))?.checked_add_signed(delta),
        };
        let position = position.ok_or_else(bad_offset)?;
        file.check_offset(position)?;
        *self = Self::at(position);
        Poll::Ready(Ok(position))
    }

    fn poll_end(&mut self, cx: &Context<'_>, file: &Handle) -> Poll<io::Result<u64>> {
        let op = match &mut self.find_end {
            Some(op) => op,
            None => {
                ready!(file.open.detached_ops.poll_changes_done(cx));
                let mut op = new_op()?;
                file.start(&mut op, Action::FindEnd)?;
                self.find_end.insert(op)
            }
        };
        let end = ready!(op.poll(cx));
        self.find_end = None;
        Poll::Ready(end)
    }

    /// Drops what was asked before the file last changed.
    #[inline]
    fn forget_if_stale(&mut self, file: &mut Handle) {
        if mem::take(file.was_changed.get_mut()) {
            (self.read, self.find_end) = Default::default();
        }
    }

    /// Gets a write that was given up out of the way.
    #[inline]
    fn poll_past_write(&mut self, cx: &Context<'_>, file: &Handle) -> Poll<io::Result<()>> {
        if self.write.as_mut().is_none_or(FileOp::withdraw) {
            self.write = None;
            return Poll::Ready(Ok(()));
        }
        self.poll_written(cx, file).map_ok(drop)
    }

    /// Waits for the write under way, and moves past it. Its buffer then holds what was written.
    /// `None` if there was no write, or it failed and the file has the error.
    fn poll_written(
        &mut self,
        cx: &Context<'_>,
        file: &Handle,
    ) -> Poll<io::Result<Option<FileOp>>> {
        let Some(write) = &mut self.write else { return Poll::Ready(Ok(None)) };
        let count = ready!(write.poll(cx));
        let (Ok(count), Some(mut write)) = (count, self.write.take()) else {
            return Poll::Ready(Ok(None));
        };
        write.request.buffer.set_len(count as usize);
        self.position = match file.appends {
            true => file.open.as_std().stream_position()?,
            false => self.position + count,
        };
        Poll::Ready(Ok(Some(write)))
    }
}
