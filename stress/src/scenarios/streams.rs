//! Bytes go through sockets and pipes whole and in order, until the end or an early close.

use std::io;
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::sync::Arc;

use futures_util::future::try_join;
use onbeat::fs::{File, Sent};
use onbeat::io::pipe::{Reader, Writer};
use onbeat::net::{TcpListener, TcpOptions, TcpStream, UnixListener, UnixStream};

use super::context::Runner;
use super::transfer::{End, Receiver, Sender};
use crate::chaos::{Chaos, retry};
use crate::payload;
use crate::stats::Op;
use crate::supervisor::run_on_any_worker;

pub async fn tcp(Runner { chaos, host, .. }: &Runner) -> io::Result<()> {
    let ends = tcp_pair((*host, 0).into(), chaos).await?.map(Arc::new);
    sockets(ends, End::Tcp, End::Tcp, chaos).await
}

pub async fn unix(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let ends = unix_pair(chaos).await?.map(Arc::new);
    ends[0].set_send_buffer_size(chaos.size(256 << 10))?;
    sockets(ends, End::Unix, End::Unix, chaos).await
}

pub async fn pipe(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let (reader, writer) = retry(onbeat::io::pipe::pipe)?;
    transfer(End::Pipe(writer.into()), End::Pipe(reader.into()), chaos.one_in(4), chaos).await
}

pub async fn send_file(Runner { chaos, host, scratch, .. }: &Runner) -> io::Result<()> {
    let [socket, peer] = tcp_pair((*host, 0).into(), chaos).await?;
    let file =
        chaos.retry_io(Op::FileOpen, async || File::open(payload::file(scratch)).await).await?;
    let ((bytes, range), mut sent) = (payload::piece(chaos), Sent::default());
    let send = async move |chaos: &Chaos| {
        let send = async || socket.send_file_tracked(&file, range.clone(), &mut sent).await;
        chaos.retry_io(Op::SendFile, send).await
    };
    let receive = Receiver::new(End::Tcp(peer.into()), bytes, None);
    try_join(run_on_any_worker(chaos, send), run_on_any_worker(chaos, receive)).await.map(drop)
}

pub async fn transfer(
    from: End<Writer>,
    to: End<Reader>,
    closes_early: bool,
    chaos: &Chaos,
) -> io::Result<()> {
    let (bytes, _) = payload::piece(chaos);
    let receive = Receiver::new(to, bytes, closes_early.then(|| chaos.below(bytes.len() + 1)));
    let send = Sender::new(from, bytes, closes_early);
    try_join(run_on_any_worker(chaos, send), run_on_any_worker(chaos, receive)).await.map(drop)
}

/// Transfers either in one direction to a reader that closes early, or in both at once.
async fn sockets<S: Clone>(
    [near, far]: [S; 2],
    writer: fn(S) -> End<Writer>,
    reader: fn(S) -> End<Reader>,
    chaos: &Chaos,
) -> io::Result<()> {
    if chaos.one_in(4) {
        return transfer(writer(near), reader(far), true, chaos).await;
    }
    let there = transfer(writer(near.clone()), reader(far.clone()), false, chaos);
    try_join(there, transfer(writer(far), reader(near), false, chaos)).await.map(drop)
}

async fn tcp_pair(any_port: SocketAddr, chaos: &Chaos) -> io::Result<[TcpStream; 2]> {
    let listener = retry(|| TcpListener::bind(any_port))?;
    let (address, options) = (listener.local_addr()?, TcpOptions::new().local_addr(any_port));
    let client = chaos.retry_io(Op::Connect, async || options.connect(address).await).await?;
    loop {
        let (server, peer) = chaos.retry_io(Op::Accept, async || listener.accept().await).await?;
        // Any other connection comes from an abandoned connect.
        if peer == client.local_addr()? {
            client.set_send_buffer_size(chaos.pick(&[64 << 10, 1 << 20]))?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            return Ok([client, server]);
        }
    }
}

async fn unix_pair(chaos: &Chaos) -> io::Result<[UnixStream; 2]> {
    if chaos.one_in(2) {
        return retry(UnixStream::pair).map(Into::into);
    }
    let name = format!("onbeat-stress-{:x}", fastrand::u64(..));
    let address = std::os::unix::net::SocketAddr::from_abstract_name(name)?;
    let listener = retry(|| UnixListener::bind_addr(&address))?;
    // It connects at once or not at all, so the first to be accepted is this one.
    let client =
        chaos.retry_io(Op::Connect, async || UnixStream::connect_addr(&address).await).await?;
    let (server, _) = chaos.retry_io(Op::Accept, async || listener.accept().await).await?;
    Ok([client, server])
}
