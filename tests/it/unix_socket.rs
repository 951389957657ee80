//! What is particular to Unix sockets. `local_streams` has the rest.

use std::io::ErrorKind;

use futures_lite::future::zip;
use onbeat::net::{UnixDatagram, UnixListener, UnixStream};

use crate::support::*;

#[test]
fn a_listener_accepts_at_its_path() {
    on_real_clock(|_| async {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("socket");
        let error = UnixStream::connect(&path).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert_mentions(error, path.to_str().unwrap());
        let listener = UnixListener::bind(&path).unwrap();
        assert_eq!(UnixListener::bind(&path).unwrap_err().kind(), ErrorKind::AddrInUse);
        assert_eq!(listener.try_accept().unwrap_err().kind(), ErrorKind::WouldBlock);

        let (accepted, client) = zip(listener.accept(), UnixStream::connect(&path)).await;
        let ((server, peer), client) = (accepted.unwrap(), client.unwrap());
        assert!(peer.is_unnamed());
        assert_eq!(client.peer_addr().unwrap().as_pathname(), Some(&*path));
        client.write_all(b"hi").await.unwrap();
        assert_eq!(server.peek(&mut [0; 8]).await.unwrap(), 2);
        assert_eq!(server.read(&mut [0; 8]).await.unwrap(), 2);
    });
}

#[test]
fn a_path_that_is_too_long_is_refused() {
    let error = real_runtime().block_on(UnixStream::connect("x".repeat(200))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
#[cfg(target_os = "linux")]
fn a_connect_waits_for_room_in_the_backlog() {
    on_virtual_clock(|_| async {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("socket");
        let listener = UnixListener::bind(&path).unwrap();
        socket2::SockRef::from(&listener).listen(0).unwrap();
        let _first = UnixStream::connect(&path).await.unwrap();
        let mut second = std::pin::pin!(UnixStream::connect(&path));
        assert!(onbeat::time::timeout(100 * MS, &mut second).await.is_err());
        listener.accept().await.unwrap();
        onbeat::time::timeout(11 * MS, second).await.unwrap().unwrap();
    });
}

#[test]
fn datagrams_report_their_sender_and_truncation() {
    on_real_clock(|_| async {
        let dir = tempfile::tempdir().unwrap();
        let (from, to) = (dir.path().join("from"), dir.path().join("to"));
        let (named, receiver) =
            (UnixDatagram::bind(&from).unwrap(), UnixDatagram::bind(&to).unwrap());
        let mut buf = [0; 4];

        let (got, _) = zip(receiver.recv_datagram(&mut buf), named.send_to(b"abcde", &to)).await;
        let got = got.unwrap();
        assert_eq!((got.len, got.is_truncated, &buf), (4, true, b"abcd"));
        assert_eq!(got.sender.as_pathname(), Some(&*from));

        UnixDatagram::unbound().unwrap().send_to(b"", &to).await.unwrap();
        let got = receiver.recv_datagram(&mut buf).await.unwrap();
        assert_eq!((got.len, got.is_truncated, got.sender.is_unnamed()), (0, false, true));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn abstract_names_are_bound_reached_and_reported() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::SocketAddr;

    on_real_clock(|form| async move {
        let name = format!("onbeat-test-{}-{form:?}", std::process::id());
        let addr = SocketAddr::from_abstract_name(&name).unwrap();
        let socket = UnixDatagram::bind_addr(&addr).unwrap();
        socket.send_to_addr(b"self", &addr).await.unwrap();
        let (_, sender) = socket.recv_from(&mut [0; 8]).await.unwrap();
        assert_eq!(sender.as_abstract_name(), Some(name.as_bytes()));

        let listener = UnixListener::bind_addr(&addr).unwrap();
        let _client = UnixStream::connect_addr(&addr).await.unwrap();
        listener.try_accept().unwrap();
    });
}

#[test]
#[cfg(target_os = "linux")]
fn senders_wait_for_room_in_a_queue_that_others_filled() {
    on_virtual_clock(|_| async {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("socket");
        let receiver = UnixDatagram::bind(&path).unwrap();
        let [connected, unconnected] = [(); 2].map(|()| UnixDatagram::unbound().unwrap());
        connected.connect(&path).unwrap();
        // A socket for each, so that it is the receiver's queue that fills.
        while UnixDatagram::unbound().unwrap().try_send_to(b"x", &path).is_ok() {}

        let mut sends =
            std::pin::pin!(zip(connected.send(b"ab"), unconnected.send_to(b"abc", &path)));
        assert!(onbeat::time::timeout(100 * MS, &mut sends).await.is_err());
        while receiver.try_recv(&mut [0]).is_ok() {}
        let (first, second) = sends.await;
        assert_eq!((first.unwrap(), second.unwrap()), (2, 3));
    });
}

#[test]
fn a_datagram_to_a_closed_peer_is_an_error_under_the_default_sigpipe() {
    in_child(|| {
        default_sigpipe();
        let (ours, _) = UnixDatagram::pair().unwrap();
        real_runtime().block_on(ours.send(b"x")).unwrap_err();
    });
}
