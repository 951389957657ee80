//! The library's `util`, on loom's primitives.

#[path = "../../src/util/bounded_queue.rs"]
mod bounded_queue;
#[path = "../../src/util/linked_list.rs"]
mod linked_list;
#[path = "../../src/util/mpmc.rs"]
mod mpmc;
#[path = "../../src/util/notify.rs"]
mod notify;
#[path = "../../src/util/pinned_list.rs"]
mod pinned_list;
#[path = "../../src/util/shared_wait_list.rs"]
mod shared_wait_list;
#[path = "../../src/util/unwind.rs"]
mod unwind;

pub(crate) use bounded_queue::QueueError;
pub(crate) use mpmc::MpmcChannel;
pub(crate) use notify::Notify;

pub(crate) mod sync {
    pub use loom::cell::UnsafeCell;
    pub use loom::hint::spin_loop;
    pub use loom::sync::MutexGuard;
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, fence};
    pub use loom::thread::yield_now as let_others_run;

    #[derive(Default)]
    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}
