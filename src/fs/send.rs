//! Sending a file to a socket.
//!
//! Fetching may block, so the engine does it, and it changes nothing. Sending never blocks, so the
//! task does it, and the count is exact at every point where the task can be cancelled.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::ops::{Bound, RangeBounds};

use super::File;
use super::operation::{Handle, PIECE, new_op};
use crate::io::{Interest, Source, Stream, advance, proceed};
use crate::offload::FileOp;
use crate::sys::file::{Action, SplicePipe};

/// Up to this many bytes, copying costs less than a trip to a helper thread.
const MOST_WORTH_COPYING: u64 = PIECE as u64;
/// The most that one call gives the socket, whose protocol then runs on the loop.
const MOST_SPLICED: usize = 4 * PIECE;

/// How far sending a file has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sent {
    /// How many bytes the socket has taken.
    pub bytes: u64,
    /// Whether there were some, and none of them was copied through this process.
    pub zero_copy: bool,
}

impl Sent {
    fn add(&mut self, count: usize, zero_copy: bool) {
        self.zero_copy = zero_copy && (self.zero_copy || self.bytes == 0);
        self.bytes += count as u64;
    }
}

pub(crate) async fn send_file<S: Stream>(
    socket: &Source<S>,
    file: &File,
    range: impl RangeBounds<u64>,
    sent: &mut Sent,
) -> io::Result<()> {
    let file = &file.handle;
    let bounds = bounds(range);
    proceed().await;
    let (start, len) = bounds?;
    poll_fn(|cx| file.open.detached_ops.poll_changes_done(cx)).await;

    let mut op = new_op()?;
    if len.is_none_or(|len| len.saturating_sub(sent.bytes) > MOST_WORTH_COPYING) {
        op.request.pipe = SplicePipe::new();
    }
    while let left @ 1.. = len.map_or(u64::MAX, |len| len.saturating_sub(sent.bytes)) {
        let offset = start.saturating_add(sent.bytes);
        file.check_offset(offset)?;
        let fetched = fetch(file, &mut op, offset, left).await?;
        if fetched == 0 {
            return len.map_or(Ok(()), |_| Err(ErrorKind::UnexpectedEof.into()));
        }
        let (request, mut done) = (&op.request, 0);
        while done < fetched {
            let send = |socket: &S| match &request.pipe {
                Some(pipe) => pipe.drain(socket, (fetched - done).min(MOST_SPLICED)),
                None => socket.sys_write(&request.buffer.bytes()[done..fetched]),
            };
            let count = socket.io(Interest::Write, send).await?;
            advance(&mut done, count, ErrorKind::WriteZero)?;
            sent.add(count, request.pipe.is_some());
        }
    }
    Ok(())
}

/// Gets some bytes into the operation's pipe, or failing that into its buffer.
async fn fetch(file: &Handle, op: &mut FileOp, offset: u64, left: u64) -> io::Result<usize> {
    let left = usize::try_from(left).unwrap_or(usize::MAX);
    if op.request.pipe.is_some() {
        // Asking a thread only to hear of the end would double the cost of a small file.
        if file.read_cached(&mut [0], offset) == Some(0) {
            return Ok(0);
        }
        file.start(op, Action::Splice { offset, len: left })?;
        match poll_fn(|cx| op.poll(cx)).await {
            Ok(count) => return Ok(count as usize),
            // Not every file can be spliced. If this one cannot be read either, that says why.
            Err(_) => op.request.pipe = None,
        }
    }
    op.request.buffer.set_len(left.min(PIECE));
    if let Some(count) = file.read_cached(op.request.buffer.bytes_mut(), offset) {
        return Ok(count);
    }
    file.start(op, Action::Read(offset))?;
    poll_fn(|cx| op.poll(cx)).await.map(|count| count as usize)
}

/// The start of `range`, and its length if it has an end.
fn bounds(range: impl RangeBounds<u64>) -> io::Result<(u64, Option<u64>)> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => return Ok((start, None)),
    };
    let backwards = || {
        let message = format!("the range {start}..{end} ends before it starts");
        io::Error::new(ErrorKind::InvalidInput, message)
    };
    Ok((start, Some(end.checked_sub(start).ok_or_else(backwards)?)))
}

/// Gives a socket whose `source` field is a `Source<impl Stream>` its `send_file` methods.
macro_rules! send_file_methods {
    ($type:ty) => {
        impl $type {
            /// Sends a range of `file`, or with `..` all of it. The file's position stays.
            ///
            /// On Linux the socket gets the file's own pages, so a write to the file shows in what
            /// the peer has yet to receive. Elsewhere, and for ranges of up to 64 KiB, the bytes
            /// are copied. The loop never waits for the disk, and a closed peer is an error and
            /// never a signal. A file that ends inside the range is the error `UnexpectedEof`.
            ///
            /// # Cancel safety
            ///
            /// If it is cancelled or fails, an unknown part has been sent.
            /// [`send_file_tracked`](Self::send_file_tracked) says how much.
            pub async fn send_file(
                &self,
                file: &$crate::fs::File,
                range: impl std::ops::RangeBounds<u64>,
            ) -> std::io::Result<$crate::fs::Sent> {
                let mut sent = $crate::fs::Sent::default();
                self.send_file_tracked(file, range, &mut sent).await.map(|()| sent)
            }

            /// Sends what follows the first `sent.bytes` of the range, adding to `sent` as it goes.
            ///
            /// # Cancel safety
            ///
            /// However it ends, `sent` is right, and a call with the same arguments goes on from
            /// there.
            pub async fn send_file_tracked(
                &self,
                file: &$crate::fs::File,
                range: impl std::ops::RangeBounds<u64>,
                sent: &mut $crate::fs::Sent,
            ) -> std::io::Result<()> {
                $crate::fs::send_file(&self.source, file, range, sent).await
            }
        }
    };
}
pub(crate) use send_file_methods;
