//! Batches of UDP datagrams, where the system takes one in each call.

use std::io;
use std::io::ErrorKind::{ConnectionRefused, ConnectionReset, WouldBlock};
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use socket2::SockRef;

use super::socket::{self, Message, Mode};

/// What one socket's batches keep between calls.
pub(crate) struct Batcher {
    /// The code of an error that ended the last call after it had moved some datagrams, or zero.
    kept_error: AtomicI32,
}

impl Batcher {
    /// The most messages that one call moves.
    pub(crate) const MESSAGES: usize = 64;
    /// Whether a receive that does not fill the batch has taken all there was.
    pub(crate) const SHORT_BATCH_DRAINS: bool = false;

    pub(crate) fn new(_: &UdpSocket) -> Self {
        Self { kept_error: AtomicI32::new(0) }
    }

    pub(crate) fn start_coalescing(_: &UdpSocket) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux has UDP receive offload"))
    }

    pub(crate) fn coalesces(&self) -> bool {
        false
    }

    /// Sends some of `datagrams`, and returns how many.
    pub(crate) fn send<'a>(
        &self,
        socket: &UdpSocket,
        datagrams: impl Iterator<Item = (&'a [u8], Option<SocketAddr>)> + Clone,
    ) -> io::Result<usize> {
        self.take_kept_error()?;
        let mut sent = 0;
        for (data, to) in datagrams.take(Self::MESSAGES) {
            match to.map_or_else(|| socket.send(data), |to| socket.send_to(data, to)) {
                Ok(_) => sent += 1,
                Err(error) if sent == 0 => return Err(error),
                Err(error) => {
                    // The system says these once. Others come again with the same datagram.
                    if matches!(error.kind(), ConnectionRefused | ConnectionReset) {
                        self.keep(&error);
                    }
                    break;
                }
            }
        }
        Ok(sent)
    }

    /// Receives a message into each of the first few `slots`, and adds those to `messages`.
    pub(crate) fn recv<'a>(
        &self,
        socket: &UdpSocket,
        slots: impl Iterator<Item = &'a mut [u8]>,
        messages: &mut Vec<Message<SocketAddr>>,
    ) -> io::Result<()> {
        self.take_kept_error()?;
        for slot in slots {
            match socket::recv(&SockRef::from(socket), slot, Mode::Take) {
                Ok(message) => messages.push(message),
                Err(error) if messages.is_empty() => return Err(error),
                Err(error) => {
                    if error.kind() != WouldBlock {
                        self.keep(&error);
                    }
                    break;
                }
            }
        }
        Ok(())
    }

    fn keep(&self, error: &io::Error) {
        self.kept_error.store(error.raw_os_error().unwrap_or(0), Relaxed);
    }

    fn take_kept_error(&self) -> io::Result<()> {
        match self.kept_error.swap(0, Relaxed) {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }
}

/// It needs a system that refuses datagrams on loopback, and says so to a send.
#[cfg(all(test, target_os = "linux"))]
#[test]
fn a_refusal_in_the_middle_of_a_batch_is_kept_for_the_next() {
    let [ours, deaf] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let to = deaf.local_addr().unwrap();
    deaf.connect(to).and_then(|()| ours.connect(to)).unwrap();
    let (batcher, datagram) = (Batcher::new(&ours), (&b"x"[..], None));
    while batcher.send(&ours, std::iter::repeat(datagram)).unwrap() == Batcher::MESSAGES {}
    assert_eq!(batcher.send(&ours, [datagram].into_iter()).unwrap_err().kind(), ConnectionRefused);
}
