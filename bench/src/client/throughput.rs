//! Sends requests as fast as the server answers them.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::connection::Connection;
use crate::clock::{process_cpu_time, thread_cpu_time};
use crate::sizes::SMALL;

/// Microseconds of the server's CPU time for each request of `size` bytes.
pub fn cpu_per_request(clients: &mut [Connection], size: usize, window: Duration) -> Result<f64> {
    let mut scratch = vec![0; size];
    cpu_each(clients.len(), window, || batch(clients, &mut scratch))
}

/// Microseconds of the server's CPU time for each of the `requests` that one `batch` makes.
pub fn cpu_each(
    requests: usize,
    window: Duration,
    mut batch: impl FnMut() -> Result<()>,
) -> Result<f64> {
    warm_up(&mut batch)?;
    let before = server_cpu();
    let total = repeat(batch, window)? * requests as f64;
    Ok((server_cpu() - before).as_secs_f64() * 1e6 / total)
}

/// Round trips a second.
pub fn round_trip_rate(clients: &mut [Connection], window: Duration) -> Result<f64> {
    let (requests, mut scratch) = (clients.len() as f64, [0; SMALL]);
    let mut batch = || batch(clients, &mut scratch);
    warm_up(&mut batch)?;
    let start = Instant::now();
    Ok(repeat(batch, window)? * requests / start.elapsed().as_secs_f64())
}

/// Sends a request as long as `scratch` on every connection, and then collects the replies.
pub fn batch(clients: &mut [Connection], scratch: &mut [u8]) -> Result<()> {
    for client in clients.iter_mut() {
        client.send(scratch.len())?;
    }
    for client in clients.iter_mut() {
        client.receive(scratch)?;
    }
    Ok(())
}

/// Repeats `batch` for `window`, and returns how often that was.
fn repeat(mut batch: impl FnMut() -> Result<()>, window: Duration) -> Result<f64> {
    let end = Instant::now() + window;
    let mut batches = 0.0;
    while Instant::now() < end {
        batch()?;
        batches += 1.0;
    }
    Ok(batches)
}

fn warm_up(mut batch: impl FnMut() -> Result<()>) -> Result<()> {
    // The first batch also waits for the server to start.
    batch()?;
    repeat(batch, Duration::from_millis(5)).map(drop)
}

/// The CPU time of every thread but the client's, so that a runtime's helper threads count.
fn server_cpu() -> Duration {
    // The kernel's total is stale for a thread that is running, so let the server fall asleep.
    thread::sleep(Duration::from_micros(500));
    let client = thread_cpu_time();
    process_cpu_time() - client
}
