//! A thread pool for each kind of work, so that stuck jobs of one kind never hold up another.
//!
//! A pool is made at its first job. A finished job is an ordinary wake from another thread.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::time::Instant;

use super::job_queue::JobLimit;
use super::thread_pool::{Job, JobHandle, ThreadPool};
use crate::sched::{OwnedScheduler, SpawnError, Task, WaitKind};

pub(crate) static JOB: WaitKind = WaitKind::new("a helper thread");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PoolKind {
    Blocking,
    Lookup,
    File,
}

impl PoolKind {
    /// In the order in which they shut down. The file pool is last, so that it closes the files
    /// that the others' discarded jobs held.
    const ALL: [Self; 3] = [Self::Blocking, Self::Lookup, Self::File];
}

/// How many jobs each pool runs at once.
#[derive(Clone, Copy)]
pub(crate) struct ThreadLimits {
    pub(crate) blocking: JobLimit,
    pub(crate) lookup: JobLimit,
    pub(crate) file: JobLimit,
}

impl Default for ThreadLimits {
    fn default() -> Self {
        let limit = |per_priority| JobLimit { per_priority, is_total: false };
        Self { blocking: limit(16), lookup: limit(4), file: limit(16) }
    }
}

impl ThreadLimits {
    fn of(self, kind: PoolKind) -> JobLimit {
        match kind {
            PoolKind::Blocking => self.blocking,
            PoolKind::Lookup => self.lookup,
            PoolKind::File => self.file,
        }
    }
}

pub(crate) struct ThreadPools {
    sched: OwnedScheduler,
    limits: ThreadLimits,
    pools: [OnceCell<ThreadPool>; PoolKind::ALL.len()],
    /// How many pools have shut down, in their order.
    closed: Cell<usize>,
}

impl ThreadPools {
    pub(super) fn new(limits: ThreadLimits, sched: OwnedScheduler) -> Self {
        Self { sched, limits, pools: Default::default(), closed: Cell::new(0) }
    }

    /// Queues `job` with the urgency of the running task, inherited or its own.
    pub(crate) fn submit(
        &self,
        kind: PoolKind,
        job: Arc<dyn Job>,
    ) -> Result<JobHandle, SpawnError> {
        if (kind as usize) < self.closed.get() {
            return Err(SpawnError::ShuttingDown);
        }
        let urgency = self.sched.current().map(Task::urgency).unwrap_or_default();
        self.pool(kind).submit(urgency, job).map_err(SpawnError::Thread)
    }

    pub(super) fn has_jobs(&self) -> bool {
        self.pools.iter().filter_map(OnceCell::get).any(ThreadPool::has_jobs)
    }

    /// Starts as many threads as the jobs of one priority can use.
    pub(crate) fn start_all(&self) -> Result<(), SpawnError> {
        for kind in PoolKind::ALL {
            self.pool(kind)
                .start_threads(self.limits.of(kind).per_priority)
                .map_err(SpawnError::Thread)?;
        }
        Ok(())
    }

    /// Ends the threads. File jobs still run, until `limit`, as they may hold data or a descriptor.
    pub(super) fn shut_down(&self, limit: Instant) {
        for kind in PoolKind::ALL {
            self.closed.set(kind as usize + 1);
            if let Some(pool) = self.pools[kind as usize].get() {
                if kind != PoolKind::File {
                    pool.discard_queued();
                }
                pool.close(kind == PoolKind::File, limit);
            }
        }
    }

    fn pool(&self, kind: PoolKind) -> &ThreadPool {
        let name = match kind {
            PoolKind::Blocking => "onbeat-blocking",
            PoolKind::Lookup => "onbeat-lookup",
            PoolKind::File => "onbeat-file",
        };
        self.pools[kind as usize].get_or_init(|| ThreadPool::new(name, self.limits.of(kind)))
    }
}
