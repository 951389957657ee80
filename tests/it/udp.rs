//! UDP sockets, one datagram at a time.

use std::io::ErrorKind;
use std::net::{self, SocketAddr};
use std::rc::Rc;

use futures_lite::future::zip;
use onbeat::net::{UdpOptions, UdpSocket};
use onbeat::step::{self, Step};
use onbeat::time;

use crate::support::*;

pub fn bound() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind(ANY_PORT).unwrap();
    let addr = socket.local_addr().unwrap();
    (socket, addr)
}

/// A socket, and a port that refuses what it sends: it is held by one that hears only itself.
#[cfg(target_os = "linux")]
pub fn refused() -> (UdpSocket, UdpSocket) {
    let ((ours, _), (deaf, addr)) = (bound(), bound());
    deaf.connect(addr).unwrap();
    ours.connect(addr).unwrap();
    (ours, deaf)
}

#[test]
fn a_long_datagram_is_reported_as_truncated_with_its_sender_and_an_empty_one_arrives() {
    on_real_clock(|_| async {
        let ((sender, from), (receiver, to)) = (bound(), bound());
        for (sent, is_truncated) in [(&b"abcde"[..], true), (b"abcd", false), (b"", false)] {
            let mut buf = [0; 4];
            let (peeked, count) =
                zip(receiver.peek_datagram(&mut [0; 4]), sender.send_to(sent, to)).await;
            let received = receiver.recv_datagram(&mut buf).await.unwrap();
            assert_eq!((peeked.unwrap(), count.unwrap()), (received, sent.len()));
            assert_eq!((received.sender, received.is_truncated), (from, is_truncated));
            assert_eq!(buf[..received.len], sent[..sent.len().min(4)]);
        }
        assert_eq!(receiver.try_recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    });
}

#[test]
#[cfg(unix)]
fn receives_give_what_std_gives() {
    for_all(32, proptest::collection::vec((0..3000_usize, 0..3000_usize), 1..8), |cases| {
        let (ours, to) = bound();
        let [sender, oracle] = [(); 2].map(|()| net::UdpSocket::bind(ANY_PORT).unwrap());
        let runtime = real_runtime();
        for (len, room) in cases {
            sender.send_to(&pattern(len), to).unwrap();
            sender.send_to(&pattern(len), oracle.local_addr().unwrap()).unwrap();
            let (mut got, mut expected) = (vec![0; room], vec![0; room]);
            let outcome = runtime.block_on(ours.recv_from(&mut got)).unwrap();
            assert_eq!((outcome, got), (oracle.recv_from(&mut expected).unwrap(), expected));
        }
    });
}

#[test]
fn a_connected_socket_hears_only_its_peer() {
    on_real_clock(|_| async {
        let ((ours, here), (peer, there), (stranger, _)) = (bound(), bound(), bound());
        ours.connect(there).unwrap();
        peer.connect(here).unwrap();
        assert_eq!(ours.peer_addr().unwrap(), there);
        stranger.send_to(b"stranger", here).await.unwrap();
        peer.send(b"peer").await.unwrap();
        assert_eq!(ours.recv_from(&mut [0; 16]).await.unwrap(), (4, there));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_refusal_wakes_a_waiting_receiver() {
    on_real_clock(|_| async {
        let (ours, _deaf) = refused();
        let (received, _) = zip(ours.recv(&mut [0]), ours.send(b"x")).await;
        assert_eq!(received.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    });
}

#[test]
fn bad_sends_fail_as_in_std() {
    let ((ours, addr), oracle) = (bound(), net::UdpSocket::bind(ANY_PORT).unwrap());
    let code = |result: std::io::Result<usize>| result.unwrap_err().raw_os_error().unwrap();
    let huge = vec![0; 70_000];
    real_runtime().block_on(async {
        assert_eq!(code(ours.send_to(&huge, addr).await), code(oracle.send_to(&huge, addr)));
        assert_eq!(code(ours.send(b"x").await), code(oracle.send(b"x")));
        assert_mentions(ours.send_to(b"x", "nonsense").await.unwrap_err(), "nonsense");
    });
}

#[test]
fn every_waiting_receiver_is_woken() {
    on_virtual_clock(|_| async {
        let ((sender, _), (receiver, to), log) = (bound(), bound(), Log::new());
        let receiver = Rc::new(receiver);
        let receivers = Form::ALL.map(|form| {
            let receiver = Rc::clone(&receiver);
            form.spawn(async move { log.push(receiver.recv(&mut [0; 8]).await.unwrap()) })
        });
        settle().await;
        sender.send_batch((1..=3).map(|len| (&b"abc"[..len], to))).await.unwrap();
        join_all(receivers).await;
        assert_eq!(log.take(), [1, 2, 3]);
    });
}

#[test]
fn receives_that_race_tiny_timeouts_lose_and_repeat_nothing() {
    on_real_clock(|_| async {
        let ((sender, _), (receiver, to)) = (bound(), bound());
        for count in 0..200 {
            let send = async {
                time::sleep(u32::from(count) % 7 * 5 * US).await;
                sender.send_to(&[count], to).await.unwrap();
            };
            let mut got = [0];
            let receive =
                async { while time::timeout(10 * US, receiver.recv(&mut got)).await.is_err() {} };
            zip(send, receive).await;
            assert_eq!(got, [count]);
        }
    });
}

#[test]
fn a_step_task_echoes_with_the_try_forms() {
    real_runtime().block_on(async {
        let ((client, _), (server, to)) = (bound(), bound());
        let echo = step::spawn(move |cx| match server.try_recv_from(&mut [0; 8]) {
            Ok((len, from)) => server.try_send_to(&pattern(len), from).map(|_| Step::Done),
            Err(_) => cx.wait_readable(&server).map(|()| Step::Wait),
        });
        onbeat::task::yield_now().await;
        client.send_to(b"abc", to).await.unwrap();
        assert_eq!(client.recv_from(&mut [0; 8]).await.unwrap(), (3, to));
        join(echo.unwrap()).await;
    });
}

#[test]
fn a_port_is_shared_only_on_request() {
    let (_first, addr) = bound();
    let error = UdpSocket::bind(addr).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert_mentions(error, &addr.to_string());
    let sharing = UdpOptions::new().reuse_address(true).reuse_port(cfg!(unix));
    let first = sharing.bind(ANY_PORT).unwrap();
    sharing.bind(first.local_addr().unwrap()).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn a_group_is_heard_while_it_is_joined() {
    skip_under!(Qemu, "lacks the socket option IP_MULTICAST_IF");
    on_real_clock(|_| async {
        let (group, loopback) = (net::Ipv4Addr::new(239, 255, 7, 7), net::Ipv4Addr::LOCALHOST);
        let ((sender, from), member) = (bound(), UdpSocket::bind((group, 0)).unwrap());
        let to = member.local_addr().unwrap();
        sender.set_multicast_if_v4(&loopback).unwrap();
        sender.set_multicast_ttl_v4(0).unwrap();
        member.join_multicast_v4(&group, &loopback).unwrap();
        sender.send_batch(std::iter::repeat_n((b"ab", to), 2)).await.unwrap();
        for _ in 0..2 {
            assert_eq!(member.recv_from(&mut [0; 8]).await.unwrap(), (2, from));
        }
        socket2::SockRef::from(&member).set_multicast_all_v4(false).unwrap();
        member.leave_multicast_v4(&group, &loopback).unwrap();
        sender.send_to(b"unheard", to).await.unwrap();
        assert!(time::timeout(2 * MS, member.readable()).await.is_err());
    });
}

#[test]
#[cfg(target_os = "linux")]
fn broadcast_needs_leave() {
    on_real_clock(|_| async {
        let ((sender, from), listener) = (bound(), UdpSocket::bind("127.255.255.255:0").unwrap());
        let to = listener.local_addr().unwrap();
        assert_eq!(sender.send_to(b"x", to).await.unwrap_err().kind(), ErrorKind::PermissionDenied);
        sender.set_broadcast(true).unwrap();
        sender.send_to(b"all", to).await.unwrap();
        assert_eq!(listener.recv_from(&mut [0; 8]).await.unwrap(), (3, from));
    });
}
