//! How the tasks of a group fail.

use std::{fmt, io};

use super::JoinError;

/// Why one task of a [`Group`](super::Group) gave no value.
#[derive(Debug, thiserror::Error)]
pub enum Failure<E> {
    /// It returned this error.
    #[error(transparent)]
    Error(E),
    /// It panicked, or was cancelled.
    #[error(transparent)]
    Join(JoinError),
}

/// Every failure in a [`Group`](super::Group). There is at least one.
#[derive(Debug)]
pub struct Failures<E>(pub Vec<Failure<E>>);

impl<E: fmt::Display> fmt::Display for Failures<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of the group's tasks failed", self.0.len())?;
        self.0.iter().try_for_each(|failure| match failure {
            Failure::Error(error) => write!(f, "; {error}"),
            Failure::Join(error) => write!(f, "; {error}"),
        })
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for Failures<E> {}

impl<E: Into<Self>> From<Failure<E>> for io::Error {
    fn from(failure: Failure<E>) -> Self {
        match failure {
            Failure::Error(error) => error.into(),
            Failure::Join(error) => error.into(),
        }
    }
}

impl<E: fmt::Debug + fmt::Display + Send + Sync + 'static> From<Failures<E>> for io::Error {
    fn from(failures: Failures<E>) -> Self {
        Self::other(failures)
    }
}
