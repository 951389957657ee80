//! Peers that stall, on a virtual clock.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::routing::get;
use futures_util::StreamExt;
use futures_util::future::join;
use onbeat::compat::serve::{Error, serve};
use onbeat::time;

use crate::support::*;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

#[test]
fn by_default_a_peer_that_sends_no_whole_request_has_30_seconds() {
    // A peer that has begun to speak has another second to finish, or to agree to the close.
    for (sent, seconds) in [(&b""[..], 30), (&GET[..20], 31), (&PREFACE[..10], 31), (PREFACE, 31)] {
        run_virtual(async {
            let ((network, listener), start) = (InMemory::listen(), time::now());
            let (_server, stream) = (Running::start(serve(listener, hello())), network.connect());
            stream.write_all(sent).await.unwrap();
            read_to_end(stream).await;
            assert_eq!(time::now() - start, seconds * SECOND, "after {sent:?}");
        });
    }
}

#[test]
fn a_trickled_head_gains_no_time() {
    run_virtual(async {
        let ((network, listener), start) = (InMemory::listen(), time::now());
        let _server = Running::start(serve(listener, hello()).header_timeout(5500 * MS));
        let stream = network.connect();
        stream.write_all(GET).await.unwrap();
        let trickle = async {
            for byte in GET.chunks(1) {
                time::sleep(SECOND).await;
                stream.write_all(byte).await?;
            }
            std::io::Result::Ok(())
        };
        let closed = async { (read_to_end(&stream).await, time::now() - start) };
        let (trickled, (replies, lasted)) = join(trickle, closed).await;
        trickled.unwrap_err();
        assert_eq!((replies.matches("200 OK").count(), lasted), (1, 5500 * MS));
    });
}

#[test]
fn pings_gain_no_time() {
    run_virtual(async {
        let ((network, listener), start) = (InMemory::listen(), time::now());
        let _server = Running::start(serve(listener, hello()));
        let stream = network.connect();
        stream.write_all(PREFACE).await.unwrap();
        let ping = async {
            for _ in 0..20 {
                time::sleep(7 * SECOND).await;
                stream.write_all(b"\0\0\x08\x06\0\0\0\0\0any data").await?;
            }
            std::io::Result::Ok(())
        };
        let closed = async { (read_to_end(&stream).await, time::now() - start) };
        let (_, (replies, lasted)) = join(ping, closed).await;
        assert_eq!((replies.matches("any data").count(), lasted), (4, 31 * SECOND));
    });
}

#[test]
fn the_time_counts_from_the_last_response_and_a_slow_handler_has_no_limit() {
    for version in Http::BOTH {
        run_virtual(async {
            let (network, listener) = InMemory::listen();
            let server = Running::start(serve(listener, sleepy()));
            let mut client = Client::over(network.connect(), version).await;
            for path in ["/sleep/0", "/sleep/1000", "/sleep/0"] {
                time::sleep(29 * SECOND).await;
                assert_eq!(client.get(path).await.unwrap(), "rested");
            }
            let answered = time::now();
            (&mut client.connection).await.unwrap().unwrap();
            assert_eq!(time::now() - answered, 30 * SECOND);
            server.drain_without_errors().await;
        });
    }
}

#[test]
fn a_body_may_pause_for_longer_than_every_timeout() {
    let events = async || {
        let ticks = time::interval(500 * SECOND).into_stream();
        Body::from_stream(ticks.take(3).map(|_| Ok::<_, Infallible>("tick ")))
    };
    for version in Http::BOTH {
        run_virtual(async {
            let (network, listener) = InMemory::listen();
            let _server = Running::start(serve(listener, hello().route("/events", get(events))));
            let mut client = Client::over(network.connect(), version).await;
            assert_eq!(client.get("/events").await.unwrap(), "tick tick tick ");
        });
    }
}

#[test]
fn a_slow_reader_is_served_and_one_that_stops_is_cut() {
    run_virtual(async {
        let (network, listener) = InMemory::listen();
        let large = axum::Router::new().route("/", get(counting(1 << 20)));
        let (server, stream) = (Running::start(serve(listener, large)), network.connect());
        stream.write_all(GET).await.unwrap();
        for _ in 0..5 {
            time::sleep(59 * SECOND).await;
            stream.read_exact(&mut [0; 4096]).await.unwrap();
        }
        time::sleep(60 * SECOND - MS).await;
        assert!(server.errors.borrow().is_empty());
        time::sleep(2 * MS).await;
        assert!(matches!(server.errors.borrow()[..], [Error::Stalled]));
        assert_eq!(read_to_end(stream).await.len(), 4096);
    });
}

#[test]
fn the_longest_timeouts_never_end_and_zero_does_not_spin() {
    run_virtual(async {
        let (network, listener) = InMemory::listen();
        let server = serve(listener, hello()).header_timeout(Duration::MAX);
        let server =
            Running::start(server.write_timeout(Duration::MAX).drain_timeout(Duration::MAX));
        let mut client = Client::over(network.connect(), Http::One).await;
        time::sleep(50_000 * SECOND).await;
        assert_eq!(client.get("/").await.unwrap(), "hello");
        server.drain_without_errors().await;

        let (network, listener) = InMemory::listen();
        let stream = network.connect();
        stream.write_all(b"GET /sleep/9 HTTP/1.1\r\nhost: localhost\r\n\r\n").await.unwrap();
        let _server = Running::start(serve(listener, sleepy()).header_timeout(Duration::ZERO));
        assert!(read_to_end(stream).await.ends_with("rested"));
    });
}
