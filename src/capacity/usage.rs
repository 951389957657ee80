//! How much of its capacity a runtime uses.

use crate::driver::Driver;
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

impl UsageReport {
    pub(crate) fn of(driver: &Driver) -> Self {
        let [tasks, scratch] = driver.scheduler().allocator().usage();
        let (in_use, peak, limit) = driver.reactor().usage();
        Self {
            tasks,
            scratch,
            stacks: driver.stacks().usage(),
            descriptors: Usage { in_use, peak, limit },
            commands: driver.injector().usage(),
        }
    }
}
