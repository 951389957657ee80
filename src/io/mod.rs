//! Any descriptor, pipes, an in-memory stream, and what all I/O types share.

mod any;
mod borrowed;
mod duplex;
mod error;
mod monitor;
#[cfg(unix)]
pub mod pipe;
mod source;
mod stream;

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};

#[cfg(unix)]
pub use any::open_nonblocking;
pub use any::{Async, set_nonblocking};
pub use borrowed::{readable, ready, writable};
pub(crate) use duplex::DUPLEX;
pub use duplex::{DuplexStream, duplex};
pub(crate) use error::failed_to;
pub(crate) use monitor::Monitor;
pub(crate) use source::{Call, Source};
pub(crate) use stream::{Stream, advance, leading_empties, stream_methods};

use crate::driver;
use crate::driver::coop::{self, Deferred};
pub use crate::reactor::Interest;
/// Something that can be waited on: `AsFd` on Unix, `AsSocket` on Windows.
pub use crate::sys::AsDescriptor;
/// A descriptor's number: `RawFd` on Unix, `RawSocket` on Windows.
pub use crate::sys::RawDescriptor;

/// Spends one unit of the task's budget, for an operation that may fail before it ever waits.
pub(crate) async fn proceed() {
    let deferred = Deferred::default();
    poll_fn(|cx| poll_proceed(&deferred, cx)).await;
}

/// As [`proceed`], for a poll function.
#[inline]
pub(crate) fn poll_proceed(deferred: &Deferred, cx: &Context<'_>) -> Poll<()> {
    driver::with(|driver| {
        driver.map_or(Poll::Ready(()), |driver| {
            coop::poll_proceed_to_io(driver, deferred, cx).map(|()| coop::spend(driver))
        })
    })
}

/// Whether `error` says that a fiber or a task was cancelled.
///
/// ```
/// let error = std::io::Error::from(onbeat::fiber::WaitError::Cancelled);
/// assert!(onbeat::io::is_cancelled(&error));
/// ```
pub fn is_cancelled(error: &io::Error) -> bool {
    error.raw_os_error() == crate::sys::cancelled().raw_os_error()
}
