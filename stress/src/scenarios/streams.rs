//! Bytes go through sockets and pipes whole and in order, or until the reader leaves.

use std::io;
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::sync::Arc;

use futures_util::future::try_join;
use onbeat::fs::{File, Sent};
use onbeat::io::pipe::{Reader, Writer};
use onbeat::net::{TcpListener, TcpOptions, TcpStream, UnixListener, UnixStream};

use super::context::Lane;
use super::transfer::{End, Receiver, Sender};
use crate::chaos::{Dice, retry};
use crate::payload;
use crate::stats::Op;
use crate::supervisor::anywhere;

pub async fn tcp(Lane { dice, host, .. }: &Lane) -> io::Result<()> {
    let ends = tcp_pair((*host, 0).into(), dice).await?.map(Arc::new);
    sockets(ends, End::Tcp, End::Tcp, dice).await
}

pub async fn unix(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let ends = unix_pair(dice).await?.map(Arc::new);
    ends[0].set_send_buffer_size(dice.size(256 << 10))?;
    sockets(ends, End::Unix, End::Unix, dice).await
}

pub async fn pipe(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let (reader, writer) = retry(onbeat::io::pipe::pipe)?;
    transfer(End::Pipe(writer.into()), End::Pipe(reader.into()), dice.one_in(4), dice).await
}

pub async fn send_file(Lane { dice, host, scratch, .. }: &Lane) -> io::Result<()> {
    let [socket, peer] = tcp_pair((*host, 0).into(), dice).await?;
    let file = dice.insist(Op::FileOpen, async || File::open(payload::file(scratch)).await).await?;
    let ((bytes, range), mut sent) = (payload::piece(dice), Sent::default());
    let send = async move |dice: &Dice| {
        let send = async || socket.send_file_tracked(&file, range.clone(), &mut sent).await;
        dice.insist(Op::SendFile, send).await
    };
    let receive = Receiver::new(End::Tcp(peer.into()), bytes, None);
    try_join(anywhere(dice, send), anywhere(dice, receive)).await.map(drop)
}

pub async fn transfer(
    from: End<Writer>,
    to: End<Reader>,
    leaves_early: bool,
    dice: &Dice,
) -> io::Result<()> {
    let (bytes, _) = payload::piece(dice);
    let receive = Receiver::new(to, bytes, leaves_early.then(|| dice.below(bytes.len() + 1)));
    let send = Sender::new(from, bytes, leaves_early);
    try_join(anywhere(dice, send), anywhere(dice, receive)).await.map(drop)
}

/// One way to a reader that leaves, or both ways at once.
async fn sockets<S: Clone>(
    [near, far]: [S; 2],
    writer: fn(S) -> End<Writer>,
    reader: fn(S) -> End<Reader>,
    dice: &Dice,
) -> io::Result<()> {
    if dice.one_in(4) {
        return transfer(writer(near), reader(far), true, dice).await;
    }
    let there = transfer(writer(near.clone()), reader(far.clone()), false, dice);
    try_join(there, transfer(writer(far), reader(near), false, dice)).await.map(drop)
}

async fn tcp_pair(any_port: SocketAddr, dice: &Dice) -> io::Result<[TcpStream; 2]> {
    let listener = retry(|| TcpListener::bind(any_port))?;
    let (address, options) = (listener.local_addr()?, TcpOptions::new().local_addr(any_port));
    let client = dice.insist(Op::Connect, async || options.connect(address).await).await?;
    loop {
        let (server, peer) = dice.insist(Op::Accept, async || listener.accept().await).await?;
        // Any other is a connect that was given up.
        if peer == client.local_addr()? {
            client.set_send_buffer_size(dice.pick(&[64 << 10, 1 << 20]))?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            return Ok([client, server]);
        }
    }
}

async fn unix_pair(dice: &Dice) -> io::Result<[UnixStream; 2]> {
    if dice.one_in(2) {
        return retry(UnixStream::pair).map(Into::into);
    }
    let name = format!("onbeat-stress-{:x}", fastrand::u64(..));
    let address = std::os::unix::net::SocketAddr::from_abstract_name(name)?;
    let listener = retry(|| UnixListener::bind_addr(&address))?;
    // It connects at once or not at all, so the first to be accepted is this one.
    let client =
        dice.insist(Op::Connect, async || UnixStream::connect_addr(&address).await).await?;
    let (server, _) = dice.insist(Op::Accept, async || listener.accept().await).await?;
    Ok([client, server])
}
