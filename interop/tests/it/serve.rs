//! `serve` with axum routers and plain tower services.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use axum::extract::{ConnectInfo, Request};
use axum::http::{Response, StatusCode, header};
use axum::routing::get;
use futures_util::{AsyncReadExt, AsyncWriteExt};
use onbeat::compat::hyper::Io;
use onbeat::compat::serve::{Error, serve, serve_each};
use onbeat::net::TcpStream;
use onbeat::{fiber, task, time};
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

use crate::support::*;

#[test]
fn a_router_answers_both_versions_on_one_port() {
    async fn patient() -> String {
        time::timeout(60 * SECOND, time::sleep(MS)).await.unwrap();
        task::checkpoint().await;
        let spawned = onbeat::runtime::Handle::current().unwrap().spawn(async { 7 }).unwrap();
        assert_eq!(spawned.await.unwrap(), 7);
        task::current().unwrap().name().unwrap().unwrap().into()
    }
    run(async {
        let listener = listen();
        let address = listener.local_addr().unwrap();
        let router = hello().route("/patient", get(patient));
        let server = Running::start(serve(listener, router).name("api"));
        for version in Http::BOTH {
            let stream = TcpStream::connect(address).await.unwrap();
            let (mut client, body) = (Client::over(stream, version).await, counting(1 << 20));
            assert_eq!(client.get("/").await.unwrap(), "hello");
            assert!(client.post("/", &body).await.unwrap() == body);
            assert_eq!(client.get("/patient").await.unwrap(), "api");
        }
        server.drain().await;
    });
}

#[test]
fn connect_info_has_the_peers_address() {
    run(async {
        let listener = listen();
        let address = listener.local_addr().unwrap();
        let peer = async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.to_string();
        let router = hello().route("/peer", get(peer));
        let each = router.into_make_service_with_connect_info::<SocketAddr>();
        let _server = Running::start(serve_each(listener, each));
        for version in Http::BOTH {
            let stream = TcpStream::connect(address).await.unwrap();
            let own = stream.local_addr().unwrap().to_string();
            assert_eq!(Client::over(stream, version).await.get("/peer").await.unwrap(), own);
        }
    });
}

#[test]
#[cfg(unix)]
fn it_serves_a_unix_socket() {
    use onbeat::net::{UnixListener, UnixStream};

    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    run(async {
        let _server = Running::start(serve(UnixListener::bind(&path).unwrap(), hello()));
        let mut client = Client::over(UnixStream::connect(&path).await.unwrap(), Http::One).await;
        assert_eq!(client.get("/").await.unwrap(), "hello");
    });
}

#[test]
fn a_service_need_not_be_send() {
    run_virtual(async {
        let ((network, listener), count) = (InMemory::listen(), Rc::new(Cell::new(0)));
        let service = tower::service_fn(move |_| {
            let count = Rc::clone(&count);
            async move {
                task::yield_now().await;
                Ok::<_, Infallible>(Response::new(count.replace(count.get() + 1).to_string()))
            }
        });
        let _server = Running::start(serve(listener, service));
        for (version, expected) in Http::BOTH.into_iter().zip(["0", "1"]) {
            let mut client = Client::over(network.connect(), version).await;
            assert_eq!(client.get("/").await.unwrap(), expected);
        }
    });
}

#[test]
fn bad_requests_and_panics_end_only_their_own_connection() {
    async fn panics() {
        panic!("on purpose");
    }
    run_virtual(async {
        let (network, listener) = InMemory::listen();
        let server = Running::start(serve(listener, hello().route("/panic", get(panics))));
        let garbage = network.connect();
        garbage.write_all(b"\x01\x02 nonsense\r\n\r\n").await.unwrap();
        assert!(read_to_end(garbage).await.starts_with("HTTP/1.1 400"));
        for version in Http::BOTH {
            Client::over(network.connect(), version).await.get("/panic").await.unwrap_err();
            let mut client = Client::over(network.connect(), version).await;
            assert_eq!(client.get("/").await.unwrap(), "hello");
        }
        assert!(matches!(server.drain().await[0], Error::Http(_)));
    });
}

#[test]
fn a_refusal_reaches_a_client_that_sends_its_whole_body_first() {
    run(async {
        let (listener, body) = (listen(), vec![b'x'; 16 << 20]);
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let _server = Running::start(serve(listener, hello()));
        let head = format!("PUT /missing HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len());
        stream.write_all(head.as_bytes()).await.unwrap();
        stream.write_all(&body).await.unwrap();
        assert!(read_to_end(stream).await.starts_with("HTTP/1.1 404"));
    });
}

#[test]
fn hypers_own_options_apply() {
    run_virtual(async {
        let (network, listener) = InMemory::listen();
        let server = serve(listener, hello()).http(|options| _ = options.http1().keep_alive(false));
        let (_server, stream) = (Running::start(server), network.connect());
        stream.write_all(GET).await.unwrap();
        assert!(read_to_end(stream).await.contains("connection: close"));
    });
}

async fn shouting_websocket(request: Request) -> Response<String> {
    let key = &request.headers()[header::SEC_WEBSOCKET_KEY];
    let accept = tungstenite::handshake::derive_accept_key(key.as_bytes());
    let shout = move || -> io::Result<()> {
        let stream = Io::new(fiber::wait(hyper::upgrade::on(request))?.unwrap());
        let mut socket = WebSocket::from_raw_socket(fiber::Io::new(stream), Role::Server, None);
        while let Ok(Message::Text(text)) = socket.read() {
            socket.send(text.to_uppercase().into()).unwrap();
        }
        Ok(())
    };
    task::Builder::new().stack_size(1 << 20).spawn_fiber(shout).unwrap();
    Response::builder()
        .status(StatusCode::SWITCHING_PROTOCOLS)
        .header(header::CONNECTION, "upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_ACCEPT, accept)
        .body(String::new())
        .unwrap()
}

#[test]
fn an_upgraded_connection_goes_to_a_fiber_and_outlives_timeouts_and_the_drain() {
    run_virtual(async {
        let (network, listener) = InMemory::listen();
        let server = Running::start(serve(listener, hello().route("/ws", get(shouting_websocket))));
        let stream = fiber::Io::new(network.connect());
        let client = task::Builder::new().stack_size(1 << 20).spawn_fiber(|| {
            let (mut socket, _) = tungstenite::client("ws://localhost/ws", stream).unwrap();
            fiber::wait(time::sleep(1000 * SECOND)).unwrap();
            fiber::wait(server.drain_without_errors()).unwrap();
            socket.send("hello".into()).unwrap();
            socket.read().unwrap()
        });
        assert_eq!(client.unwrap().await.unwrap(), Message::from("HELLO"));
    });
}

#[test]
fn a_quiet_http2_tunnel_is_not_idle() {
    run_virtual(async {
        let (network, listener) = InMemory::listen();
        let tunnel = tower::service_fn(async |request: hyper::Request<_>| {
            let echo = async {
                let stream = Io::new(hyper::upgrade::on(request).await.unwrap());
                let (reader, mut writer) = stream.split();
                futures_util::io::copy(reader, &mut writer).await
            };
            onbeat::spawn(echo).map(|_| Response::new(String::new()))
        });
        let _server = Running::start(serve(listener, tunnel));
        let mut client = Client::over(network.connect(), Http::Two).await;
        let connect = Request::connect("localhost:1").body(String::new()).unwrap();
        let response = client.send(connect).await.unwrap();
        let mut stream = Io::new(hyper::upgrade::on(response).await.unwrap());
        time::sleep(1000 * SECOND).await;
        let mut echoed = [0; 5];
        stream.write_all(b"hello").await.unwrap();
        stream.read_exact(&mut echoed).await.unwrap();
        assert_eq!(&echoed, b"hello");
    });
}
