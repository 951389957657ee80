//! File operations that have to wait: in the ring if there is one and it has room, and otherwise on
//! the file crew's threads, which take them by urgency.
//!
//! The ring's descriptor is in the poller, so its completions are looked for like any other I/O.

#[path = "detached_ops.rs"]
mod detached_ops;
#[path = "open_file.rs"]
mod open_file;
#[path = "op_cache.rs"]
mod spares;
#[path = "op.rs"]
mod transfer;

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use open_file::{OpenFile, off_the_loop};
use spares::OpCache;
pub(crate) use transfer::FileOp;
use transfer::InFlightOp;

use super::Driver;
use crate::sys;
use crate::sys::file::{Action, Ring};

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
#[derive(Clone)]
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

/// Nothing here is made until a file operation has to wait.
#[derive(Default)]
pub(super) struct Files {
    ring: OnceCell<io::Result<RefCell<Ring<InFlightOp>>>>,
    /// The ring has requests. This is all that the loop reads otherwise.
    is_busy: Cell<bool>,
    spares: OnceCell<Arc<OpCache>>,
}

impl Driver {
    /// Makes the ring if that has not been tried, and says why there is none.
    pub(crate) fn probe_ring(&self) -> Result<(), &io::Error> {
        self.ring().map(drop)
    }

    pub(crate) fn file_engine(&self) -> Engine {
        match self.ring() {
            Ok(ring) if !ring.borrow().is_retired() => Engine::IoUring,
            _ => Engine::Threads,
        }
    }

    /// Charges the running task for a copy of so many `pieces`, and says whether a more urgent task
    /// could turn up meanwhile.
    pub(crate) fn begin_long_copy(&self, pieces: usize) -> bool {
        (0..pieces).for_each(|_| self.spend());
        self.sched.current_class().is_some_and(|lane| self.sched.may_be_outranked(lane))
    }

    /// Between two pieces of a long copy: whether a more urgent task wants the thread.
    pub(crate) fn should_stop_copying(&self) -> bool {
        self.poll_events_above_current();
        self.pass_checkpoint();
        self.sched.is_outranked()
    }

    fn ring(&self) -> Result<&RefCell<Ring<InFlightOp>>, &io::Error> {
        let make = || {
            if self.config.files.engine == Some(Engine::Threads) {
                return Err(io::ErrorKind::Unsupported.into());
            }
            let ring = Ring::new(self.config.files.ring_entries)?;
            self.reactor.add_wake_source(ring.descriptor())?;
            Ok(RefCell::new(ring))
        };
        self.files.ring.get_or_init(make).as_ref()
    }

    fn ring_for(&self, action: Action) -> Option<&RefCell<Ring<InFlightOp>>> {
        self.ring().ok().filter(|ring| ring.borrow().accepts(action))
    }

    /// Follows a push. Tasks that are about to run anyway can share the system call.
    fn submit_soon(&self) {
        self.files.is_busy.set(true);
        if self.sched.current().is_none() || self.sched.top() < self.sched.current_class() {
            self.serve_ring();
        }
    }

    pub(super) fn has_ring_requests(&self) -> bool {
        self.files.is_busy.get()
    }

    /// Submits what is queued and finishes what has completed. True if anything has.
    #[inline]
    pub(super) fn serve_ring(&self) -> bool {
        self.files.is_busy.get() && self.serve_busy_ring()
    }

    #[inline(never)]
    fn serve_busy_ring(&self) -> bool {
        let Some(Ok(ring)) = self.files.ring.get() else { return false };
        ring.borrow_mut().submit();
        let mut has_finished_any = false;
        while let Some((errand, request, result)) = { ring.borrow_mut().next_finished() } {
            has_finished_any = true;
            match result {
                Some(result) => errand.finish(request, result),
                None => drop(errand.pass_to_threads(self, request)),
            }
        }
        self.files.is_busy.set(!ring.borrow().is_idle());
        has_finished_any
    }

    /// Waits for the ring's requests until `limit`, and gives up on the rest.
    pub(super) fn stop_ring(&self, limit: Instant) {
        let Some(Ok(ring)) = self.files.ring.get() else { return };
        self.serve_ring();
        while self.files.is_busy.get() && ring.borrow().wait(limit) {
            self.serve_ring();
        }
        self.files.is_busy.set(false);
        while let Some(errand) = { ring.borrow_mut().abandon_one() } {
            errand.finish(Default::default(), Err(sys::cancelled()));
        }
    }
}
