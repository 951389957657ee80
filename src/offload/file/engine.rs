//! Chooses between io_uring and threads, and drives the ring.
//!
//! The ring's descriptor is in the poller, so its completions end a sleep like any other I/O.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::op_state::{InFlightOp, OpCache};
use crate::offload::pools::ThreadPools;
use crate::offload::thread_pool::JobHandle;
use crate::reactor::WakeSources;
use crate::sched::OwnedScheduler;
use crate::sys;
use crate::sys::file::{Request, Ring};

/// What does the file operations that have to wait for the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Engine {
    /// Linux's io_uring does reads, writes and syncs. Threads do the rest, and what overflows it.
    IoUring,
    /// A bounded pool of threads does everything.
    Threads,
}

/// `runtime::Builder` documents each setting.
#[derive(Clone, Copy)]
pub(crate) struct FileConfig {
    pub(crate) engine: Option<Engine>,
    pub(crate) ring_entries: u32,
    pub(crate) reads_cache_inline: bool,
}

impl Default for FileConfig {
    fn default() -> Self {
        Self { engine: None, ring_entries: 128, reads_cache_inline: true }
    }
}

pub(crate) struct FileEngine {
    config: FileConfig,
    sched: OwnedScheduler,
    wakes: WakeSources,
    ring: OnceCell<io::Result<RefCell<Ring<InFlightOp>>>>,
    /// The ring has requests. While this is false, the loop does not touch the ring.
    is_busy: Cell<bool>,
    cache: OnceCell<Arc<OpCache>>,
}

impl FileEngine {
    pub(in crate::offload) fn new(
        config: FileConfig,
        sched: OwnedScheduler,
        wakes: WakeSources,
    ) -> Self {
        let (ring, is_busy, cache) = Default::default();
        Self { config, sched, wakes, ring, is_busy, cache }
    }

    #[inline]
    pub(crate) fn reads_cache_inline(&self) -> bool {
        self.config.reads_cache_inline
    }

    /// Makes the ring if that has not been tried, and says why there is none.
    pub(crate) fn probe_ring(&self) -> Result<(), &io::Error> {
        self.ring().map(drop)
    }

    pub(crate) fn engine(&self) -> Engine {
        match self.ring() {
            Ok(ring) if !ring.borrow().is_retired() => Engine::IoUring,
            _ => Engine::Threads,
        }
    }

    pub(super) fn cache(&self) -> &Arc<OpCache> {
        self.cache.get_or_init(Arc::default)
    }

    fn ring(&self) -> Result<&RefCell<Ring<InFlightOp>>, &io::Error> {
        let make = || {
            if self.config.engine == Some(Engine::Threads) {
                return Err(io::ErrorKind::Unsupported.into());
            }
            let ring = Ring::new(self.config.ring_entries)?;
            self.wakes.add(ring.descriptor())?;
            Ok(RefCell::new(ring))
        };
        self.ring.get_or_init(make).as_ref()
    }

    /// Starts an operation. Returns its job, if it went to a thread.
    pub(super) fn start(
        &self,
        pools: &ThreadPools,
        op: InFlightOp,
        request: Request,
    ) -> Option<JobHandle> {
        let Some(ring) = self.ring().ok().filter(|ring| ring.borrow().accepts(request.action))
        else {
            return op.pass_to_threads(pools, request);
        };
        ring.borrow_mut().push(op, request);
        self.is_busy.set(true);
        // If a task that is as urgent is about to run, its requests can share the system call.
        if self.sched.current().is_none() || self.sched.top() < self.sched.current_class() {
            self.poll_ring(pools);
        }
        None
    }

    pub(in crate::offload) fn has_ring_requests(&self) -> bool {
        self.is_busy.get()
    }

    #[inline]
    pub(in crate::offload) fn poll_ring(&self, pools: &ThreadPools) -> bool {
        self.is_busy.get() && self.poll_busy_ring(pools)
    }

    #[inline(never)]
    fn poll_busy_ring(&self, pools: &ThreadPools) -> bool {
        let Some(Ok(ring)) = self.ring.get() else { return false };
        ring.borrow_mut().submit();
        let mut has_finished_any = false;
        while let Some((op, request, result)) = { ring.borrow_mut().next_finished() } {
            has_finished_any = true;
            match result {
                Some(result) => op.finish(request, result),
                None => drop(op.pass_to_threads(pools, request)),
            }
        }
        self.is_busy.set(!ring.borrow().is_idle());
        has_finished_any
    }

    /// Waits for the ring's requests until `limit`, and abandons the rest.
    pub(in crate::offload) fn shut_down(&self, pools: &ThreadPools, limit: Instant) {
        let Some(Ok(ring)) = self.ring.get() else { return };
        self.poll_ring(pools);
        while self.is_busy.get() && ring.borrow().wait(limit) {
            self.poll_ring(pools);
        }
        self.is_busy.set(false);
        while let Some(op) = { ring.borrow_mut().abandon_one() } {
            op.finish(Request::default(), Err(sys::cancelled()));
        }
    }
}
