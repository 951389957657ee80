//! What a runtime says of its end.

use std::borrow::Cow;

/// How a [`shutdown`](super::Runtime::shutdown) went.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "it names the tasks that did not end in time"]
pub struct ShutdownReport {
    /// The name, if it had one, of each task that was still alive when the grace ran out.
    pub unfinished: Vec<Option<Cow<'static, str>>>,
}

impl ShutdownReport {
    /// Whether every task ended within the grace.
    pub fn is_clean(&self) -> bool {
        self.unfinished.is_empty()
    }
}
