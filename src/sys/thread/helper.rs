//! Threads that work beside the loop.

use std::{io, thread};

use super::realtime::unpinned;
use super::short_slice::without_short_slice;
use crate::sys::with_signals_blocked;

const STACK_BYTES: usize = 128 * 1024;

/// Runs `start` such that a thread or a process that it starts inherits nothing that a runtime has
/// changed about this thread.
pub(crate) fn without_realtime<R>(start: impl FnOnce() -> R) -> R {
    unpinned(|| without_short_slice(start))
}

/// The one place where a helper thread starts. It takes no signals: they would interrupt its system
/// calls, and a write past a file-size limit would kill the process.
pub(crate) fn spawn_helper(
    builder: thread::Builder,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<thread::JoinHandle<()>> {
    without_realtime(|| with_signals_blocked(|| builder.spawn(work)))
}

/// Starts a helper that nothing waits for. It may sit in one call for ever, so it cannot be a pool
/// thread.
pub(crate) fn start_helper(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
    spawn_helper(builder, work).map(drop).map_err(|error| refusal(name, error))
}

/// Starts a thread that runs users' tasks.
pub(crate) fn start_worker<R: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> R + Send + 'static,
) -> io::Result<thread::JoinHandle<R>> {
    let builder = thread::Builder::new().name(name.to_owned());
    without_realtime(|| builder.spawn(work)).map_err(|error| refusal(name, error))
}

/// The system says `EAGAIN`, which callers would take for "not ready".
fn refusal(name: &str, error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start the thread {name}: {error}"))
}
