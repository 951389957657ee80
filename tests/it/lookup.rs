//! Name lookup. No name here leaves the machine.

use std::io::ErrorKind;
use std::net::ToSocketAddrs;

use onbeat::net::{TcpListener, TcpStream, lookup_host};

use crate::support::*;

#[test]
fn a_name_gives_what_std_gives() {
    on_real_clock(|_| async {
        let expected = Vec::from_iter("localhost:80".to_socket_addrs().unwrap());
        assert_eq!(Vec::from_iter(lookup_host("localhost:80").await.unwrap()), expected);
        assert_eq!(Vec::from_iter(lookup_host(("localhost", 80)).await.unwrap()), expected);
    });
}

#[test]
fn connecting_by_name_reaches_whichever_address_listens() {
    on_real_clock(|_| async {
        let addrs = "localhost:0".to_socket_addrs().unwrap();
        for listener in addrs.filter_map(|addr| TcpListener::bind(addr).ok()) {
            let addr = listener.local_addr().unwrap();
            let client = TcpStream::connect(format!("localhost:{}", addr.port())).await.unwrap();
            assert_eq!(client.peer_addr().unwrap().port(), addr.port());
        }
    });
}

#[test]
fn when_no_address_answers_the_error_is_the_refusal() {
    // A client's own port stays taken, and nothing listens there.
    let (client, _server) = std_pair();
    let addr = ("localhost", client.local_addr().unwrap().port());
    let refusal = real_runtime().block_on(TcpStream::connect(addr)).unwrap_err();
    assert_eq!(refusal.kind(), std::net::TcpStream::connect(addr).unwrap_err().kind());
}

#[test]
fn numeric_addresses_need_no_thread_nor_even_a_runtime() {
    use futures_lite::future::block_on;
    let expected = ["[::1]:80".parse().unwrap()];
    assert!(block_on(lookup_host("[::1]:80")).unwrap().eq(expected));
    assert!(block_on(lookup_host(("::1", 80))).unwrap().eq(expected));
    assert!(block_on(lookup_host("127.0.0.1:80")).is_ok());
}

#[test]
fn what_is_neither_a_name_nor_an_address_is_refused_and_quoted() {
    real_runtime().block_on(async {
        for text in ["", "localhost", ":80", "localhost:http", "localhost:65536", "::1:80", "\0:1"]
        {
            let error = TcpStream::connect(text).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput, "{text:?}");
            assert_mentions(error, "\"");
        }
    });
    assert_mentions(TcpListener::bind("localhost:0").unwrap_err(), "not a numeric address");
}
