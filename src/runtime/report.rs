//! What a runtime says of its memory, and of its end.

use std::borrow::Cow;

use crate::sched::Usage;

/// How much a runtime uses of everything that a [`Capacity`](super::Capacity) limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UsageReport {
    /// Task storage, by the size of its places in bytes.
    pub tasks: Vec<(usize, Usage)>,
    /// Task-locals and the futures that step tasks wait on, by size.
    pub scratch: Vec<(usize, Usage)>,
    /// Fiber stacks, by size.
    pub stacks: Vec<(usize, Usage)>,
    /// Descriptors. Without a fixed capacity, one counts from its first wait.
    pub descriptors: Usage,
    /// The fullest of the command queues, of which each priority has one.
    pub commands: Usage,
}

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
