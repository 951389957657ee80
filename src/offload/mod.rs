//! Work that would block the loop: it goes to helper threads, or for files to io_uring.

mod file;
mod job_queue;
mod pools;
mod thread_pool;

use std::time::{Duration, Instant};

pub use file::Engine;
pub(crate) use file::{FILE, FileEngine, FileOp, OpenFile};
pub(crate) use job_queue::JobLimit;
pub(crate) use pools::{JOB, PoolKind, ThreadPools};
pub(crate) use thread_pool::{Job, JobHandle};

use crate::reactor::WakeSources;
use crate::sched::OwnedScheduler;

/// The longest that dropping a runtime waits for file operations to end.
const GRACE: Duration = Duration::from_millis(250);

/// `runtime::Builder` documents each setting.
#[derive(Default)]
pub(crate) struct OffloadConfig {
    pub(crate) threads: pools::ThreadLimits,
    pub(crate) files: file::FileConfig,
    pub(crate) start_up_front: bool,
}

pub(crate) struct Offload {
    pub(crate) pools: ThreadPools,
    pub(crate) files: FileEngine,
}

impl Offload {
    /// No thread starts, and no ring is made, until there is work for it.
    pub(crate) fn new(config: &OffloadConfig, sched: OwnedScheduler, wakes: WakeSources) -> Self {
        let files = FileEngine::new(config.files, sched.clone(), wakes);
        Self { pools: ThreadPools::new(config.threads, sched), files }
    }

    /// Submits what is queued for io_uring, and finishes what has completed. True if anything has.
    #[inline]
    pub(crate) fn poll_ring(&self) -> bool {
        self.files.poll_ring(&self.pools)
    }

    /// Whether any job or file operation is queued or under way.
    pub(crate) fn is_busy(&self) -> bool {
        self.pools.has_jobs() || self.files.has_ring_requests()
    }

    pub(crate) fn shut_down(&self) {
        let limit = Instant::now() + GRACE;
        self.files.shut_down(&self.pools, limit);
        self.pools.shut_down(limit);
    }
}
