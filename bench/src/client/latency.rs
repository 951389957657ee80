//! Times round trips on an urgent connection.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::connection::Connection;
use crate::sampling;
use crate::sizes::SMALL;

/// A busy connection sends this many requests in one write. They are answered one by one, which
/// lets a single client thread keep the server saturated.
const PIPELINE: usize = 4;

/// The p99 of round trips on the first connection, in microseconds. The rest are kept busy.
pub fn urgent_p99(clients: &mut [Connection], window: Duration) -> Result<f64> {
    let mut scratch = [0; SMALL * PIPELINE];
    // The server has started every task once each has answered.
    super::throughput::batch(clients, &mut scratch)?;

    let (urgent, busy) = clients.split_first_mut().context("no connection")?;
    let mut samples = Vec::new();
    let end = Instant::now() + window;
    while Instant::now() < end {
        for connection in &mut *busy {
            if connection.try_receive(&mut scratch)? {
                connection.send(scratch.len())?;
            }
        }
        let due = Instant::now() + sampling::gap();
        while Instant::now() < due {}

        let sent = Instant::now();
        urgent.send(SMALL)?;
        urgent.receive(&mut scratch)?;
        samples.push(sent.elapsed());
    }
    sampling::p99_micros(&samples)
}
