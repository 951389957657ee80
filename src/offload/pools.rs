//! Threads that make blocking calls on the loop's behalf.
//!
//! Each kind of work has its own pool, so stuck jobs of one kind never hold up another. A pool is
//! made at its first job. A finished job is an ordinary wake from another thread.

#[path = "thread_pool.rs"]
mod pool;
#[path = "job_queue.rs"]
mod queue;

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pool::Pool;
pub(crate) use pool::{Job, JobHandle};
use queue::Urgency;

use super::Driver;
use crate::sched::SpawnError;

/// The longest that dropping a runtime waits for file operations to end.
const GRACE: Duration = Duration::from_millis(250);

/// A kind of work, and the pool that does it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PoolKind {
    Blocking,
    Lookup,
    File,
}

impl PoolKind {
    const ALL: [Self; 3] = [Self::Blocking, Self::Lookup, Self::File];

    fn thread_name(self) -> &'static str {
        match self {
            Self::Blocking => "onbeat-blocking",
            Self::Lookup => "onbeat-lookup",
            Self::File => "onbeat-file",
        }
    }
}

/// The most threads that each crew may have.
#[derive(Clone)]
pub(crate) struct HelperConfig {
    pub(crate) blocking: usize,
    pub(crate) lookup: usize,
    pub(crate) file: usize,
    pub(crate) start_up_front: bool,
}

impl Default for HelperConfig {
    fn default() -> Self {
        Self { blocking: 16, lookup: 4, file: 16, start_up_front: false }
    }
}

#[derive(Default)]
pub(super) struct Helpers {
    pools: [OnceCell<Pool>; PoolKind::ALL.len()],
    /// How many crews have stopped, in their order.
    stopped: Cell<usize>,
}

impl Driver {
    /// Queues `job` with the urgency of the running task.
    pub(crate) fn submit(
        &self,
        crew: PoolKind,
        job: Arc<dyn Job>,
    ) -> Result<JobHandle, SpawnError> {
        if (crew as usize) < self.helpers.stopped.get() {
            return Err(SpawnError::ShuttingDown);
        }
        self.pool(crew).submit(Urgency::current(&self.sched), job).map_err(SpawnError::Thread)
    }

    /// Whether any job is queued or running.
    pub(super) fn has_jobs(&self) -> bool {
        self.helpers.pools.iter().filter_map(OnceCell::get).any(Pool::has_jobs)
    }

    /// Starts every thread that the settings allow.
    pub(crate) fn start_helpers(&self) -> Result<(), SpawnError> {
        let start = |crew| self.pool(crew).start_all();
        PoolKind::ALL.into_iter().try_for_each(start).map_err(SpawnError::Thread)
    }

    /// Ends the threads. File jobs still run, as they may hold data or a descriptor to close.
    pub(super) fn stop_helpers(&self) {
        let limit = Instant::now() + GRACE;
        self.stop_ring(limit);
        for crew in PoolKind::ALL {
            // The file crew is last, so it closes the files that discarded jobs held.
            let is_last = crew == PoolKind::File;
            self.helpers.stopped.set(crew as usize + 1);
            if let Some(pool) = self.helpers.pools[crew as usize].get() {
                if !is_last {
                    pool.discard_queued();
                }
                pool.close(is_last, limit);
            }
        }
    }

    fn pool(&self, crew: PoolKind) -> &Pool {
        let config = &self.config.helpers;
        let limit = match crew {
            PoolKind::Blocking => config.blocking,
            PoolKind::Lookup => config.lookup,
            PoolKind::File => config.file,
        };
        self.helpers.pools[crew as usize].get_or_init(|| Pool::new(crew.thread_name(), limit))
    }
}
