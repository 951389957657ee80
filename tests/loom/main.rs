//! Model checks of the cross-thread protocols. The library's own source files are compiled here
//! against loom's primitives, so that every interleaving and weak-memory outcome is explored.
#![allow(dead_code, reason = "each model uses only part of the files that it includes")]

mod pool;
mod sched;

mod util;

/// Explores every execution with at most `preemptions` forced switches. A lost wake-up shows as a
/// deadlock.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

/// Stands in for an eventfd: an unpark is kept until somebody parks.
#[derive(Default)]
struct Unparker {
    is_unparked: loom::sync::Mutex<bool>,
    changed: loom::sync::Condvar,
}

impl Unparker {
    fn unpark(&self) {
        *self.is_unparked.lock().unwrap() = true;
        self.changed.notify_one();
    }

    fn park(&self) {
        let mut is_unparked = self.is_unparked.lock().unwrap();
        while !std::mem::take(&mut *is_unparked) {
            is_unparked = self.changed.wait(is_unparked).unwrap();
        }
    }
}

impl std::task::Wake for Unparker {
    fn wake(self: std::sync::Arc<Self>) {
        self.unpark();
    }
}
