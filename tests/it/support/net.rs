//! Loopback connections.

use std::io::{ErrorKind, Write};
use std::net::{self, SocketAddr};

use onbeat::net::{TcpListener, TcpStream};
use socket2::SockRef;

pub const ANY_PORT: &str = "127.0.0.1:0";

pub fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let addr = listener.local_addr().unwrap();
    (listener, addr)
}

pub fn std_pair() -> (net::TcpStream, net::TcpStream) {
    let listener = net::TcpListener::bind(ANY_PORT).unwrap();
    let client = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (server, _) = listener.accept().unwrap();
    client.set_nodelay(true).unwrap();
    server.set_nodelay(true).unwrap();
    (client, server)
}

/// A stream, and its peer as a blocking `std` one.
pub fn with_std_peer() -> (TcpStream, net::TcpStream) {
    let (ours, peer) = std_pair();
    (TcpStream::from_std(ours).unwrap(), peer)
}

/// Two connected streams, with buffers small enough that a megabyte has to wait for room.
pub fn pair() -> (TcpStream, TcpStream) {
    let (ours, peer) = with_std_peer();
    let peer = TcpStream::from_std(peer).unwrap();
    ours.set_send_buffer_size(1 << 16).unwrap();
    peer.set_send_buffer_size(1 << 16).unwrap();
    (ours, peer)
}

/// Sends `bytes`, and returns once `receiver` has something to read, without telling its runtime.
pub fn deliver(mut sender: &net::TcpStream, receiver: &TcpStream, bytes: &[u8]) {
    sender.write_all(bytes).unwrap();
    let mut byte = [std::mem::MaybeUninit::uninit()];
    super::wait_until("the bytes have arrived", || {
        let peeked = SockRef::from(receiver).peek(&mut byte);
        peeked.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::WouldBlock)).is_ok()
    });
}

/// Writes until there is no room, and returns how much that took.
pub fn fill(stream: &TcpStream) -> usize {
    std::iter::from_fn(|| stream.try_write(&[0; 16 * 1024]).ok()).sum()
}

/// Bytes in which a loss or a repeat shows.
pub fn pattern(len: usize) -> Vec<u8> {
    let cycle: Vec<u8> = (0..251).collect();
    let mut bytes = cycle.repeat(len / cycle.len() + 1);
    bytes.truncate(len);
    bytes
}

pub async fn read_byte(stream: &TcpStream) -> u8 {
    let mut byte = [0];
    stream.read_exact(&mut byte).await.unwrap();
    byte[0]
}

pub async fn read_to_end(stream: &TcpStream) -> Vec<u8> {
    let (mut bytes, mut piece) = (Vec::new(), vec![0; 64 * 1024]);
    while let count @ 1.. = stream.read(&mut piece).await.unwrap() {
        bytes.extend_from_slice(&piece[..count]);
    }
    bytes
}
