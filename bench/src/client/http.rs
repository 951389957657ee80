//! An HTTP/1.1 client that knows every reply in advance.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::connection::Connection;
use super::throughput::cpu_each;
use crate::sampling;

const HELLO: &[u8] = b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n";
const BULK: &[u8] = b"GET /bulk HTTP/1.1\r\nhost: localhost\r\n\r\n";
const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 13\r\n\r\nHello, world!";

/// The least part of the time that bulk requests must fill for the thread to count as saturated.
const SATURATED: f64 = 0.7;

/// Microseconds of the server's CPU time for each request.
pub fn cpu_per_request(clients: &mut [Connection], window: Duration) -> Result<f64> {
    cpu_each(clients.len(), window, || batch(clients))
}

/// The p99 of requests on the first connection, in microseconds. The rest keep asking for work that
/// takes `bulk_cost`.
pub fn urgent_p99(
    clients: &mut [Connection],
    bulk_cost: Duration,
    window: Duration,
) -> Result<f64> {
    batch(clients)?;
    let (urgent, bulk) = clients.split_first_mut().context("no connection")?;
    for client in bulk.iter_mut() {
        client.request(BULK, REPLY)?;
    }

    let (mut scratch, mut samples, mut turn, mut answered) = ([0; 128], Vec::new(), 0, 0);
    let start = Instant::now();
    while start.elapsed() < window {
        // Bulk requests are sent until the last moment, so that the urgent request can arrive while
        // the server is reading one.
        let due = Instant::now() + sampling::gap();
        while Instant::now() < due {
            turn = (turn + 1) % bulk.len();
            if bulk[turn].try_receive(&mut scratch)? {
                answered += 1;
                bulk[turn].request(BULK, REPLY)?;
            }
        }
        let sent = Instant::now();
        urgent.request(HELLO, REPLY)?;
        urgent.receive(&mut scratch)?;
        samples.push(sent.elapsed());
    }
    let share = (bulk_cost * answered).div_duration_f64(start.elapsed());
    ensure!(share >= SATURATED, "bulk requests filled only {:.0} % of the time", share * 100.0);
    sampling::p99_micros(&samples)
}

fn batch(clients: &mut [Connection]) -> Result<()> {
    let mut scratch = [0; 128];
    for client in clients.iter_mut() {
        client.request(HELLO, REPLY)?;
    }
    for client in clients.iter_mut() {
        client.receive(&mut scratch)?;
    }
    Ok(())
}
