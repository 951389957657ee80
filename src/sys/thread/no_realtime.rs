//! Real-time settings, where there are none.

use std::io;

pub(crate) enum Pinned {}

pub(crate) enum Fifo {}

pub(crate) fn pin(_cpu: usize) -> io::Result<Pinned> {
    Err(unsupported())
}

pub(crate) fn unpinned<R>(start: impl FnOnce() -> R) -> R {
    start()
}

pub(crate) fn fifo(_priority: u8) -> io::Result<Fifo> {
    Err(unsupported())
}

pub(crate) fn lock_memory() -> io::Result<()> {
    Err(unsupported())
}

fn unsupported() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "onbeat can do that only on Linux")
}

pub(crate) fn throttled_percent() -> Option<u8> {
    None
}
