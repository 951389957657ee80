//! How a server ends.

use std::io::ErrorKind;

use axum::Router;
use axum::routing::get;
use futures_util::future::join;
use onbeat::compat::serve::serve;
use onbeat::net::TcpStream;
use onbeat::task::CancelToken;
use onbeat::time;

use crate::support::*;

#[test]
fn requests_in_progress_finish_and_idle_connections_close_at_once() {
    for version in Http::BOTH {
        run_virtual(async {
            let ((network, listener), start) = (InMemory::listen(), time::now());
            let (server, silent) = (Running::start(serve(listener, sleepy())), network.connect());
            let mut idle = Client::over(network.connect(), version).await;
            let mut busy = Client::over(network.connect(), version).await;
            idle.get("/").await.unwrap();
            // In a client's pool, nobody notices that a connection has closed.
            let pooled = network.connect();
            pooled.write_all(b"POST / HTTP/1.1\r\ncontent-length: 2\r\n\r\nhi").await.unwrap();
            let drain = async {
                time::sleep(SECOND).await;
                server.stop.cancel();
                (&mut idle.connection).await.unwrap().unwrap();
                assert_eq!(read_to_end(silent).await, "");
                assert!(network.0.is_closed());
                assert_eq!(time::now() - start, SECOND);
                server.drain_without_errors().await;
                assert_eq!(time::now() - start, 5 * SECOND);
            };
            assert_eq!(join(busy.get("/sleep/5"), drain).await.0.unwrap(), "rested");
        });
    }
}

#[test]
fn the_drain_timeout_cancels_what_is_left_and_says_so() {
    for version in Http::BOTH {
        run_virtual(async {
            let ((network, listener), start) = (InMemory::listen(), time::now());
            let server = Running::start(serve(listener, sleepy()).drain_timeout(3 * SECOND));
            let mut client = Client::over(network.connect(), version).await;
            let drain = async {
                time::sleep(SECOND).await;
                server.stop.cancel();
                server.task.await.unwrap()
            };
            let (response, drained) = join(client.get("/sleep/100"), drain).await;
            response.unwrap_err();
            assert_eq!(drained.unwrap_err().kind(), ErrorKind::TimedOut);
            assert_eq!(time::now() - start, 4 * SECOND);
        });
    }
}

#[test]
fn dropping_a_server_cuts_its_connections() {
    for version in Http::BOTH {
        run_virtual(async {
            let ((network, listener), start) = (InMemory::listen(), time::now());
            let mut client = Client::over(network.connect(), version).await;
            let server = time::timeout(SECOND, serve(listener, sleepy()));
            join(client.get("/sleep/100"), server).await.0.unwrap_err();
            assert_eq!(time::now() - start, SECOND);
            assert!(network.0.is_closed());
        });
    }
}

/// hyper has done with the body while much of it is still in the server's socket. An HTTP/2 client
/// goes on sending window updates, which a closed socket would answer with a reset.
#[test]
fn a_large_response_that_begins_during_the_drain_arrives_whole() {
    for version in Http::BOTH {
        run(async {
            let (listener, body, started) = (listen(), counting(2 << 20), CancelToken::new());
            let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            stream.set_recv_buffer_size(64 * 1024).unwrap();
            let (starts, reply) = (started.clone(), body.clone());
            let late = async move || {
                starts.cancel();
                time::sleep(100 * MS).await;
                reply
            };
            let server = Running::start(serve(listener, Router::new().route("/", get(late))));
            let mut client = Client::over(stream, version).await;
            let drain = async {
                started.cancelled().await;
                server.drain_without_errors().await;
            };
            assert!(join(client.get("/"), drain).await.0.unwrap() == body);
        });
    }
}
