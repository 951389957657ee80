//! Failing: any panic that was not planned ends the process, and so does a hang.

use std::backtrace::Backtrace;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{panic, process, thread};

use onbeat::{Priority, diagnostics, pool};

use crate::faults;

/// The payload of a panic that the run asked for.
pub struct Planned;

/// What a failure prints.
struct Whereabouts {
    round: String,
    lanes: BTreeMap<usize, &'static str>,
    pool: Option<pool::Handle>,
}

fn whereabouts() -> MutexGuard<'static, Whereabouts> {
    static NOW: Mutex<Whereabouts> =
        Mutex::new(Whereabouts { round: String::new(), lanes: BTreeMap::new(), pool: None });
    NOW.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Notes that a lane is in a scenario, until the result is dropped.
pub fn enter(lane: usize, scenario: &'static str) -> impl Sized {
    whereabouts().lanes.insert(lane, scenario);
    scopeguard::guard(lane, |lane| _ = whereabouts().lanes.remove(&lane))
}

/// Has a hang list the pool's tasks, until the result is dropped.
pub fn dump_on_hang(pool: &pool::Handle) -> impl Sized + use<> {
    whereabouts().pool = Some(pool.clone());
    scopeguard::guard((), |()| whereabouts().pool = None)
}

fn fail_for_hang(patience: Duration) -> ! {
    faults::stop();
    // Asking wakes the workers, which may end the hang. The lock keeps the lanes as they were.
    let now = whereabouts();
    for (index, worker) in now.pool.iter().flat_map(pool::Handle::workers).enumerate() {
        let (tell, told) = mpsc::channel();
        let dump = move || _ = tell.send(diagnostics::dump().to_string());
        let asked = worker.with_priority(Priority::HIGH).post(dump).map_err(|_| "it takes no work");
        let dump = asked.and_then(|()| told.recv_timeout(patience / 10).or(Err("it is stuck")));
        eprintln!("worker {index}: {}", dump.unwrap_or_else(String::from));
    }
    now.fail(format_args!("a hang of {patience:?}"))
}

pub fn fail(reason: impl Display) -> ! {
    faults::stop();
    whereabouts().fail(reason)
}

impl Whereabouts {
    fn fail(&self, reason: impl Display) -> ! {
        eprintln!("FAILED: {reason}\nscenarios under way: {:?}\n{}", self.lanes, self.round);
        // Exit handlers, such as a sanitizer's, could wait for a thread that hangs.
        process::abort()
    }
}

/// The runtime would contain a failed assertion, like any other panic.
pub fn fail_on_panics() {
    panic::set_hook(Box::new(|panic| {
        if !panic.payload().is::<Planned>() {
            faults::stop();
            // A fiber's stack may be too small to print from.
            let report = (panic.to_string(), Backtrace::force_capture());
            let _ = thread::spawn(move || fail(format_args!("{}\n{}", report.0, report.1))).join();
        }
    }));
}

pub struct Watchdog(Sender<()>);

impl Watchdog {
    pub fn start(patience: Duration) -> Self {
        let (progress, progressed) = mpsc::channel();
        thread::spawn(move || {
            loop {
                match progressed.recv_timeout(patience) {
                    Ok(()) => {}
                    Err(RecvTimeoutError::Timeout) => fail_for_hang(patience),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Self(progress)
    }

    /// Begins something that must be over within the patience.
    pub fn begin(&self, description: String) {
        whereabouts().round = description;
        self.0.send(()).expect("the watchdog lives as long as this");
    }
}
