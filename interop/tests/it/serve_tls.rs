//! `serve` with rustls.

use std::io::ErrorKind;

use futures_rustls::TlsConnector;
use onbeat::compat::serve::{Error, serve};
use onbeat::net::TcpStream;
use onbeat::time;

use crate::support::*;

#[test]
fn alpn_chooses_the_version() {
    let identity = Identity::new();
    run(async {
        let listener = listen();
        let address = listener.local_addr().unwrap();
        let _server = Running::start(serve(listener, hello()).tls(identity.server()));
        for (offered, chosen, version) in [
            (&["http/1.1", "h2"][..], Some("h2"), Http::Two),
            (&["http/1.1"], Some("http/1.1"), Http::One),
            (&[], None, Http::One),
        ] {
            let stream = TcpStream::connect(address).await.unwrap();
            let connector = TlsConnector::from(identity.client(offered));
            let stream = connector.connect(server_name(), stream).await.unwrap();
            assert_eq!(stream.get_ref().1.alpn_protocol(), chosen.map(str::as_bytes));
            let (mut client, body) = (Client::over(stream, version).await, counting(1 << 20));
            assert!(client.post("/", &body).await.unwrap() == body);
        }
    });
}

#[test]
fn the_programs_own_protocols_are_kept_and_a_drain_ends_tls_properly() {
    let identity = Identity::new();
    run_virtual(async {
        let ((network, listener), mut config) = (InMemory::listen(), identity.server());
        config.alpn_protocols = vec!["http/1.1".into()];
        let server = Running::start(serve(listener, hello()).tls(config));
        let connector = TlsConnector::from(identity.client(&["h2", "http/1.1"]));
        let stream = connector.connect(server_name(), network.connect()).await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"http/1.1"[..]));

        let (mid_handshake, start) = (network.connect(), time::now());
        time::sleep(SECOND).await;
        server.drain_without_errors().await;
        assert_eq!(time::now() - start, SECOND);
        // Without `close_notify`, rustls fails this read.
        assert_eq!(read_to_end(stream).await, "");
        assert_eq!(read_to_end(mid_handshake).await, "");
    });
}

#[test]
fn a_failed_or_silent_handshake_costs_only_its_connection() {
    let identity = Identity::new();
    run_virtual(async {
        let ((network, listener), start) = (InMemory::listen(), time::now());
        let server = Running::start(serve(listener, hello()).tls(identity.server()));
        let (silent, plain) = (network.connect(), network.connect());
        plain.write_all(GET).await.unwrap();
        assert!(!read_to_end(plain).await.contains("hello"));

        let connector = TlsConnector::from(identity.client(&[]));
        let stream = connector.connect(server_name(), network.connect()).await.unwrap();
        let mut client = Client::over(stream, Http::One).await;
        assert_eq!(client.get("/").await.unwrap(), "hello");
        assert_eq!(time::now(), start);

        assert_eq!(read_to_end(silent).await, "");
        assert_eq!(time::now() - start, 10 * SECOND);
        let errors = server.drain().await;
        let [Error::Handshake(first), Error::Handshake(second)] = &errors[..] else {
            panic!("{errors:?}");
        };
        assert_eq!([first.kind(), second.kind()], [ErrorKind::InvalidData, ErrorKind::TimedOut]);
    });
}
