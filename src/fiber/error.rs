//! Why a fiber could not wait.

use std::io;

use crate::sys;

/// Why [`wait`](super::wait) gave no output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WaitError {
    /// The fiber has been cancelled. All its later waits fail too. As an [`io::Error`], it is
    /// recognised by [`io::is_cancelled`](crate::io::is_cancelled).
    #[error("the fiber was cancelled")]
    Cancelled,
    /// A [`timeout`](super::timeout) around the wait has passed. As an [`io::Error`], it has the
    /// kind `TimedOut`.
    #[error("the fiber's timeout has passed")]
    TimedOut,
    /// The fiber holds a [`no_suspend`](super::no_suspend) guard.
    #[error("a fiber waited while it holds a `no_suspend` guard")]
    Forbidden,
    /// The caller is not a fiber of the runtime that this thread is inside.
    #[error("a fiber wait was called outside a fiber: use `.await`, or `fiber::spawn`")]
    NotInFiber,
    /// The fiber is unwinding. If it were suspended, other tasks would see its panic as theirs.
    #[error("a fiber cannot suspend while it unwinds from a panic")]
    Panicking,
}

impl From<WaitError> for io::Error {
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::Cancelled => sys::cancelled(),
            WaitError::TimedOut => io::ErrorKind::TimedOut.into(),
            WaitError::Forbidden | WaitError::NotInFiber | WaitError::Panicking => {
                Self::other(error)
            }
        }
    }
}
