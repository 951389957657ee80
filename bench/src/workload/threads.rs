//! Messages and tasks that cross from a runtime on one core to a runtime on the other.

use std::cell::Cell;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;

use super::nanos_each;
use crate::subject::threads::{Link, Remote, RemoteJoin, beside};
use crate::subject::{Runtime, Tuning};

const BATCH: u32 = 1000;

/// Nanoseconds to spawn a task that nobody joins, and run it.
pub fn spawn<R: Remote>(tuning: Tuning, window: Duration) -> Result<f64> {
    const TASKS: u32 = 10 * BATCH;
    thread_local!(static DONE: Cell<u32> = const { Cell::new(0) });

    R::Host::run(tuning, async move || {
        let (remote, (tell, told)) = (R::start(tuning).await, mpsc::channel());
        let tell = &*Box::leak(Box::new(tell));
        let count = move || {
            DONE.set((DONE.get() + 1) % TASKS);
            if DONE.get() == 0 {
                tell.send(()).unwrap();
            }
        };
        nanos_each(window, TASKS, async || {
            for _ in 0..TASKS {
                remote.detach(count).await;
            }
            // glommio wakes the other thread only from its own loop.
            while told.try_recv().is_err() {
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
pub fn stream<L: Link>(tuning: Tuning, window: Duration) -> Result<f64> {
    let (sender, receiver) = L::channel();
    beside::<L::Host>(tuning, async || {
        let sender = sender().await;
        for message in 0.. {
            L::send(&sender, message).await;
        }
    });
    L::Host::run(tuning, async move || {
        // Closing the channel would fail the sender.
        let (receiver, mut expected) = (Box::leak(Box::new(receiver().await)), 0..);
        nanos_each(window, BATCH, async || {
            for message in expected.by_ref().take(BATCH as usize) {
                assert_eq!(L::recv(receiver).await, message);
            }
        })
        .await
    })
}

/// Microseconds for a message and its answer.
pub fn round_trip<L: Link>(tuning: Tuning, window: Duration) -> Result<f64> {
    let ((ask, asked), (answer, answered)) = (L::channel(), L::channel());
    beside::<L::Host>(tuning, async || {
        let (mut asked, answer) = (asked().await, answer().await);
        loop {
            L::send(&answer, L::recv(&mut asked).await).await;
        }
    });
    L::Host::run(tuning, async move || {
        let (ask, answered) = Box::leak(Box::new((ask().await, answered().await)));
        let trips = async || {
            for message in 0..100 {
                L::send(ask, message).await;
                assert_eq!(L::recv(answered).await, message);
            }
        };
        nanos_each(window, 100, trips).await / 1000.0
    })
}
