//! Reads on behalf of a caller whose buffer is not initialised.
//!
//! `futures-io` needs initialised memory. Zeroing the caller's buffer would cost its whole size on
//! every poll, also on one that reads nothing. A copy costs only what has arrived.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_io::AsyncRead;

/// The most that one read takes.
const SCRATCH_BYTES: usize = 64 * 1024;

thread_local! {
    /// Taken out while in use, as one adapter may wrap another.
    static SCRATCH: Cell<Option<Box<[u8]>>> = const { Cell::new(None) };
}

/// Reads up to `room` bytes, and hands them to `put`.
#[inline]
pub(super) fn poll_read(
    reader: Pin<&mut impl AsyncRead>,
    cx: &mut Context<'_>,
    room: usize,
    put: impl FnOnce(&[u8]),
) -> Poll<io::Result<()>> {
    let kept = SCRATCH.try_with(Cell::take).ok().flatten();
    let mut scratch = kept.unwrap_or_else(|| vec![0; SCRATCH_BYTES].into());
    let buf = &mut scratch[..room.min(SCRATCH_BYTES)];
    let polled = reader.poll_read(cx, buf).map_ok(|count| put(&buf[..count]));
    // A thread that is ending keeps nothing.
    let _ = SCRATCH.try_with(|kept| kept.set(Some(scratch)));
    polled
}
