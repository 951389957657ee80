//! Reports failures. Any panic that was not injected aborts the process, and so does a hang.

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
pub struct InjectedPanic;

/// What a failure prints.
struct FailureContext {
    round: String,
    runners: BTreeMap<usize, &'static str>,
    pool: Option<pool::Handle>,
}

fn context() -> MutexGuard<'static, FailureContext> {
    static NOW: Mutex<FailureContext> =
        Mutex::new(FailureContext { round: String::new(), runners: BTreeMap::new(), pool: None });
    NOW.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records which scenario a runner is in, until the returned guard is dropped.
pub fn enter(runner: usize, scenario: &'static str) -> impl Sized {
    context().runners.insert(runner, scenario);
    scopeguard::guard(runner, |runner| _ = context().runners.remove(&runner))
}

/// Makes the report of a hang list this pool's tasks, until the returned guard is dropped.
pub fn dump_on_hang(pool: &pool::Handle) -> impl Sized + use<> {
    context().pool = Some(pool.clone());
    scopeguard::guard((), |()| context().pool = None)
}

fn fail_for_hang(timeout: Duration) -> ! {
    faults::stop();
    // Requesting a dump wakes the workers, which may end the hang. Holding the lock preserves the
    // list of running scenarios.
    let now = context();
    for (index, worker) in now.pool.iter().flat_map(pool::Handle::workers).enumerate() {
        let (tx, rx) = mpsc::channel();
        let dump = move || _ = tx.send(diagnostics::dump().to_string());
        let asked = worker.with_priority(Priority::HIGH).post(dump).map_err(|_| "it takes no work");
        let dump = asked.and_then(|()| rx.recv_timeout(timeout / 10).or(Err("it is stuck")));
        eprintln!("worker {index}: {}", dump.unwrap_or_else(String::from));
    }
    now.fail(format_args!("a hang of {timeout:?}"))
}

pub fn fail(reason: impl Display) -> ! {
    faults::stop();
    context().fail(reason)
}

impl FailureContext {
    fn fail(&self, reason: impl Display) -> ! {
        eprintln!("FAILED: {reason}\nscenarios under way: {:?}\n{}", self.runners, self.round);
        // Exit handlers, such as a sanitizer's, could wait for a thread that hangs.
        process::abort()
    }
}

/// Installs a panic hook that fails the run. Without it the runtime would catch a failed assertion,
/// as it does any panic in a task.
pub fn fail_on_panics() {
    panic::set_hook(Box::new(|panic| {
        if !panic.payload().is::<InjectedPanic>() {
            faults::stop();
            // A fiber's stack may be too small to print from.
            let report = (panic.to_string(), Backtrace::force_capture());
            let _ = thread::spawn(move || fail(format_args!("{}\n{}", report.0, report.1))).join();
        }
    }));
}

pub struct Watchdog(Sender<()>);

impl Watchdog {
    pub fn start(timeout: Duration) -> Self {
        let (progress, progressed) = mpsc::channel();
        thread::spawn(move || {
            loop {
                match progressed.recv_timeout(timeout) {
                    Ok(()) => {}
                    Err(RecvTimeoutError::Timeout) => fail_for_hang(timeout),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Self(progress)
    }

    /// Restarts the timeout, and sets the description that a failure prints.
    pub fn begin(&self, description: String) {
        context().round = description;
        self.0.send(()).expect("the watchdog lives as long as this");
    }
}
