//! Each datagram arrives once and whole.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use futures_util::future::try_join;
use onbeat::net::{RecvBatch, UdpSocket, UnixDatagram};

use super::context::Lane;
use crate::chaos::{Dice, retry};
use crate::delivery_log::Receipts;
use crate::stats::Op;
use crate::supervisor::anywhere;

const LONGEST: usize = 1000;
/// So few fit in the receiver's buffer together, and the kernel drops none.
const MOST_OVER_UDP: usize = 48;

/// The bytes of each are its number. Neighbours often have one length, which lets a batch offload.
fn datagrams(count: usize, dice: &Dice) -> Arc<[Vec<u8>]> {
    let usual = dice.size(LONGEST);
    let len = || if dice.one_in(4) { dice.size(LONGEST) } else { usual };
    (0..count).map(|id| vec![id as u8; len()]).collect()
}

fn record(arrived: &[u8], all: &[Vec<u8>], receipts: &Receipts) {
    let id = usize::from(arrived[0]);
    assert!(all[id] == arrived, "datagram {id} has changed");
    receipts.arrived(id);
}

fn assert_no_more(receive: impl Fn(&mut [u8]) -> io::Result<usize>) {
    let more = retry(|| receive(&mut [0])).map_err(|error| error.kind());
    assert_eq!(more, Err(ErrorKind::WouldBlock), "a datagram was sent twice");
}

pub async fn udp(Lane { dice, host, .. }: &Lane) -> io::Result<()> {
    let bind = || retry(|| UdpSocket::bind((*host, 0)));
    let (sender, receiver) = (bind()?, Arc::new(bind()?));
    retry(|| sender.connect(receiver.local_addr()?))?;
    let (all, receipts) = (datagrams(1 + dice.below(MOST_OVER_UDP), dice), Receipts::default());

    let (outgoing, mut sent) = (Arc::clone(&all), 0);
    let send = async move |dice: &Dice| {
        while sent < outgoing.len() {
            if dice.one_in(4) {
                let batch = outgoing.iter().take(sent + dice.size(16));
                dice.io(Op::UdpSend, sender.send_batch_tracked(batch, &mut sent)).await?;
            } else if dice.io(Op::UdpSend, sender.send(&outgoing[sent])).await?.is_some() {
                sent += 1;
            }
        }
        Ok(())
    };

    let socket = Arc::clone(&receiver);
    let receive = async move |dice: &Dice| {
        let (mut batch, mut buffer) = (RecvBatch::new(dice.size(8), LONGEST), [0; LONGEST]);
        while receipts.arrivals() < all.len() {
            if dice.one_in(4) {
                if dice.io(Op::UdpRecv, socket.recv_batch(&mut batch)).await?.is_some() {
                    batch.iter().for_each(|(arrived, _)| record(arrived, &all, &receipts));
                }
            } else if let Some(len) = dice.io(Op::UdpRecv, socket.recv(&mut buffer)).await? {
                record(&buffer[..len], &all, &receipts);
            }
        }
        Ok(())
    };
    try_join(anywhere(dice, send), anywhere(dice, receive)).await?;
    assert_no_more(|buffer| receiver.try_recv(buffer));
    Ok(())
}

/// Two senders wait for room in one socket.
pub async fn unix_datagrams(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let [sender, receiver] = <[_; 2]>::from(retry(UnixDatagram::pair)?).map(Arc::new);
    sender.set_send_buffer_size(dice.size(64 << 10))?;
    let (all, receipts) = (datagrams(1 + dice.below(256), dice), Receipts::default());

    let send = |mut next: usize| {
        let (socket, all) = (Arc::clone(&sender), Arc::clone(&all));
        anywhere(dice, async move |dice: &Dice| {
            while let Some(datagram) = all.get(next) {
                dice.insist(Op::UnixDatagramSend, async || socket.send(datagram).await).await?;
                next += 2;
            }
            Ok(())
        })
    };
    let sends = try_join(send(0), send(1));

    let socket = Arc::clone(&receiver);
    let receive = async move |dice: &Dice| {
        let mut buffer = [0; LONGEST];
        while receipts.arrivals() < all.len() {
            if let Some(len) = dice.io(Op::UnixDatagramRecv, socket.recv(&mut buffer)).await? {
                record(&buffer[..len], &all, &receipts);
            }
        }
        Ok(())
    };
    try_join(sends, anywhere(dice, receive)).await?;
    assert_no_more(|buffer| receiver.try_recv(buffer));
    Ok(())
}
