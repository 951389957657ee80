//! A thread that reports a poll while it is still stuck.
//!
//! The loop publishes when each stretch of a poll began. The watchdog sleeps until that stretch
//! would be too long, and for good once the loop has been idle for as long.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use arrayvec::ArrayString;

use super::{LongPoll, TaskInfo};
use crate::sched::{SpawnError, Task, Time};
use crate::sys;
use crate::util::sync::{Mutex, MutexGuard};
use crate::util::unwind;

pub(super) type Callback = Box<dyn FnMut(&LongPoll) + Send>;

/// Any shorter, and the watchdog would do little but wake.
const SHORTEST_LIMIT: Duration = Duration::from_micros(100);
const NAME_BYTES: usize = 256;

/// In [`Shared::stretch`]: no poll is under way.
const IDLE: u64 = 1;
/// As the whole of it: the watchdog sleeps until it is unparked.
const PARKED: u64 = IDLE;

pub(super) struct Watchdog {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    /// The times that it is told are virtual, so it must read the real clock itself.
    reads_clock: bool,
}

#[derive(Default)]
struct Shared {
    /// When the last stretch began, in real nanoseconds times two.
    stretch: AtomicU64,
    /// The task of the last poll. The watchdog locks it only when that is stuck, so the loop never
    /// waits for it otherwise.
    task: Mutex<Option<(TaskInfo, Option<ArrayString<NAME_BYTES>>)>>,
    is_stopped: AtomicBool,
}

impl Watchdog {
    pub(super) fn start(
        limit: Duration,
        callback: Callback,
        reads_clock: bool,
    ) -> io::Result<Self> {
        if limit < SHORTEST_LIMIT {
            let message =
                format!("a watchdog's limit is at least {SHORTEST_LIMIT:?}, not {limit:?}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let shared = Arc::new(Shared { stretch: PARKED.into(), ..Shared::default() });
        let (builder, watched) =
            (thread::Builder::new().name("onbeat-watchdog".into()), Arc::clone(&shared));
        let thread = sys::spawn_helper(builder, move || watched.watch(limit, callback));
        Ok(Self { shared, thread: Some(thread.map_err(SpawnError::Thread)?), reads_clock })
    }

    pub(super) fn poll_begins(&self, task: Task<'_>, now: Time) {
        let name = task.with_name(|name| {
            name.and_then(|name| {
                ArrayString::from(&name[..name.floor_char_boundary(NAME_BYTES)]).ok()
            })
        });
        *self.shared.task() = Some((TaskInfo::nameless(task), name));
        self.stretch_begins(now);
    }

    /// A destructor of the root's can make one after the last poll, where nothing would end it.
    pub(super) fn checkpoint(&self, now: Time) {
        if self.shared.stretch.load(Relaxed) & IDLE == 0 {
            self.stretch_begins(now);
        }
    }

    fn stretch_begins(&self, now: Time) {
        let now = if self.reads_clock { Time::real_now() } else { now };
        if self.shared.stretch.swap(now.as_nanos() << 1, AcqRel) == PARKED {
            self.unpark();
        }
    }

    pub(super) fn poll_ends(&self) {
        // The watchdog writes it only while it is idle.
        self.shared.stretch.store(self.shared.stretch.load(Relaxed) | IDLE, Release);
    }

    fn unpark(&self) {
        if let Some(thread) = &self.thread {
            thread.thread().unpark();
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Release);
        self.unpark();
        let _cannot_panic = self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn task(&self) -> MutexGuard<'_, Option<(TaskInfo, Option<ArrayString<NAME_BYTES>>)>> {
        self.task.lock()
    }

    fn watch(&self, limit: Duration, mut callback: Callback) {
        let mut reported = None;
        while !self.is_stopped.load(Acquire) {
            let now = Time::real_now().as_nanos();
            let stretch = self.stretch.load(Acquire);
            let duration = Duration::from_nanos(now.saturating_sub(stretch >> 1));
            if stretch == PARKED {
                thread::park();
            } else if duration < limit {
                thread::park_timeout(limit - duration);
            } else if stretch & IDLE != 0 {
                let _is_busy_again =
                    self.stretch.compare_exchange(stretch, PARKED, AcqRel, Relaxed);
            } else if reported.replace(stretch) == Some(stretch) {
                thread::park_timeout(limit);
            } else if let Some(task) = self.task_of(stretch) {
                let report = LongPoll { task, duration, is_ongoing: true };
                unwind::contain(|| callback(&report));
            }
        }
    }

    /// `None` if the stretch is over.
    fn task_of(&self, stretch: u64) -> Option<TaskInfo> {
        let (task, name) = self.task().clone()?;
        let name = name.map(|name| name.to_string().into());
        (self.stretch.load(Acquire) == stretch).then_some(TaskInfo { name, ..task })
    }
}
