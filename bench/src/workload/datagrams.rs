//! A UDP echo server, whose client sends bursts.
//!
//! The figure is datagrams for each second of the server's CPU time, because a fast server would
//! otherwise be limited by the client. The client has no receive offload, so a server that sends
//! with segmentation offload pays for the segmentation.

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use onbeat::net::{RecvBatch, UdpOptions, UdpSocket};

use crate::client::{self, REPLY_TIMEOUT};
use crate::sizes::MTU;
use crate::subject::{OnbeatAsync, Runtime, Servers, Tuning};

const BURST: usize = 64;
const ANY_PORT: &str = "127.0.0.1:0";

/// `S`, with one receive and one send for each datagram.
pub fn unbatched<S: Servers>(size: usize, window: Duration) -> Result<f64> {
    echo_rate::<S>(UdpSocket::bind(ANY_PORT)?, size, window, async |socket| {
        S::echo_datagrams(socket.into_std()?).await
    })
}

/// onbeat's batches, with or without receive offload.
pub fn batched(size: usize, offload: bool, window: Duration) -> Result<f64> {
    let socket = UdpOptions::new().recv_offload(offload).bind(ANY_PORT)?;
    let (slots, slot_size) = if offload { (4, RecvBatch::OFFLOAD_SLOT) } else { (BURST, MTU) };
    echo_rate::<OnbeatAsync>(socket, size, window, async move |socket| {
        let mut batch = RecvBatch::new(slots, slot_size);
        loop {
            socket.recv_batch(&mut batch).await?;
            socket.send_batch(batch.iter().map(|(data, received)| (data, received.sender))).await?;
        }
    })
}

fn echo_rate<R: Runtime>(
    server: UdpSocket,
    size: usize,
    window: Duration,
    serve: impl AsyncFnOnce(UdpSocket) -> io::Result<()> + Send + 'static,
) -> Result<f64> {
    let socket = UdpSocket::bind(ANY_PORT)?;
    socket.connect(server.local_addr()?)?;
    client::start(|| Ok(R::run(Tuning::Throughput, async || serve(server).await)??))?;
    let mut replies = RecvBatch::new(BURST, MTU);
    let micros = client::cpu_each(BURST, window, || burst(&socket, size, &mut replies))?;
    Ok(1e6 / micros)
}

/// Sends a burst, and checks every byte that comes back.
fn burst(socket: &UdpSocket, size: usize, replies: &mut RecvBatch) -> Result<()> {
    let mut expected = client::random_bytes(BURST * size).chunks(size);
    ensure!(socket.try_send_batch(expected.clone())? == BURST, "the client's buffer is full");
    let start = Instant::now();
    while expected.len() > 0 {
        ensure!(start.elapsed() < REPLY_TIMEOUT, "a datagram was lost");
        if client::is_readable(socket)? {
            socket.try_recv_batch(replies)?;
            let is_right = replies.iter().all(|(data, _)| Some(data) == expected.next());
            ensure!(is_right, "the server echoed wrong bytes");
        }
    }
    Ok(())
}
