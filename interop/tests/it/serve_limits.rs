//! A server that runs short of something.

use std::future::{Ready, ready};
use std::io::{self, ErrorKind};
use std::task::{Context, Poll};

use axum::Router;
use onbeat::compat::serve::{Error, serve, serve_each};
use onbeat::net::TcpStream;
use onbeat::runtime::Capacity;
use onbeat::{Runtime, time};

use crate::support::*;

#[test]
fn failed_accepts_neither_spin_nor_end_the_server() {
    // Only a failure that may last is worth a rest.
    for (kind, rest) in [(ErrorKind::InvalidInput, 50), (ErrorKind::ConnectionAborted, 0)] {
        run_virtual(async {
            let ((network, listener), start) = (InMemory::listen(), time::now());
            let server = Running::start(serve(listener, hello()));
            (0..10).for_each(|_| network.0.try_send(Err(kind.into())).unwrap());
            let mut client = Client::over(network.connect(), Http::One).await;
            assert_eq!(client.get("/").await.unwrap(), "hello");
            assert_eq!(time::now() - start, 10 * rest * MS);
            let is_reported = |error| matches!(error, Error::Accept(cause) if cause.kind() == kind);
            assert_eq!(
                server.drain().await.into_iter().map(is_reported).collect::<Vec<_>>(),
                [true; 10]
            );
        });
    }
}

#[test]
fn service_recovers_when_descriptors_do() {
    let capacity = Capacity::new().tasks(8, 1024).descriptors(4);
    run_on(Runtime::builder().capacity(capacity).build().unwrap(), async {
        let listener = listen();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let ballast = (listen(), listen());
        let server = Running::start(serve(listener, hello()));
        while server.errors.borrow().is_empty() {
            time::sleep(MS).await;
        }
        assert!(matches!(server.errors.borrow()[0], Error::Accept(_)));
        drop(ballast);
        assert_eq!(Client::over(stream, Http::One).await.get("/").await.unwrap(), "hello");
    });
}

#[test]
fn clients_beyond_the_limit_wait_their_turn() {
    run_virtual(async {
        let (network, listener) = InMemory::listen();
        let _server = Running::start(serve(listener, hello()).max_connections(2));
        let [first, _second, third] = [(); 3].map(|()| network.connect());
        third.write_all(GET).await.unwrap();
        assert!(time::timeout(10 * SECOND, third.read(&mut [0])).await.is_err());
        drop(first);
        assert_eq!(time::timeout(MS, third.read(&mut [0])).await.unwrap().unwrap(), 1);
    });
}

#[test]
fn a_connection_waits_for_room_in_a_fixed_capacity() {
    let capacity = Capacity::new().tasks(3, 256);
    run_on(Runtime::builder().capacity(capacity).virtual_clock().build().unwrap(), async {
        let (network, listener) = InMemory::listen();
        let _server = Running::start(serve(listener, hello()));
        // The server and its listener leave room for one connection at a time.
        let streams = [(); 5].map(|()| network.connect());
        for stream in streams {
            stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
            assert!(read_to_end(stream).await.ends_with("hello"));
        }
    });
}

#[test]
fn an_http2_request_without_a_task_closes_its_connection_cleanly() {
    let (stream, listener) = {
        let listener = listen();
        (std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener)
    };
    let address = listener.local_addr().unwrap();
    let capacity = Capacity::new().tasks(8, 256).descriptors(8);
    run_on(Runtime::builder().capacity(capacity).build().unwrap(), async {
        let server = Running::start(serve(listener, hello()));
        // The client needs tasks too, so it has a runtime of its own.
        let (go, gone) = onbeat::sync::remote::channel(1);
        let (warm, warmed) = onbeat::sync::remote::channel(1);
        let client = onbeat::blocking::run(move || {
            run(async {
                let mut client =
                    Client::over(TcpStream::from_std(stream).unwrap(), Http::Two).await;
                warm.send(client.get("/").await.unwrap()).await.unwrap();
                gone.recv().await.unwrap();
                client.get("/").await.unwrap_err();
                (&mut client.connection).await.unwrap()
            })
        });
        let refuse = async {
            assert_eq!(warmed.recv().await.unwrap(), "hello");
            let ballast = fill_capacity();
            go.send(()).await.unwrap();
            ballast
        };
        let (closed, ballast) = futures_util::future::join(client, refuse).await;
        closed.unwrap().unwrap();

        ballast.into_iter().for_each(|task| task.cancel());
        let stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
        assert!(read_to_end(stream).await.ends_with("hello"));
        assert!(
            matches!(&server.drain().await[0], Error::Refused(cause) if cause.contains("task"))
        );
    });
}

#[test]
fn a_server_with_no_room_for_its_listener_says_why() {
    run_on(with_fixed_capacity(), async {
        let _ballast = fill_capacity();
        assert_eq!(serve(listen(), hello()).await.unwrap_err().kind(), ErrorKind::OutOfMemory);
    });
}

/// Fails to make its first service, makes a second, and then breaks down.
struct Failing(u8);

impl tower::Service<()> for Failing {
    type Response = Router;
    type Error = io::Error;
    type Future = Ready<io::Result<Router>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(if self.0 < 2 { Ok(()) } else { Err(io::Error::other("broken down")) })
    }

    fn call(&mut self, (): ()) -> Self::Future {
        self.0 += 1;
        ready(if self.0 == 1 { Err(io::Error::other("not this one")) } else { Ok(hello()) })
    }
}

#[test]
fn a_failure_to_make_a_service_costs_a_connection_and_one_to_get_ready_drains_the_server() {
    run_virtual(async {
        let (network, listener) = InMemory::listen();
        let server = Running::start(serve_each(listener, Failing(0)));
        assert_eq!(read_to_end(network.connect()).await, "");
        let last = network.connect();
        last.write_all(GET).await.unwrap();
        assert!(read_to_end(last).await.ends_with("hello"));
        assert!(server.task.await.unwrap().unwrap_err().to_string().contains("broken down"));
        assert!(matches!(server.errors.borrow()[..], [Error::MakeService(_)]));
    });
}
