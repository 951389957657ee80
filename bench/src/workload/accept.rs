//! A server that accepts a connection, answers one request from a new task, and closes it.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use anyhow::Result;

use crate::client::{self, Connection};
use crate::sizes::SMALL;
use crate::subject::{Servers, Tuning};

/// How many clients are connected at a time.
const BATCH: usize = 32;

/// Microseconds of the server's CPU time for one connection.
pub fn cpu_per_connection<S: Servers>(window: Duration) -> Result<f64> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    client::start(|| Ok(S::run(Tuning::Throughput, async || S::accept_all(listener).await)??))?;
    client::cpu_each(BATCH, window, || batch(address))
}

fn batch(address: SocketAddr) -> Result<()> {
    let request = |_| {
        let mut client = Connection::new(TcpStream::connect(address)?)?;
        client.send(SMALL).map(|()| client)
    };
    let clients = (0..BATCH).map(request).collect::<Result<Vec<_>>>()?;
    for mut client in clients {
        client.receive(&mut [0; SMALL])?;
        client.wait_for_close()?;
    }
    Ok(())
}
