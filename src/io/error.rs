//! Errors that name the path or the address.

use std::io;

#[derive(Debug, thiserror::Error)]
#[error("cannot {attempt}: {cause}")]
struct Failure {
    attempt: String,
    #[source]
    cause: io::Error,
}

/// Keeps the kind of `cause`, and has it as its source.
pub(crate) fn failed_to(attempt: String, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), Failure { attempt, cause })
}
