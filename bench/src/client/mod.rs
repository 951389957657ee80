//! The other end of the network workloads: one thread, on its own core, over loopback.
//!
//! The client never sleeps. Its own wake-up would be measured as latency, and the server would
//! pay for waking it.

mod connection;
pub mod http;
mod latency;
mod throughput;

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;

use anyhow::Result;

pub use self::connection::{Connection, REPLY_TIMEOUT, is_readable, random_bytes};
pub use self::latency::urgent_p99;
pub use self::throughput::{cpu_each, cpu_per_request, round_trip_rate};
use crate::cores::{self, Core};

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

/// Leaves `server` running on the subject's core, and moves this thread to the client's.
pub fn start(server: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    let serve = || server().expect("the server failed");
    thread::Builder::new().name("subject".into()).spawn(serve)?;
    cores::pin(Core::Client)
}

/// Runs `server` on the subject's core and `client` on the other, joined by `count` connections.
/// Returns the client's figure, and leaves the server to end with the process.
pub fn drive(
    count: usize,
    server: impl FnOnce(Vec<TcpStream>) -> Result<()> + Send + 'static,
    client: impl FnOnce(&mut [Connection]) -> Result<f64>,
) -> Result<f64> {
    let (clients, streams) = connect(count)?;
    start(|| server(streams))?;
    // Leaked, because the server would take their closing for a failure.
    client(clients.leak())
}
