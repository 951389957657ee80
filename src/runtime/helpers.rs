//! The settings for helper threads and files.

use std::io;

use super::{Builder, Runtime};
use crate::fs::Engine;
use crate::offload::JobLimit;

/// The most entries that Linux gives a ring.
const MAX_RING_ENTRIES: u32 = 32_768;

fn in_all(limit: usize) -> JobLimit {
    JobLimit { per_priority: limit, is_total: true }
}

impl Builder {
    /// The most threads that run [blocking jobs](crate::blocking) at once.
    ///
    /// By default a job waits only while 16 run that have its priority or a greater one, so lazy
    /// jobs cannot hold up an urgent one. A limit that is set here counts jobs of every priority.
    #[doc(alias = "max_blocking_threads")]
    pub fn blocking_threads(mut self, limit: usize) -> Self {
        self.config.offload.threads.blocking = in_all(limit);
        self
    }

    /// The most threads that look up host names at once. By default it is 4 for each priority, as
    /// for [`blocking_threads`](Self::blocking_threads).
    pub fn lookup_threads(mut self, limit: usize) -> Self {
        self.config.offload.threads.lookup = in_all(limit);
        self
    }

    /// The most threads that work on files at once. By default it is 16 for each priority, as for
    /// [`blocking_threads`](Self::blocking_threads).
    pub fn file_threads(mut self, limit: usize) -> Self {
        self.config.offload.threads.file = in_all(limit);
        self
    }

    /// Forces the engine for file operations that have to wait. Forcing io_uring makes the ring at
    /// once, and building fails if the system refuses it. By default it is tried at the first such
    /// operation, and threads take its place if it is refused.
    pub fn file_engine(mut self, engine: Engine) -> Self {
        self.config.offload.files.engine = Some(engine);
        self
    }

    /// How many file operations io_uring holds at once: from 1 to 32,768, rounded up to a power of
    /// two. The default is 128. Any more go to the file threads, so none is ever refused.
    pub fn ring_entries(mut self, entries: u32) -> Self {
        self.config.offload.files.ring_entries = entries;
        self
    }

    /// Whether a read first tries the page cache from the loop, as it does by default on Linux.
    /// Without that, every read goes to the [engine](Self::file_engine).
    pub fn inline_cached_reads(mut self, inline: bool) -> Self {
        self.config.offload.files.reads_cache_inline = inline;
        self
    }

    /// Starts every helper thread, and the ring, when the runtime is built. By default each starts
    /// when it is first needed, which allocates, holds the loop for a moment, and can fail.
    ///
    /// One more can still start later, for an urgent job that finds them all busy with less urgent
    /// ones. A limit on the pool's threads prevents that.
    pub fn start_helpers_up_front(mut self) -> Self {
        self.config.offload.start_up_front = true;
        self
    }
}

impl Runtime {
    /// What does the file operations that have to wait. If io_uring has not been tried yet, it is
    /// now.
    pub fn file_engine(&self) -> Engine {
        self.driver.offload().files.engine()
    }

    /// Checks the settings above, and makes what they want made up front.
    pub(super) fn with_helpers(self) -> io::Result<Self> {
        let (config, offload) = (&self.driver.config().offload, self.driver.offload());
        let limits = [
            ("blocking_threads", config.threads.blocking.per_priority),
            ("lookup_threads", config.threads.lookup.per_priority),
            ("file_threads", config.threads.file.per_priority),
        ];
        if let Some((name, _)) = limits.iter().find(|(_, limit)| *limit == 0) {
            let message = format!("`{name}` must be at least 1, or its jobs would never run");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let files = &config.files;
        if !(1..=MAX_RING_ENTRIES).contains(&files.ring_entries) {
            let entries = files.ring_entries;
            let message = format!("`ring_entries` is from 1 to {MAX_RING_ENTRIES}, not {entries}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        if files.engine == Some(Engine::IoUring)
            && let Err(error) = offload.files.probe_ring()
        {
            let message = format!("io_uring was asked for, and is not available: {error}");
            return Err(io::Error::new(error.kind(), message));
        }
        if config.start_up_front {
            self.file_engine();
            offload.pools.start_all()?;
        }
        Ok(self)
    }
}
