//! What can go wrong with one connection.

use std::io;

use super::BoxError;

/// A failure that the server outlives. See [`Serve::on_error`](super::Serve::on_error).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A connection could not be accepted.
    #[error("cannot accept a connection: {0}")]
    Accept(io::Error),
    /// No service could be made for a connection.
    #[error("cannot make a service for the connection: {0}")]
    MakeService(BoxError),
    /// The TLS handshake failed or timed out.
    #[error("the TLS handshake failed: {0}")]
    Handshake(io::Error),
    /// A connection broke, its peer spoke bad HTTP, or its service failed.
    #[error("the connection failed: {0}")]
    Http(#[source] BoxError),
    /// A peer stopped reading, or did not close when it was asked to.
    #[error("the connection was cut, as its peer had stalled")]
    Stalled,
    /// An HTTP/2 request could not have a task, so its connection was closed. This holds the cause.
    #[error("the connection was closed, as a request could not have a task: {0}")]
    Refused(String),
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Accept(cause) | Error::Handshake(cause) => cause.kind(),
            Error::Stalled => io::ErrorKind::TimedOut,
            Error::MakeService(_) | Error::Http(_) | Error::Refused(_) => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
