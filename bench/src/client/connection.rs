//! One connection of the client, which checks every byte that comes back.

use std::io::{self, ErrorKind, Read, Write};
use std::iter;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt::set_socket_linger;

/// A server that is silent for this long has starved the connection.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(1);

/// Each request is a random stretch of these bytes, so a stale or misdirected reply differs.
static RANDOM_BYTES: LazyLock<Vec<u8>> =
    LazyLock::new(|| iter::repeat_with(|| fastrand::u8(..)).take(128 * 1024).collect());

/// The bytes of a request.
pub fn random_bytes(size: usize) -> &'static [u8] {
    &RANDOM_BYTES[fastrand::usize(..=RANDOM_BYTES.len() - size)..][..size]
}

pub fn is_readable(socket: &impl AsFd) -> io::Result<bool> {
    is_ready(socket, PollFlags::IN)
}

/// Unlike an attempt to read, `poll` does not take the socket's lock. A packet that finds the lock
/// taken is left to its holder, which would move the server's kernel work to this core.
fn is_ready(socket: &impl AsFd, interest: PollFlags) -> io::Result<bool> {
    Ok(poll(&mut [PollFd::new(socket, interest)], Some(&Timespec::default()))? > 0)
}

pub struct Connection {
    stream: TcpStream,
    /// The part of the reply that has not arrived yet.
    expected: &'static [u8],
}

impl Connection {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        // Close with a reset: a run would otherwise leave every port in TIME_WAIT.
        set_socket_linger(&stream, Some(Duration::ZERO))?;
        Ok(Self { stream, expected: &[] })
    }

    /// Sends `size` bytes. The previous reply must have been received.
    pub fn send(&mut self, size: usize) -> Result<()> {
        let bytes = random_bytes(size);
        self.request(bytes, bytes)
    }

    /// Sends a request whose reply must be `expected`. The previous reply must have been received.
    pub fn request(&mut self, mut unsent: &[u8], expected: &'static [u8]) -> Result<()> {
        self.expected = expected;
        while !unsent.is_empty() {
            match self.stream.write(unsent) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.spin(PollFlags::OUT)?,
                written => unsent = &unsent[written?..],
            }
        }
        Ok(())
    }

    /// Reads what has arrived so far, and returns whether the reply is complete.
    pub fn try_receive(&mut self, scratch: &mut [u8]) -> Result<bool> {
        if !self.expected.is_empty() && is_readable(&self.stream)? {
            let len = self.stream.read(scratch)?;
            ensure!(len > 0, "the server closed the connection");
            ensure!(self.expected.starts_with(&scratch[..len]), "the server sent wrong bytes");
            self.expected = &self.expected[len..];
        }
        Ok(self.expected.is_empty())
    }

    /// Spins until the whole reply has come back.
    pub fn receive(&mut self, scratch: &mut [u8]) -> Result<()> {
        while !self.try_receive(scratch)? {
            self.spin(PollFlags::IN)?;
        }
        Ok(())
    }

    /// Spins until the server has closed the connection.
    pub fn wait_for_close(mut self) -> Result<()> {
        self.spin(PollFlags::IN)?;
        ensure!(self.stream.read(&mut [0])? == 0, "the server sent too much");
        Ok(())
    }

    fn spin(&self, interest: PollFlags) -> Result<()> {
        let start = Instant::now();
        while !is_ready(&self.stream, interest)? {
            ensure!(start.elapsed() < REPLY_TIMEOUT, "starved: no reply in {REPLY_TIMEOUT:?}");
        }
        Ok(())
    }
}
