//! Suspends the calling fiber on a future. Every exported function with a `timeout` waits here.

use std::io;

use onbeat::fiber;

use crate::error::Result;
use crate::handle::{Object, ObjectRef};
use crate::time::{self, FOREVER};

/// Suspends the calling fiber on `future` for up to `timeout`.
#[inline]
pub(crate) fn block_on<F: Future>(timeout: i64, future: F) -> Result<F::Output> {
    let waited = match timeout {
        FOREVER => fiber::wait(future),
        _ => fiber::timeout(time::duration(timeout)?, || fiber::wait(future))
            .unwrap_or_else(|late| late.0),
    };
    Ok(waited?)
}

impl<T: Object> ObjectRef<T> {
    /// As [`block_on`], for an operation on this object. It fails with `ONBEAT_ESTALE` if the
    /// handle is closed during the wait.
    #[inline]
    pub(crate) fn wait<R>(
        &self,
        timeout: i64,
        operation: impl Future<Output = io::Result<R>>,
    ) -> Result<R> {
        Ok(block_on(timeout, self.while_open(operation))???)
    }
}
