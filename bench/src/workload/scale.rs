//! The cost of one operation while very many tasks do the same.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;

use super::hand_off::{detach, leak};
use crate::clock::thread_cpu_time;
use crate::subject::{Primitives, Runtime, Tuning};

static COUNT: AtomicU64 = AtomicU64::new(0);

/// Counts one operation. All tasks share a thread, so this needs no read-modify-write.
pub fn count() {
    COUNT.store(counted() + 1, Relaxed);
}

pub fn counted() -> u64 {
    COUNT.load(Relaxed)
}

pub async fn until_counted<R: Runtime>(goal: u64) {
    while counted() < goal {
        R::sleep(Duration::from_millis(1)).await;
    }
}

/// The operation that each task repeats.
#[derive(Clone, Copy)]
pub enum Activity {
    Yield,
    /// Sleeps for a random time, short enough that some timer is always due.
    Sleep,
    /// Waits for a semaphore's only permit, and releases it to the next waiter.
    Queue,
}

/// Nanoseconds of CPU for one of `tasks` to do `activity` once.
pub fn nanos_each<S: Primitives>(activity: Activity, tasks: u32, window: Duration) -> Result<f64> {
    let tasks = u64::from(tasks);
    S::run(Tuning::Timers, async move || {
        let semaphore = &*leak(S::semaphore());
        for _ in 0..tasks {
            match activity {
                Activity::Yield => repeat::<S>(async || drop(S::yield_now().await)),
                Activity::Sleep => repeat::<S>(async move || {
                    S::sleep(Duration::from_nanos(fastrand::u64(10 * tasks..20 * tasks))).await;
                }),
                Activity::Queue => repeat::<S>(async move || {
                    S::consume(semaphore).await;
                    S::signal(semaphore);
                }),
            }
        }
        until_counted::<S>(tasks).await;
        S::signal(semaphore);
        until_counted::<S>(2 * tasks).await;

        let (start, before) = (thread_cpu_time(), counted());
        S::sleep(window).await;
        until_counted::<S>(before + tasks).await;
        (thread_cpu_time() - start).as_secs_f64() * 1e9 / (counted() - before) as f64
    })
}

fn repeat<S: Primitives>(operation: impl AsyncFn() + 'static) {
    detach::<S>(async move || {
        loop {
            count();
            operation().await;
        }
    });
}
