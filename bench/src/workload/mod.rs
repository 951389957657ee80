//! What is measured. Each workload is written once, for every subject.

pub mod accept;
pub mod datagrams;
pub mod echo;
pub mod files;
pub mod hand_off;
pub mod http;
pub mod load;
pub mod memory;
pub mod neighbours;
pub mod scale;
pub mod tasks;
pub mod threads;
pub mod timers;
pub mod urgent;
pub mod workers;

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::subject::Tasks;

pub trait Workload: Copy + Send + 'static {
    /// Measures `S` for about `window`. The calling thread is on the subject's core.
    fn measure<S: Tasks>(self, window: Duration) -> Result<f64>;
}

/// Repeats a batch of `operations` for `window`, and returns the nanoseconds that one operation
/// takes. The first batch is not counted: it fills the allocator and the runtime's pools.
pub async fn nanos_each(window: Duration, operations: u32, mut batch: impl AsyncFnMut()) -> f64 {
    batch().await;
    let start = Instant::now();
    let mut done = 0.0;
    loop {
        batch().await;
        done += f64::from(operations);
        let elapsed = start.elapsed();
        if elapsed >= window {
            return elapsed.as_secs_f64() * 1e9 / done;
        }
    }
}
