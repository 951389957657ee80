//! Messages and tasks that cross from a runtime on one core to a runtime on the other.

use std::cell::Cell;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;

use super::nanos_each;
use crate::subject::threads::{RemoteChannel, RemoteJoin, RemoteSpawn, start_second_runtime};
use crate::subject::{Runtime, Tuning};

const BATCH: u32 = 1000;

/// Nanoseconds to spawn a task that nobody joins, and run it.
pub fn spawn<R: RemoteSpawn>(tuning: Tuning, window: Duration) -> Result<f64> {
    const TASKS: u32 = 10 * BATCH;
    thread_local!(static DONE: Cell<u32> = const { Cell::new(0) });

    R::Host::run(tuning, async move || {
        let (remote, (tx, rx)) = (R::start(tuning).await, mpsc::channel());
        let tx = &*Box::leak(Box::new(tx));
        let count = move || {
            DONE.set((DONE.get() + 1) % TASKS);
            if DONE.get() == 0 {
                tx.send(()).unwrap();
            }
        };
        nanos_each(window, TASKS, async || {
            for _ in 0..TASKS {
                remote.detach(count).await;
            }
            // glommio wakes the other thread only from its own loop.
            while rx.try_recv().is_err() {
                R::Host::yield_now().await;
            }
        })
        .await
    })
}

/// Nanoseconds to spawn a task and get its output.
pub fn spawn_join<R: RemoteJoin>(tuning: Tuning, window: Duration) -> Result<f64> {
    R::Host::run(tuning, async move || {
        let (remote, mut handles) = (R::start(tuning).await, Vec::new());
        nanos_each(window, BATCH, async || {
            handles.extend((0..BATCH).map(|number| remote.spawn(number)));
            for (number, handle) in (0..).zip(handles.drain(..)) {
                assert_eq!(handle.await, number);
            }
        })
        .await
    })
}

/// Nanoseconds a message, while the sender sends as fast as it can.
pub fn stream<C: RemoteChannel>(tuning: Tuning, window: Duration) -> Result<f64> {
    let (sender, receiver) = C::channel();
    start_second_runtime::<C::Host>(tuning, async || {
        let sender = sender().await;
        for message in 0.. {
            C::send(&sender, message).await;
        }
    });
    C::Host::run(tuning, async move || {
        // Closing the channel would fail the sender.
        let (receiver, mut expected) = (Box::leak(Box::new(receiver().await)), 0..);
        nanos_each(window, BATCH, async || {
            for message in expected.by_ref().take(BATCH as usize) {
                assert_eq!(C::recv(receiver).await, message);
            }
        })
        .await
    })
}

/// Microseconds for a message and its answer.
pub fn round_trip<C: RemoteChannel>(tuning: Tuning, window: Duration) -> Result<f64> {
    let ((request_tx, request_rx), (reply_tx, reply_rx)) = (C::channel(), C::channel());
    start_second_runtime::<C::Host>(tuning, async || {
        let (mut request_rx, reply_tx) = (request_rx().await, reply_tx().await);
        loop {
            C::send(&reply_tx, C::recv(&mut request_rx).await).await;
        }
    });
    C::Host::run(tuning, async move || {
        let (request_tx, reply_rx) = Box::leak(Box::new((request_tx().await, reply_rx().await)));
        let trips = async || {
            for message in 0..100 {
                C::send(request_tx, message).await;
                assert_eq!(C::recv(reply_rx).await, message);
            }
        };
        nanos_each(window, 100, trips).await / 1000.0
    })
}
