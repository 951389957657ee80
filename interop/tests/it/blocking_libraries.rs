//! Blocking libraries in fibers. Both ends share one thread, so a call that blocked it would hang.

use std::io::{self, BufReader, Read, Write};

use onbeat::net::TcpStream;
use onbeat::task::JoinHandle;
use onbeat::{fiber, time};
use rustls::{ClientConnection, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use tungstenite::Message;

use crate::support::*;

type Plain = fiber::Io<TcpStream>;

async fn tls_pair() -> (StreamOwned<ClientConnection, Plain>, StreamOwned<ServerConnection, Plain>)
{
    let (identity, (near, far)) = (Identity::new(), tcp_pair().await);
    let client = ClientConnection::new(identity.client(&[]), server_name()).unwrap();
    let server = ServerConnection::new(identity.server().into()).unwrap();
    (StreamOwned::new(client, fiber::Io::new(near)), StreamOwned::new(server, fiber::Io::new(far)))
}

/// With the default stack.
fn spawn<T: 'static>(work: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    fiber::spawn(work).unwrap()
}

#[test]
fn rustls_shakes_hands_and_moves_more_than_the_socket_holds() {
    run(async {
        let ((mut client, mut server), sent) = (tls_pair().await, counting(5 << 20));
        let expected = sent.clone();
        let sender = spawn(move || {
            client.write_all(sent.as_bytes())?;
            client.conn.send_close_notify();
            client.flush().map(|()| client)
        });
        let received = spawn(move || io::read_to_string(&mut server));
        assert!(received.await.unwrap().unwrap() == expected);
        sender.await.unwrap().unwrap();
    });
}

#[test]
fn cancelling_a_fiber_ends_a_read_inside_rustls() {
    run(async {
        let (mut client, _silent) = tls_pair().await;
        let reader = spawn(move || client.read_exact(&mut [0]));
        time::sleep(MS).await;
        reader.cancel();
        assert!(onbeat::io::is_cancelled(&reader.await.unwrap().unwrap_err()));
    });
}

#[test]
fn tungstenite_talks_over_rustls() {
    run(async {
        let (client, server) = tls_pair().await;
        let echo = spawn(move || {
            let mut socket = tungstenite::accept(server).unwrap();
            while let message @ Message::Text(_) = socket.read().unwrap() {
                socket.send(message).unwrap();
            }
            socket.flush()
        });
        let talk = spawn(move || {
            let (mut socket, _) = tungstenite::client("wss://localhost/", client).unwrap();
            for message in [0, 5, 1 << 20].map(counting).map(Message::from) {
                socket.send(message.clone()).unwrap();
                assert!(socket.read().unwrap() == message);
            }
            socket.close(None).unwrap();
            socket.read().unwrap()
        });
        assert_eq!(talk.await.unwrap(), Message::Close(None));
        assert!(matches!(echo.await.unwrap(), Err(tungstenite::Error::ConnectionClosed)));
    });
}

#[test]
fn serde_json_parses_a_document_as_it_trickles_in() {
    run(async {
        let (near, far) = tcp_pair().await;
        let parser = spawn(|| serde_json::from_reader::<_, Value>(BufReader::new(Plain::new(far))));
        let document = json!({ "axes": [{ "name": "größe", "limits": [-1.5, 2e9] }], "on": true });
        for piece in document.to_string().as_bytes().chunks(3) {
            near.write_all(piece).await.unwrap();
            time::sleep(MS / 10).await;
        }
        drop(near);
        assert_eq!(parser.await.unwrap().unwrap(), document);
    });
}

#[test]
fn serde_json_reports_a_read_timeout() {
    run(async {
        let (near, far) = tcp_pair().await;
        near.write_all(b"[1, 2,").await.unwrap();
        let mut reader = Plain::new(far);
        reader.set_read_timeout(Some(MS));
        let parsed = spawn(|| serde_json::from_reader::<_, Value>(reader)).await.unwrap();
        assert_eq!(parsed.unwrap_err().io_error_kind(), Some(io::ErrorKind::TimedOut));
    });
}
