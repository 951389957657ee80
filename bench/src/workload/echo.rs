//! A TCP echo server with a task for each connection.

use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;

use super::Workload;
use crate::client;
use crate::sizes::{SMALL, buffer_for};
use crate::subject::{Runtime, TaskClass, Tasks, Tuning};

/// Microseconds of the server's CPU time, user and kernel, for one request.
#[derive(Clone, Copy)]
pub struct EchoCpu {
    pub connections: usize,
    pub size: usize,
}

impl Workload for EchoCpu {
    fn measure<S: Tasks>(self, window: Duration) -> Result<f64> {
        client::drive(
            self.connections,
            move |streams| server::<S>(Tuning::Throughput, streams, self.size),
            |clients| client::cpu_per_request(clients, self.size, window),
        )
    }
}

/// Round trips a second on one connection.
#[derive(Clone, Copy)]
pub struct PingPong(pub Tuning);

impl Workload for PingPong {
    fn measure<S: Tasks>(self, window: Duration) -> Result<f64> {
        client::drive(
            1,
            move |streams| server::<S>(self.0, streams, SMALL),
            |clients| client::round_trip_rate(clients, window),
        )
    }
}

fn server<S: Tasks>(tuning: Tuning, streams: Vec<TcpStream>, size: usize) -> Result<()> {
    S::Host::run(tuning, async move || serve::<S>(streams, buffer_for(size)).await)
}

/// Echoes each stream from a normal task until all have closed. Each has a buffer of `size` bytes.
pub async fn serve<S: Tasks>(streams: Vec<TcpStream>, size: usize) {
    let echo = |stream| S::echo(stream, size, TaskClass::Normal);
    for handle in streams.into_iter().map(echo).collect::<Vec<_>>() {
        handle.await;
    }
}
