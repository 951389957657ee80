//! The parent's ends of a child's pipes.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{io, process};

use futures_io::AsyncRead;

#[cfg(unix)]
use crate::io::pipe::{Reader, Writer};
#[cfg(windows)]
use crate::stdio::{Reader, Writer};

/// Writes to a child's standard input. Dropping it gives the child the end of the stream.
pub type ChildStdin = Writer;
/// Reads a child's standard output.
pub type ChildStdout = Reader;
/// Reads a child's standard error.
pub type ChildStderr = Reader;

pub(super) struct StdPipes {
    stdin: Option<process::ChildStdin>,
    stdout: Option<process::ChildStdout>,
    stderr: Option<process::ChildStderr>,
}

type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

impl StdPipes {
    pub(super) fn take(child: &mut process::Child) -> Self {
        Self { stdin: child.stdin.take(), stdout: child.stdout.take(), stderr: child.stderr.take() }
    }

    pub(super) fn into_async(self) -> io::Result<Pipes> {
        Ok((
            self.stdin.map(Writer::from_fd).transpose()?,
            self.stdout.map(Reader::from_fd).transpose()?,
            self.stderr.map(Reader::from_fd).transpose()?,
        ))
    }
}

/// All that comes through one pipe.
pub(super) struct Capture {
    pipe: Option<Reader>,
    /// Beyond `len`, it is room for the next read.
    buf: Vec<u8>,
    len: usize,
}

impl Capture {
    pub(super) fn new(pipe: Option<Reader>) -> Self {
        Self { pipe, buf: Vec::new(), len: 0 }
    }

    /// Reads until the end. It may be polled again afterwards.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(pipe) = &mut self.pipe {
            self.buf.resize(self.len + self.len.clamp(1024, 64 * 1024), 0);
            match ready!(Pin::new(pipe).poll_read(cx, &mut self.buf[self.len..]))? {
                0 => self.pipe = None,
                count => self.len += count,
            }
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn into_bytes(mut self) -> Vec<u8> {
        self.buf.truncate(self.len);
        self.buf
    }
}
