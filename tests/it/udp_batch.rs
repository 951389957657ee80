//! UDP in batches. Whatever the system merges on the way, the same datagrams come out.

use std::io::ErrorKind;

use futures_lite::future::zip;
use onbeat::net::{RecvBatch, UdpOptions, UdpSocket};
use proptest::collection::vec;
use proptest::sample::select;

use crate::support::*;
use crate::udp::bound;

/// Runs of datagrams, as their length and their count. They fit in a default receive buffer.
fn runs() -> impl proptest::strategy::Strategy<Value = Vec<(usize, usize)>> {
    vec((select(&[0, 1, 63, 64, 1200, 1201][..]), 1..12_usize), 0..6)
}

/// Datagrams that all differ, as far as their lengths allow.
fn datagrams(runs: &[(usize, usize)]) -> Vec<Vec<u8>> {
    let lengths = runs.iter().flat_map(|&(len, count)| std::iter::repeat_n(len, count));
    lengths.enumerate().map(|(index, len)| pattern(index + len).split_off(index)).collect()
}

async fn receive(socket: &UdpSocket, batch: &mut RecvBatch, count: usize) -> Vec<Vec<u8>> {
    let mut got = Vec::new();
    while got.len() < count {
        assert_eq!(socket.recv_batch(batch).await.unwrap(), batch.iter().count());
        assert!(batch.iter().all(|(data, info)| data.len() == info.len && !info.is_truncated));
        got.extend(batch.iter().map(|(data, _)| data.to_vec()));
    }
    got
}

#[test]
fn std_receives_each_datagram_of_a_batch_at_its_own_address() {
    for_all(48, (runs(), 1..20_usize), |(runs, stretch)| {
        let (sent, (sender, from)) = (datagrams(&runs), bound());
        let receivers = [(); 2].map(|()| std::net::UdpSocket::bind(ANY_PORT).unwrap());
        let receiver = |index: usize| &receivers[index / stretch % 2];
        let addressed =
            (0..).zip(&sent).map(|(at, data)| (data, receiver(at).local_addr().unwrap()));
        real_runtime().block_on(sender.send_batch(addressed)).unwrap();
        for (index, data) in sent.iter().enumerate() {
            let mut buf = [0; 4096];
            let (len, sender) = receiver(index).recv_from(&mut buf).unwrap();
            assert_eq!((&buf[..len], sender), (&data[..], from));
        }
    });
}

#[test]
fn a_batch_receives_what_was_sent_with_and_without_offload() {
    for_all(48, (runs(), 1..70_usize, proptest::bool::ANY), |(runs, slots, offload)| {
        let options = UdpOptions::new().recv_offload(offload && cfg!(target_os = "linux"));
        let (receiver, (sender, _)) = (options.bind(ANY_PORT).unwrap(), bound());
        sender.connect(receiver.local_addr().unwrap()).unwrap();
        run_as(Form::nth(slots), &real_runtime(), async move {
            let (sent, mut batch) =
                (datagrams(&runs), RecvBatch::new(slots, RecvBatch::OFFLOAD_SLOT));
            let both =
                zip(receive(&receiver, &mut batch, sent.len()), sender.send_batch(sent.iter()))
                    .await;
            both.1.unwrap();
            assert_eq!(both.0, sent);
        });
    });
}

#[test]
fn batches_beyond_the_limits_of_one_call_and_one_run_are_sent_whole() {
    let rising: Vec<_> = (1..80).map(|len| (len, 1)).collect();
    for runs in [&[(8, 150)][..], &[(8000, 9)], &rising] {
        let ((sender, _), (receiver, to), sent) = (bound(), bound(), datagrams(runs));
        receiver.set_recv_buffer_size(200_000).unwrap();
        sender.connect(to).unwrap();
        real_runtime().block_on(async {
            sender.send_batch(sent.iter()).await.unwrap();
            assert!(receive(&receiver, &mut RecvBatch::new(1000, 8000), sent.len()).await == sent);
        });
    }
}

#[test]
fn each_datagram_of_a_batch_has_its_own_sender_and_truncation() {
    on_real_clock(|_| async {
        let ((first, one), (second, other), (receiver, to)) = (bound(), bound(), bound());
        first.send_to(b"abcde", to).await.unwrap();
        second.send_to(b"wxyz", to).await.unwrap();
        let (mut batch, mut got) = (RecvBatch::new(4, 4), Vec::new());
        while got.len() < 2 {
            receiver.recv_batch(&mut batch).await.unwrap();
            got.extend(
                batch.iter().map(|(data, info)| (data.to_vec(), info.sender, info.is_truncated)),
            );
        }
        assert_eq!(got, [(b"abcd".to_vec(), one, true), (b"wxyz".to_vec(), other, false)]);
        assert_eq!(receiver.try_recv_batch(&mut batch).unwrap_err().kind(), ErrorKind::WouldBlock);
        assert!(batch.is_empty());
    });
}

#[test]
fn a_batch_that_fails_midway_says_where_and_goes_on() {
    on_real_clock(|_| async {
        let ((sender, _), (receiver, to)) = (bound(), bound());
        sender.connect(to).unwrap();
        let (mut all, mut sent) = (datagrams(&[(5, 2), (70_000, 1), (5, 2)]), 0);
        sender.send_batch_tracked(all.iter(), &mut sent).await.unwrap_err();
        assert_eq!(sent, 2);
        sent += 1;
        sender.send_batch_tracked(all.iter(), &mut sent).await.unwrap();
        all.remove(2);
        assert_eq!((sent, receive(&receiver, &mut RecvBatch::new(8, 8), 4).await), (5, all));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_refusal_wakes_a_waiting_batch() {
    on_real_clock(|_| async {
        let ((ours, _deaf), mut batch) = (crate::udp::refused(), RecvBatch::new(4, 4));
        let (received, _) = zip(ours.recv_batch(&mut batch), ours.send(b"x")).await;
        assert_eq!(received.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_peer_that_stays_away_is_reported_although_a_batch_discards_refusals() {
    let ((ours, _deaf), rising) = (crate::udp::refused(), datagrams(&[(1, 1), (2, 1), (3, 1)]));
    let error = real_runtime().block_on(async {
        loop {
            if let Err(error) = ours.send_batch(rising.iter()).await {
                break error;
            }
        }
    });
    assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
}

#[test]
fn datagrams_and_batches_cross_ipv6_loopback() {
    // Many containers have no IPv6 at all.
    if std::net::UdpSocket::bind("[::1]:0").is_err() {
        return;
    }
    for offload in [false, cfg!(target_os = "linux")] {
        let options = UdpOptions::new().only_v6(true);
        let client = options.bind("[::1]:0").unwrap();
        let server = options.recv_offload(offload).bind("[::1]:0").unwrap();
        let (from, to) = (client.local_addr().unwrap(), server.local_addr().unwrap());
        let sent = datagrams(&[(1200, 5), (64, 1), (0, 1), (1201, 2)]);
        let mut batch = RecvBatch::new(4, RecvBatch::OFFLOAD_SLOT);
        client.set_ttl(7).unwrap();
        assert_eq!(client.ttl().unwrap(), 7);
        real_runtime().block_on(async {
            client.send_batch(sent.iter().map(|data| (data, to))).await.unwrap();
            assert_eq!(receive(&server, &mut batch, sent.len()).await, sent);
            assert!(batch.iter().all(|(_, info)| info.sender == from));

            client.connect(to).unwrap();
            server.send_to(b"abcde", from).await.unwrap();
            let reply = client.recv_datagram(&mut [0; 4]).await.unwrap();
            assert_eq!((reply.len, reply.sender, reply.is_truncated), (4, to, true));
        });
    }
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn a_run_that_the_system_refuses_is_sent_one_by_one() {
    use std::os::fd::AsRawFd;

    let ((sender, _), (receiver, to), sent) = (bound(), bound(), datagrams(&[(100, 5)]));
    // Linux segments nothing for a socket without checksums.
    let (fd, on) = (sender.as_raw_fd(), std::ptr::from_ref(&1_i32).cast());
    // SAFETY: the value is an integer of that size.
    assert_eq!(unsafe { libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_NO_CHECK, on, 4) }, 0);
    real_runtime().block_on(async {
        sender.send_batch(sent.iter().map(|data| (data, to))).await.unwrap();
        assert_eq!(receive(&receiver, &mut RecvBatch::new(8, 500), 5).await, sent);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn with_offload_a_run_takes_one_slot_and_no_receive_can_merge_it() {
    let receiver = UdpOptions::new().recv_offload(true).bind(ANY_PORT).unwrap();
    let receiver = UdpSocket::from_std(receiver.into_std().unwrap()).unwrap();
    let ((sender, _), to) = (bound(), receiver.local_addr().unwrap());
    real_runtime().block_on(async {
        sender.send_batch(std::iter::repeat_n((b"abc", to), 10)).await.unwrap();
        assert_mentions(receiver.recv(&mut [0; 64]).await.unwrap_err(), "OFFLOAD_SLOT");
        let small = receiver.recv_batch(&mut RecvBatch::new(4, 1500)).await;
        assert_mentions(small.unwrap_err(), "OFFLOAD_SLOT");
        let mut batch = RecvBatch::new(1, RecvBatch::OFFLOAD_SLOT);
        assert_eq!(receiver.recv_batch(&mut batch).await.unwrap(), 10);
    });
}

/// The compiler checks that these can cross threads.
const _: fn(&'static UdpSocket, &mut RecvBatch) = |socket, batch| {
    fn crosses_threads(_: impl Send + Sync) {}
    crosses_threads((socket.recv_datagram(&mut []), socket.send_to(&[], ANY_PORT)));
    crosses_threads(onbeat::io::readable(socket));
    crosses_threads(async {
        socket.recv_batch(batch).await?;
        socket.send_batch(batch.iter().map(|(data, received)| (data, received.sender))).await
    });
};
