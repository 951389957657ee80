//! Hand-written loops with no scheduler. They show what the kernel and the machine cost.

mod echo;
mod files;
mod timers;

use std::collections::VecDeque;
use std::hint::black_box;
use std::time::Duration;

use anyhow::Result;
use futures_lite::future::block_on;

use self::echo::Server;
pub use self::files::{bare_lateness_beside, bare_pread, bare_preadv2};
pub use self::timers::{lateness_under, lateness_when_idle};
use crate::client;
use crate::sizes::SMALL;
use crate::workload::echo::EchoCpu;
use crate::workload::load::Load;
use crate::workload::nanos_each;
use crate::workload::tasks::Yield;

/// Sleeps in the poller between requests.
pub fn echo_cpu(work: EchoCpu, window: Duration) -> Result<f64> {
    client::drive(
        work.connections,
        move |streams| Server::new(streams, work.size)?.run(None, || {}),
        |clients| client::cpu_per_request(clients, work.size, window),
    )
}

/// Never sleeps.
pub fn ping_pong(window: Duration) -> Result<f64> {
    client::drive(
        1,
        |streams| Server::new(streams, SMALL)?.run(Some(Duration::ZERO), || {}),
        |clients| client::round_trip_rate(clients, window),
    )
}

/// Asks the poller after each piece of the load.
pub fn round_trip(load: Load, window: Duration) -> Result<f64> {
    client::drive(
        1,
        move |streams| Server::new(streams, SMALL)?.run(Some(Duration::ZERO), || load.compute()),
        |clients| client::urgent_p99(clients, window),
    )
}

/// A queue of callbacks, each of which says whether it wants another turn.
pub fn callback_queue(window: Duration) -> Result<f64> {
    let callback = |_| -> Box<dyn FnMut() -> bool> {
        let mut turns = 0..Yield::TURNS;
        black_box(Box::new(move || turns.next().is_some()))
    };
    let batch = async || {
        let mut queue: VecDeque<_> = (0..Yield::TASKS).map(callback).collect();
        while let Some(mut task) = queue.pop_front() {
            if task() {
                queue.push_back(task);
            }
        }
    };
    Ok(block_on(nanos_each(window, Yield::TASKS * Yield::TURNS, batch)))
}
