//! The settings for a real-time thread.

use std::io;
use std::ops::RangeInclusive;

use super::Builder;
use crate::sys::ShortSlice;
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
    /// It needs `CAP_SYS_NICE`, or an `RLIMIT_RTPRIO` of `priority`. Linux stops such a thread for
    /// 50 ms in each second if it never sleeps. So a loop that stays busy rests for 10 % of the
    /// time, 150 µs at once, at the cost of its least urgent work. That is all that ordinary
    /// threads get of its CPU.
    pub fn sched_fifo(mut self, priority: u8) -> Self {
        self.realtime.fifo_priority = Some(priority);
        self
    }

    /// Whether the thread asks the system for a short time slice, until the runtime is dropped. By
    /// default it does, which needs no privilege and never fails.
    ///
    /// From Linux 6.12 its wake-ups then preempt computing threads on its CPU, rather than wait for
    /// milliseconds. Its share of that CPU stays the same, and nothing that it starts inherits the
    /// slice. Turn it off under a system call filter that kills for `sched_setattr`.
    pub fn short_os_slice(mut self, asks: bool) -> Self {
        self.realtime.keeps_os_slice = !asks;
        self
    }

    /// Brings in and locks all the memory that the process has and will have, as `mlockall` does.
    /// This outlasts the runtime: unlocking would also undo the locks that other code has made.
    ///
    /// It needs `CAP_IPC_LOCK`, or an `RLIMIT_MEMLOCK` above the process's address space; beyond
    /// that limit, later allocations fail. Every stack then takes its whole size, so this suits a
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
    keeps_os_slice: bool,
}

/// What a runtime has changed about its thread. Dropping it undoes that.
#[derive(Default)]
pub(super) struct Changes {
    _fifo: Option<Fifo>,
    _pinned: Option<Pinned>,
    _short_slice: Option<ShortSlice>,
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
        let _fifo = self.fifo()?;
        let _short_slice = if self.keeps_os_slice { None } else { ShortSlice::request() };
        Ok((built, Changes { _fifo, _pinned, _short_slice }))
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
