//! The one place where a helper thread starts.

use std::io;
use std::thread::{Builder, JoinHandle};

use crate::sys;

/// Starts a thread that works beside the loop. It takes no signals: they would interrupt its system
/// calls, and a write past a file-size limit would kill the process.
pub(crate) fn start_helper(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    sys::with_signals_blocked(|| Builder::new().name(name.to_owned()).spawn(work))
}
