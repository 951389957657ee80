//! Threads that sit in one blocking call for an unbounded time, and so cannot come from a pool.

use std::{io, thread};

use super::with_signals_blocked;

const STACK_BYTES: usize = 128 * 1024;

/// Starts a thread that takes no signals, and that nothing waits for.
pub(crate) fn start_helper(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
    match with_signals_blocked(|| builder.spawn(work)) {
        Ok(_detached) => Ok(()),
        // The system says `EAGAIN`, which callers would take for "not ready".
        Err(error) => Err(io::Error::other(format!("cannot start the thread {name}: {error}"))),
    }
}
