//! The other end of the network workloads: one thread, on its own core, over loopback.
//!
//! The client never sleeps. Its own wake-up would be measured as latency, and the server would
//! pay for waking it.

mod connection;
mod latency;
mod throughput;

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};

pub use self::connection::Connection;
pub use self::latency::urgent_p99;
pub use self::throughput::{cpu_per_request, round_trip_rate};
use crate::cores::{self, Core};

/// The size of a request, where the workload does not choose one.
pub const SMALL: usize = 64;

/// Makes `count` connections, and returns the client's ends and the server's in the same order.
pub fn connect(count: usize) -> Result<(Vec<Connection>, Vec<TcpStream>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let pair = |_| {
        let client = Connection::new(TcpStream::connect(address)?)?;
        let (server, _) = listener.accept()?;
        server.set_nodelay(true)?;
        Ok((client, server))
    };
    (0..count).map(pair).collect()
}

/// Runs `server` on the subject's core and `client` on the other, joined by `count` connections.
/// Returns the client's figure, and leaves the server to end with the process.
pub fn drive(
    count: usize,
    server: impl FnOnce(Vec<TcpStream>) -> Result<()> + Send + 'static,
    client: impl FnOnce(&mut [Connection]) -> Result<f64>,
) -> Result<f64> {
    let (mut clients, streams) = connect(count)?;
    let server = thread::Builder::new().name("subject".into()).spawn(|| server(streams))?;
    cores::pin(Core::Client)?;
    client(&mut clients).map_err(|symptom| {
        // A failing server closes its sockets before it ends, and has the better explanation.
        thread::sleep(Duration::from_millis(50));
        match server.is_finished().then(|| server.join()) {
            Some(Ok(Err(cause))) => cause,
            Some(Err(_)) => anyhow!("the server panicked"),
            _ => symptom,
        }
    })
}
