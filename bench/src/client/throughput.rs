//! Sends requests as fast as the server answers them.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};

use super::{Connection, SMALL};

/// Microseconds of the server's CPU time for each request of `size` bytes.
pub fn cpu_per_request(clients: &mut [Connection], size: usize, window: Duration) -> Result<f64> {
    let mut scratch = vec![0; size];
    warm_up(clients, &mut scratch)?;
    let before = server_cpu()?;
    let requests = waves(clients, &mut scratch, window)?;
    Ok((server_cpu()? - before).as_secs_f64() * 1e6 / requests)
}

/// Round trips a second.
pub fn round_trip_rate(clients: &mut [Connection], window: Duration) -> Result<f64> {
    let mut scratch = [0; SMALL];
    warm_up(clients, &mut scratch)?;
    let start = Instant::now();
    Ok(waves(clients, &mut scratch, window)? / start.elapsed().as_secs_f64())
}

/// Sends a request as long as `scratch` on every connection, and then collects the replies.
pub fn wave(clients: &mut [Connection], scratch: &mut [u8]) -> Result<()> {
    clients.iter_mut().try_for_each(|client| client.send(scratch.len()))?;
    clients.iter_mut().try_for_each(|client| client.receive(scratch))
}

/// Repeats waves for `window`, and returns the number of requests.
fn waves(clients: &mut [Connection], scratch: &mut [u8], window: Duration) -> Result<f64> {
    let end = Instant::now() + window;
    let mut requests = 0;
    while Instant::now() < end {
        wave(clients, scratch)?;
        requests += clients.len();
    }
    Ok(requests as f64)
}

fn warm_up(clients: &mut [Connection], scratch: &mut [u8]) -> Result<()> {
    // The first wave lasts as long as the server takes to start.
    wave(clients, scratch)?;
    waves(clients, scratch, Duration::from_millis(5)).map(drop)
}

/// The CPU time of every thread but the client's, so that a runtime's helper threads count.
fn server_cpu() -> Result<Duration> {
    // The kernel's total is stale for a thread that is running, so let the server fall asleep.
    thread::sleep(Duration::from_micros(500));
    let client = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime))?;
    let process = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime))?;
    Ok(process - client)
}
