//! The cost of passing a message, a lock or a permit to a task that waits for it.
//!
//! The partner task never ends, so whatever it waits on is leaked.

use std::mem::forget;
use std::time::Duration;

use anyhow::Result;
use send_wrapper::SendWrapper;

use super::nanos_each;
use crate::subject::{Primitives, TaskClass, Tuning};

const BATCH: u32 = 1000;

pub fn leak<T>(value: T) -> &'static mut T {
    Box::leak(Box::new(value))
}

/// Starts a task that is never joined. It may own values that are not `Send`, because every subject
/// has one thread.
pub fn detach<S: Primitives>(work: impl AsyncFnOnce() + 'static) {
    let work = SendWrapper::new(work);
    forget(S::spawn(TaskClass::Normal, async move || work.take()().await));
}

/// Nanoseconds for a message to go to another task and come back.
pub fn channel<S: Primitives>(window: Duration) -> Result<f64> {
    S::run(Tuning::Throughput, async move || {
        let [(request_tx, request_rx), (reply_tx, reply_rx)] = [(); 2].map(|()| leak(S::channel()));
        detach::<S>(async move || {
            loop {
                let number = S::recv(request_rx).await;
                S::send(reply_tx, number).await;
            }
        });
        nanos_each(window, BATCH, async || {
            for number in 0..BATCH {
                S::send(request_tx, number).await;
                assert_eq!(S::recv(reply_rx).await, number);
            }
        })
        .await
    })
}

/// Nanoseconds to signal a task that waits on a semaphore, and switch to it.
pub fn semaphore<S: Primitives>(window: Duration) -> Result<f64> {
    S::run(Tuning::Throughput, async move || {
        let [ping, pong] = [(); 2].map(|()| &*leak(S::semaphore()));
        detach::<S>(async move || {
            loop {
                S::consume(ping).await;
                S::signal(pong);
            }
        });
        nanos_each(window, 2 * BATCH, async || {
            for _ in 0..BATCH {
                S::signal(ping);
                S::consume(pong).await;
            }
        })
        .await
    })
}

/// Nanoseconds to unlock a mutex that a task waits for, and switch to it.
///
/// Two tasks do hand-over-hand locking round a cycle of three mutexes: each takes the next before
/// it releases the last. So every lock is contended, with no yield in the measurement.
pub fn mutex<S: Primitives>(window: Duration) -> Result<f64> {
    S::run(Tuning::Throughput, async move || {
        let (locks, ahead) = (&*leak([(); 3].map(|()| S::mutex())), &*leak(S::semaphore()));
        let mut guard = S::lock(&locks[0]).await;
        detach::<S>(async move || {
            let mut _guard = S::lock(&locks[1]).await;
            S::signal(ahead);
            for lock in locks.iter().cycle().skip(2) {
                _guard = S::lock(lock).await;
            }
        });
        S::consume(ahead).await;
        let mut next = locks.iter().cycle().skip(1);
        let nanos = nanos_each(window, 2 * BATCH, async || {
            for lock in next.by_ref().take(BATCH as usize) {
                guard = S::lock(lock).await;
            }
        })
        .await;
        // With every lock free, the partner would never wait again.
        forget(guard);
        nanos
    })
}
