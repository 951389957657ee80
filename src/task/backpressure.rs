//! Waiting for a fixed capacity to have room for a task.

use std::cell::Cell;

use super::{Builder, JoinHandle, SpawnError, yield_now};
use crate::driver::{self, Driver, budget, wait};
use crate::sched::{Async, Body, bytes_of};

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
        when_room::<Async<F>, _>(None, || self.spawn(future)).await
    }
}

thread_local! {
    /// The producers that are in line, or have been woken and have yet to run.
    static WAITING: Cell<usize> = const { Cell::new(0) };
}

/// A producer's wait. However that ends, it wakes the next producers that fit.
struct PassOn(());

impl PassOn {
    fn new() -> Self {
        WAITING.set(WAITING.get() + 1);
        Self(())
    }
}

impl Drop for PassOn {
    fn drop(&mut self) {
        WAITING.set(WAITING.get() - 1);
        driver::with(|driver| {
            driver.inspect(|driver| {
                driver.sched.offer_room();
                driver.stacks.offer_room();
            });
        });
    }
}

/// Calls `spawn` once there is room for a `B`, and for a stack of the size that `stack` gives.
pub(crate) async fn when_room<B: Body, R>(
    stack: Option<&dyn Fn(&Driver) -> usize>,
    spawn: impl FnOnce() -> R,
) -> R {
    let shortage =
        |driver: &Driver| driver.shortage(bytes_of::<B>(), || stack.map(|bytes| bytes(driver)));
    if WAITING.get() > 0 && driver::with(|driver| shortage(driver?)).is_none() {
        // The room may have been offered to one of them, which goes first if it is as urgent.
        yield_now().await;
    } else {
        budget::proceed().await;
    }
    let mut pass_on = None;
    while let Some((short, room)) = driver::with(|driver| shortage(driver?))
        && let Some((line, arrival)) = room.line_for(short.bytes())
    {
        // It may have been woken for the one resource, and now lack the other.
        pass_on = Some(PassOn::new());
        wait::take(&line, arrival, || false, drop).await;
    }
    let spawned = spawn();
    drop(pass_on);
    spawned
}
