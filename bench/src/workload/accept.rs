//! A server that accepts a connection, answers one request from a new task, and closes it.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use anyhow::Result;

use crate::client::{self, Connection};
use crate::sizes::SMALL;
use crate::subject::{Servers, Tuning};

/// How many clients are connected at a time.
const WAVE: usize = 32;

/// Microseconds of the server's CPU time for one connection.
pub fn cpu_per_connection<S: Servers>(window: Duration) -> Result<f64> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    client::start(|| Ok(S::run(Tuning::Throughput, async || S::accept_all(listener).await)??))?;
    client::cpu_each(WAVE, window, || wave(address))
}

fn wave(address: SocketAddr) -> Result<()> {
    let request = |_| {
        let mut client = Connection::new(TcpStream::connect(address)?)?;
        client.send(SMALL).map(|()| client)
    };
    let clients = (0..WAVE).map(request).collect::<Result<Vec<_>>>()?;
    clients.into_iter().try_for_each(|mut client| {
        client.receive(&mut [0; SMALL])?;
        client.await_close()
    })
}
