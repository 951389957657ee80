//! What the tests share.

mod child;
mod emulation;
mod files;
mod form;
mod net;
mod remote;
#[cfg(target_os = "linux")]
pub mod sandbox;
#[cfg(unix)]
pub mod unix;

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{process, thread};

pub use child::*;
pub(crate) use emulation::*;
pub use files::*;
pub use form::*;
pub use net::*;
use onbeat::{Priority, Runtime, diagnostics, runtime, task, time};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};
pub use remote::*;

pub const NS: Duration = Duration::from_nanos(1);
pub const US: Duration = Duration::from_micros(1);
pub const MS: Duration = Duration::from_millis(1);
pub const HOUR: Duration = Duration::from_secs(3600);

/// How long a test may take: a minute, or five under an emulator or a sanitizer.
fn hang_limit() -> Duration {
    let is_slowed = [Tool::Qemu, Tool::Wine, Tool::Sanitizer].into_iter().any(Tool::is_in_use);
    Duration::from_secs(if is_slowed { 300 } else { 60 })
}

/// Aborts, naming the test, if the calling thread is still there after [`hang_limit`]. A thread
/// that is stuck cannot be made to fail in any other way.
pub fn guard_against_hang() {
    thread_local!(static ALIVE: Sender<()> = {
        let (alive, ended) = mpsc::channel();
        let test = thread::current();
        thread::spawn(move || {
            if ended.recv_timeout(hang_limit()) == Err(RecvTimeoutError::Timeout) {
                // Not `eprintln!`, whose output the harness would keep to itself.
                let _ = writeln!(io::stderr(), "{} hangs", test.name().unwrap_or("a test"));
                process::abort();
            }
        });
        alive
    });
    ALIVE.with(|_| ());
}

/// The default settings, under the hang guard.
pub fn settings() -> runtime::Builder {
    guard_against_hang();
    Runtime::builder()
}

pub fn real_runtime() -> Runtime {
    settings().build().unwrap()
}

/// A virtual clock and no starvation guard, so that the order is exact.
pub fn virtual_runtime() -> Runtime {
    settings().virtual_clock().starvation_share(0).build().unwrap()
}

/// A [`virtual_runtime`] of a fixed capacity.
pub fn fixed_runtime(capacity: runtime::Capacity) -> Runtime {
    settings().virtual_clock().starvation_share(0).capacity(capacity).build().unwrap()
}

/// A virtual runtime, and the panics that its hook has been given.
pub fn hooked_runtime() -> (Runtime, Log<String>) {
    let panics = Log::new();
    let hooked = settings().virtual_clock().on_panic(move |panic| panics.push(panic.to_string()));
    (hooked.build().unwrap(), panics)
}

pub fn at(priority: Priority) -> task::Builder {
    task::Builder::new().priority(priority)
}

pub fn level(level: u8) -> Priority {
    Priority::new(level).unwrap()
}

/// On a virtual clock, returns once every other task is blocked.
pub async fn settle() {
    time::sleep(NS).await;
}

/// How many tasks wait only for their turn.
pub fn ready_tasks() -> usize {
    let tasks = diagnostics::dump().tasks;
    tasks.iter().filter(|task| task.state == diagnostics::TaskState::Ready).count()
}

/// As [`settle`], on the real clock.
pub async fn settle_in_real_time() {
    while ready_tasks() > 0 {
        time::sleep(MS).await;
    }
}

/// A value that any number of `move` closures can share.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// A cell that any number of `move` closures can share.
pub fn shared<T>(value: T) -> &'static Cell<T> {
    leak(Cell::new(value))
}

/// What happened, in order. Copies share one list.
pub struct Log<T: 'static>(&'static RefCell<Vec<T>>);

impl<T> Log<T> {
    pub fn new() -> Self {
        Self(Box::leak(Box::default()))
    }

    pub fn push(self, event: T) {
        self.0.borrow_mut().push(event);
    }

    pub fn take(self) -> Vec<T> {
        self.0.take()
    }

    /// A value that logs `event` when it is dropped.
    pub fn on_drop(self, event: T) -> OnDrop<impl FnOnce()> {
        on_drop(move || self.push(event))
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Log<T> {}

pub struct OnDrop<F: FnOnce()>(Option<F>);

pub fn on_drop<F: FnOnce()>(action: F) -> OnDrop<F> {
    OnDrop(Some(action))
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// Waits for ever, and owns `value` even if it is never polled.
pub async fn hold<T>(_value: T) {
    std::future::pending().await
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{text:?} does not mention {words:?}");
}

/// The message that `work` panics with.
#[track_caller]
pub fn panic_message<T>(work: impl FnOnce() -> T) -> String {
    let payload = catch_unwind(AssertUnwindSafe(work)).err().expect("it did not panic");
    let literal = payload.downcast_ref::<&str>().map(|text| text.to_string());
    literal.unwrap_or_else(|| *payload.downcast().unwrap())
}

/// Checks `property` on the same cases in every run, and shrinks the one that panics.
#[track_caller]
pub fn for_all<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value)) {
    let rng_seed = RngSeed::Fixed(0x0b_ea7);
    let config = Config { cases, rng_seed, failure_persistence: None, ..Config::default() };
    let checked = TestRunner::new(config).run(&inputs, |input| {
        property(input);
        Ok(())
    });
    if let Err(failure) = checked {
        panic!("{failure}");
    }
}
