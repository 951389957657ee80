//! The settings for a real-time thread.

use std::io;
use std::ops::RangeInclusive;

use super::Builder;
use crate::sys::realtime::{self, Fifo, Pinned};

const FIFO_PRIORITIES: RangeInclusive<u8> = 1..=99;

/// These apply to the thread that calls [`build`](Self::build), which is the one that drives the
/// runtime. If any is refused, none stays, and the error names what is missing. Systems other than
/// Linux answer `Unsupported`.
impl Builder {
    /// Keeps the thread on one CPU until the runtime is dropped.
    ///
    /// Helper threads, a pool's workers and [child processes](crate::process) get the CPUs that the
    /// thread had before. It has those itself while it starts one, and so may move for a moment:
    /// [start the helpers up front](Self::start_helpers_up_front). Threads and processes that other
    /// code starts from this thread do inherit the pin.
    pub fn pin_to_cpu(mut self, cpu: usize) -> Self {
        self.realtime.cpu = Some(cpu);
        self
    }

    /// Runs the thread under `SCHED_FIFO` with this priority, from 1 to 99, until the runtime is
    /// dropped. No thread or process that it starts inherits that.
    ///
    /// It needs `CAP_SYS_NICE`, or an `RLIMIT_RTPRIO` of `priority`. While a task is ready, or the
    /// loop spins, ordinary threads get next to nothing of its CPU.
    pub fn sched_fifo(mut self, priority: u8) -> Self {
        self.realtime.fifo_priority = Some(priority);
        self
    }

    /// Brings in and locks all the memory that the process has and will have, as `mlockall` does.
    /// This outlasts the runtime: unlocking would also undo the locks that other code has made.
    ///
    /// It needs `CAP_IPC_LOCK`, or an `RLIMIT_MEMLOCK` above the process's address space; beyond that
    /// limit, later allocations fail. Every stack then takes its whole size, so this suits a
    /// [fixed capacity](Self::capacity).
    pub fn lock_memory(mut self) -> Self {
        self.realtime.locks_memory = true;
        self
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Settings {
    cpu: Option<usize>,
    fifo_priority: Option<u8>,
    locks_memory: bool,
}

/// What a runtime has changed about its thread. Dropping it undoes that.
#[derive(Default)]
pub(super) struct Changes {
    _fifo: Option<Fifo>,
    _pinned: Option<Pinned>,
}

impl Settings {
    /// Applies the settings around `build`, which touches its memory from the CPU that will use it,
    /// and under the ordinary policy, as that can take long.
    pub(super) fn around<T>(
        self,
        build: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<(T, Changes)> {
        let pin = |cpu| realtime::pin(cpu).map_err(cannot(format!("pin the thread to CPU {cpu}")));
        let _pinned = self.cpu.map(pin).transpose()?;
        // A trial, as the lock below cannot be undone.
        self.fifo()?;
        let built = build()?;
        if self.locks_memory {
            realtime::lock_memory().map_err(cannot("lock the process's memory".to_owned()))?;
        }
        Ok((built, Changes { _fifo: self.fifo()?, _pinned }))
    }

    fn fifo(self) -> io::Result<Option<Fifo>> {
        let Some(priority) = self.fifo_priority else { return Ok(None) };
        let fifo = if FIFO_PRIORITIES.contains(&priority) {
            realtime::fifo(priority)
        } else {
            Err(io::Error::new(io::ErrorKind::InvalidInput, "its priorities are from 1 to 99"))
        };
        fifo.map(Some).map_err(cannot(format!("use SCHED_FIFO with priority {priority}")))
    }
}

fn cannot(what: String) -> impl FnOnce(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("cannot {what}: {cause}"))
}
