//! Model checks of the cross-thread protocols. The library's own source files are compiled here
//! against loom's primitives, so that every interleaving and weak-memory outcome is explored.
#![allow(dead_code, reason = "each model uses only part of the files that it includes")]

mod pool;
mod sched;

mod sys {
    pub mod sync {
        pub use loom::cell::UnsafeCell;
        pub use loom::hint::spin_loop;
        pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, fence};
        pub use loom::sync::{Mutex, MutexGuard};
        pub use loom::thread::yield_now as let_others_run;
    }
}

/// Explores every execution with at most `preemptions` forced switches. A lost wake-up shows as a
/// deadlock.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

/// Stands in for an eventfd: a ring is kept until somebody waits.
#[derive(Default)]
struct Bell {
    is_rung: loom::sync::Mutex<bool>,
    changed: loom::sync::Condvar,
}

impl Bell {
    fn ring(&self) {
        *self.is_rung.lock().unwrap() = true;
        self.changed.notify_one();
    }

    fn wait(&self) {
        let mut is_rung = self.is_rung.lock().unwrap();
        while !std::mem::take(&mut *is_rung) {
            is_rung = self.changed.wait(is_rung).unwrap();
        }
    }
}

impl std::task::Wake for Bell {
    fn wake(self: std::sync::Arc<Self>) {
        self.ring();
    }
}
