//! `TcpListener`, `TcpOptions`, and connecting.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::net::{self, Ipv4Addr, SocketAddr};
use std::pin::pin;

use futures_lite::future::zip;
use onbeat::net::{TcpListener, TcpOptions, TcpStream};
use onbeat::time;
use socket2::{Domain, SockRef, Socket, Type};

use crate::support::*;

async fn assert_connects(listener: TcpListener) {
    let addr = listener.local_addr().unwrap();
    let (accepted, client) = zip(listener.accept(), TcpStream::connect(addr)).await;
    let ((server, peer), client) = (accepted.unwrap(), client.unwrap());
    assert_eq!([client.local_addr().unwrap(), server.peer_addr().unwrap()], [peer; 2]);
    assert_eq!([client.peer_addr().unwrap(), server.local_addr().unwrap()], [addr; 2]);
    client.set_ttl(42).unwrap();
    assert_eq!(client.ttl().unwrap(), 42);
    assert_eq!(zip(read_byte(&server), client.write_all(&[7])).await.0, 7);
}

#[test]
fn both_ends_agree_on_their_addresses_over_either_ip_version() {
    // Many containers have no IPv6 at all.
    for addr in
        [ANY_PORT, "[::1]:0"].into_iter().filter(|addr| net::TcpListener::bind(addr).is_ok())
    {
        on_real_clock(|_| assert_connects(TcpListener::bind(addr).unwrap()));
    }
}

#[test]
fn a_listener_converts_from_and_to_a_blocking_one() {
    let from_std = || TcpListener::from_std(net::TcpListener::bind(ANY_PORT).unwrap()).unwrap();
    on_real_clock(|_| assert_connects(from_std()));

    let listener = from_std().into_std().unwrap();
    let addr = listener.local_addr().unwrap();
    let client = std::thread::spawn(move || net::TcpStream::connect(addr).unwrap());
    assert_eq!(listener.accept().unwrap().1, client.join().unwrap().local_addr().unwrap());
}

#[test]
fn text_that_is_not_a_numeric_address_is_refused_and_quoted() {
    for text in ["", "localhost:80", "127.0.0.1", "127.0.0.1:65536"] {
        let error = TcpListener::bind(text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_mentions(error, &format!("{text:?}"));
    }
}

#[test]
fn a_port_that_is_in_use_is_refused() {
    let (_listener, addr) = listen();
    assert_eq!(TcpListener::bind(addr).unwrap_err().kind(), ErrorKind::AddrInUse);
}

#[test]
fn the_default_backlog_is_deep() {
    // The least limit that a supported system has by default is 128.
    let (listener, addr) = listen();
    let clients: Vec<_> = (0..120).map(|_| net::TcpStream::connect(addr).unwrap()).collect();
    real_runtime().block_on(async {
        for _ in &clients {
            let (_, peer) = listener.accept().await.unwrap();
            assert!(clients.iter().any(|client| client.local_addr().unwrap() == peer));
        }
    });
}

#[test]
fn options_reach_the_socket() {
    assert_eq!(SockRef::from(&listen().0).reuse_address().unwrap(), cfg!(unix));
    let options = TcpOptions::new().backlog(u32::MAX).reuse_address(false).only_v6(true);
    let options = options.recv_buffer_size(20_000).send_buffer_size(30_000);
    let listener = options.listen((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let socket = SockRef::from(&listener);
    assert!(!socket.reuse_address().unwrap());
    assert!((20_000..=40_000).contains(&socket.recv_buffer_size().unwrap()));
    assert!((30_000..=60_000).contains(&socket.send_buffer_size().unwrap()));
}

#[test]
fn a_connection_binds_the_local_address_that_it_is_given() {
    let ((_listener, addr), (_other, taken)) = (listen(), listen());
    let runtime = real_runtime();
    let connect_from = |local| runtime.block_on(TcpOptions::new().local_addr(local).connect(addr));
    assert_eq!(connect_from(taken).unwrap_err().kind(), ErrorKind::AddrInUse);
    assert_eq!(connect_from(ANY_PORT.parse().unwrap()).unwrap().peer_addr().unwrap(), addr);
}

#[cfg(unix)]
#[test]
fn listeners_share_a_port_if_all_ask_to() {
    let shared = TcpOptions::new().reuse_port(true);
    let first = shared.listen(ANY_PORT).unwrap();
    let addr = first.local_addr().unwrap();
    assert_eq!(shared.listen(addr).unwrap().local_addr().unwrap(), addr);
    assert_eq!(TcpListener::bind(addr).unwrap_err().kind(), ErrorKind::AddrInUse);
}

#[test]
fn readable_waits_until_try_accept_would_succeed() {
    on_real_clock(|_| async {
        let (listener, addr) = listen();
        for _ in 0..3 {
            assert_eq!(listener.try_accept().unwrap_err().kind(), ErrorKind::WouldBlock);
            assert!(time::timeout(MS, listener.readable()).await.is_err());
            let client = net::TcpStream::connect(addr).unwrap();
            listener.readable().await.and(listener.readable().await).unwrap();
            assert_eq!(listener.try_accept().unwrap().1, client.local_addr().unwrap());
        }
    });
}

#[test]
fn a_refusal_is_reported_also_when_wake_ups_are_spurious() {
    // A port that stays taken, so that no other test can listen on it.
    let (_listener, addr) = listen();
    let holder = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    holder.bind(&ANY_PORT.parse::<SocketAddr>().unwrap().into()).unwrap();
    holder.connect(&addr.into()).unwrap();
    let closed = holder.local_addr().unwrap().as_socket().unwrap();

    for is_spurious in [false, true] {
        on_real_clock(|_| async move {
            let mut connect = pin!(TcpStream::connect(closed));
            let refusal = poll_fn(|cx| {
                if is_spurious {
                    cx.waker().wake_by_ref();
                }
                connect.as_mut().poll(cx)
            });
            assert_eq!(refusal.await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
        });
    }
}

#[cfg(target_os = "linux")]
#[test]
fn spurious_polls_do_not_complete_a_connection_that_is_still_in_progress() {
    on_virtual_clock(|_| async {
        // With its backlog full, Linux leaves the next attempt unanswered.
        let listener = TcpOptions::new().backlog(0).listen(ANY_PORT).unwrap();
        let addr = listener.local_addr().unwrap();
        let _queued = net::TcpStream::connect(addr).unwrap();
        listener.readable().await.unwrap();
        let mut connect = pin!(TcpStream::connect(addr));
        for _ in 0..20 {
            assert!(time::timeout(MS, &mut connect).await.is_err());
        }
    });
}
