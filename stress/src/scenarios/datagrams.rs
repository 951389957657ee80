//! Each datagram arrives once and whole.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use futures_util::future::try_join;
use onbeat::net::{RecvBatch, UdpSocket, UnixDatagram};

use super::context::Runner;
use crate::chaos::{Chaos, retry};
use crate::delivery_log::DeliveryLog;
use crate::stats::Op;
use crate::supervisor::run_on_any_worker;

const MAX_LEN: usize = 1000;
/// This many fit in the receiver's buffer at once, so the kernel drops none.
const MAX_UDP_DATAGRAMS: usize = 48;

/// Makes datagrams that are each filled with their own index. Neighbours often have the same
/// length, which lets a batch use segmentation offload.
fn datagrams(count: usize, chaos: &Chaos) -> Arc<[Vec<u8>]> {
    let usual = chaos.size(MAX_LEN);
    let len = || if chaos.one_in(4) { chaos.size(MAX_LEN) } else { usual };
    (0..count).map(|id| vec![id as u8; len()]).collect()
}

fn record(arrived: &[u8], all: &[Vec<u8>], deliveries: &DeliveryLog) {
    let id = usize::from(arrived[0]);
    assert!(all[id] == arrived, "datagram {id} has changed");
    deliveries.arrived(id);
}

fn assert_no_more(receive: impl Fn(&mut [u8]) -> io::Result<usize>) {
    let more = retry(|| receive(&mut [0])).map_err(|error| error.kind());
    assert_eq!(more, Err(ErrorKind::WouldBlock), "a datagram was sent twice");
}

pub async fn udp(Runner { chaos, host, .. }: &Runner) -> io::Result<()> {
    let bind = || retry(|| UdpSocket::bind((*host, 0)));
    let (sender, receiver) = (bind()?, Arc::new(bind()?));
    retry(|| sender.connect(receiver.local_addr()?))?;
    let (all, deliveries) =
        (datagrams(1 + chaos.below(MAX_UDP_DATAGRAMS), chaos), DeliveryLog::default());

    let (outgoing, mut sent) = (Arc::clone(&all), 0);
    let send = async move |chaos: &Chaos| {
        while sent < outgoing.len() {
            if chaos.one_in(4) {
                let batch = outgoing.iter().take(sent + chaos.size(16));
                chaos.try_io(Op::UdpSend, sender.send_batch_tracked(batch, &mut sent)).await?;
            } else if chaos.try_io(Op::UdpSend, sender.send(&outgoing[sent])).await?.is_some() {
                sent += 1;
            }
        }
        Ok(())
    };

    let socket = Arc::clone(&receiver);
    let receive = async move |chaos: &Chaos| {
        let (mut batch, mut buffer) = (RecvBatch::new(chaos.size(8), MAX_LEN), [0; MAX_LEN]);
        while deliveries.arrivals() < all.len() {
            if chaos.one_in(4) {
                if chaos.try_io(Op::UdpRecv, socket.recv_batch(&mut batch)).await?.is_some() {
                    for (arrived, _) in batch.iter() {
                        record(arrived, &all, &deliveries);
                    }
                }
            } else if let Some(len) = chaos.try_io(Op::UdpRecv, socket.recv(&mut buffer)).await? {
                record(&buffer[..len], &all, &deliveries);
            }
        }
        Ok(())
    };
    try_join(run_on_any_worker(chaos, send), run_on_any_worker(chaos, receive)).await?;
    assert_no_more(|buffer| receiver.try_recv(buffer));
    Ok(())
}

/// Two senders wait for room in one socket.
pub async fn unix_datagrams(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let [sender, receiver] = <[_; 2]>::from(retry(UnixDatagram::pair)?).map(Arc::new);
    sender.set_send_buffer_size(chaos.size(64 << 10))?;
    let (all, deliveries) = (datagrams(1 + chaos.below(256), chaos), DeliveryLog::default());

    let send = |mut next: usize| {
        let (socket, all) = (Arc::clone(&sender), Arc::clone(&all));
        run_on_any_worker(chaos, async move |chaos: &Chaos| {
            while let Some(datagram) = all.get(next) {
                chaos.retry_io(Op::UnixDatagramSend, async || socket.send(datagram).await).await?;
                next += 2;
            }
            Ok(())
        })
    };
    let sends = try_join(send(0), send(1));

    let socket = Arc::clone(&receiver);
    let receive = async move |chaos: &Chaos| {
        let mut buffer = [0; MAX_LEN];
        while deliveries.arrivals() < all.len() {
            if let Some(len) = chaos.try_io(Op::UnixDatagramRecv, socket.recv(&mut buffer)).await? {
                record(&buffer[..len], &all, &deliveries);
            }
        }
        Ok(())
    };
    try_join(sends, run_on_any_worker(chaos, receive)).await?;
    assert_no_more(|buffer| receiver.try_recv(buffer));
    Ok(())
}
