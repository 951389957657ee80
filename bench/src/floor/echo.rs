//! An echo server straight on mio.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use crate::sizes::buffer_for;

pub struct Server {
    poll: Poll,
    connections: Vec<Connection>,
}

/// Has a buffer of its own, as each subject's tasks do.
struct Connection {
    stream: TcpStream,
    buf: Vec<u8>,
    unsent: Range<usize>,
}

impl Server {
    /// A server for requests of `size` bytes.
    pub fn new(streams: Vec<std::net::TcpStream>, size: usize) -> io::Result<Self> {
        let poll = Poll::new()?;
        let mut connections = Vec::new();
        for stream in streams {
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            let interest = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut stream, Token(connections.len()), interest)?;
            connections.push(Connection { stream, buf: vec![0; buffer_for(size)], unsent: 0..0 });
        }
        Ok(Self { poll, connections })
    }

    /// Serves until a connection fails, and calls `between` after each poll.
    pub fn run(mut self, timeout: Option<Duration>, between: impl Fn()) -> Result<()> {
        let mut events = Events::with_capacity(1024);
        loop {
            self.poll.poll(&mut events, timeout)?;
            for event in &events {
                match self.connections[event.token().0].pump() {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    other => other?,
                }
            }
            between();
        }
    }
}

impl Connection {
    fn pump(&mut self) -> io::Result<()> {
        self.flush()?;
        loop {
            let len = self.stream.read(&mut self.buf)?;
            self.unsent = 0..len;
            self.flush()?;
            // A short read has drained the socket, which saves the read that would say so.
            if len < self.buf.len() {
                return Ok(());
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            self.unsent.start += self.stream.write(&self.buf[self.unsent.clone()])?;
        }
        Ok(())
    }
}
