//! Backpressure on spawns: waiting for a fixed capacity to have room for a task.

use std::cell::Cell;

use super::form::{AsyncTask, Spawnable};
use super::{Builder, JoinHandle, SpawnError, yield_now};
use crate::capacity;
use crate::driver::acquire::acquire;
use crate::driver::{self, coop};
use crate::sched::bytes_of;

impl Builder {
    /// As [`spawn`](Self::spawn), but if a [fixed capacity](crate::runtime::Capacity) is all in
    /// use, waits for room. The most urgent producer gets it first.
    ///
    /// # Errors
    ///
    /// As for `spawn`. If the capacity has no place large enough, it fails at once.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no task was started, and `future` is dropped.
    pub async fn spawn_when_room<F: Future + 'static>(
        self,
        future: F,
    ) -> Result<JoinHandle<F::Output>, SpawnError> {
        self.spawn_as_when_room::<AsyncTask<F>>(future).await
    }

    pub(crate) async fn spawn_as_when_room<B: Spawnable + 'static>(
        mut self,
        work: B::Work,
    ) -> Result<JoinHandle<B::Output>, SpawnError> {
        let asked = self.stack_size;
        let shortage = || {
            driver::with(|driver| {
                capacity::shortage(driver?, bytes_of::<B>(), || B::stack_bytes(driver?, asked))
            })
        };
        if WAITING.get() > 0 && shortage().is_none() {
            // One of them may have been woken for this room, and goes first if it is as urgent.
            yield_now().await;
        } else {
            coop::proceed().await;
        }
        let mut waiting = None;
        while let Some((short, waiters)) = shortage()
            && let Some((queue, sequence)) = waiters.queue_for(short.bytes())
        {
            // It may have been woken for the one resource, and now lack the other.
            waiting = Some(Waiting::new());
            acquire(&queue, sequence, || false, drop).await;
        }
        let spawned = self.spawn_as::<B>(work);
        drop(waiting);
        spawned
    }
}

thread_local! {
    /// The spawners that are queued, or have been woken and have yet to run.
    static WAITING: Cell<usize> = const { Cell::new(0) };
}

/// A spawner's wait. However that ends, it wakes the next spawners that fit.
struct Waiting(());

impl Waiting {
    fn new() -> Self {
        WAITING.set(WAITING.get() + 1);
        Self(())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        WAITING.set(WAITING.get() - 1);
        driver::with(|driver| driver.map(capacity::notify_waiters));
    }
}
