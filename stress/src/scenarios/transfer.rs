//! The two ends of a byte stream as jobs, each with a version for all three task forms.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use onbeat::fiber;
use onbeat::io::pipe;
use onbeat::net::{TcpStream, UnixStream};
use onbeat::step::{self, Step};

use super::context::ensure;
use crate::chaos::{Chaos, count_result, retry};
use crate::job::Job;
use crate::payload::assert_prefix;
use crate::stats::{Op, OpStatus, Stat};

const MAX_CALL_LEN: usize = 64 << 10;

/// `P` is an end of a pipe. A socket is shared with the job of its other direction.
pub enum End<P> {
    Tcp(Arc<TcpStream>),
    Unix(Arc<UnixStream>),
    Pipe(Box<P>),
}

/// Evaluates `$body` for whichever stream it is.
macro_rules! with_stream {
    ($end:expr, |$stream:ident| $body:expr) => {
        match &$end {
            End::Tcp($stream) => with_stream!(@ $stream, $body),
            End::Unix($stream) => with_stream!(@ $stream, $body),
            End::Pipe($stream) => with_stream!(@ $stream, $body),
        }
    };
    (@ $stream:ident, $body:expr) => {{
        let $stream = &**$stream;
        $body
    }};
}

impl<P> End<P> {
    /// What a read and a write count as.
    fn ops(&self) -> (Op, Op) {
        match self {
            Self::Tcp(_) => (Op::TcpRead, Op::TcpWrite),
            Self::Unix(_) => (Op::UnixRead, Op::UnixWrite),
            Self::Pipe(_) => (Op::PipeRead, Op::PipeWrite),
        }
    }
}

pub struct Sender {
    end: End<pipe::Writer>,
    bytes: &'static [u8],
    sent: usize,
    may_lose_reader: bool,
}

impl Sender {
    pub fn new(end: End<pipe::Writer>, bytes: &'static [u8], may_lose_reader: bool) -> Self {
        Self { end, bytes, sent: 0, may_lose_reader }
    }

    /// The prefix of the data that will have been sent if the next call writes all that it is
    /// given. Returns `None` once everything is sent.
    fn next_goal(&self, chaos: &Chaos) -> Option<&'static [u8]> {
        let goal = self.bytes.len().min(self.sent + chaos.size(MAX_CALL_LEN));
        (self.sent < goal).then(|| &self.bytes[..goal])
    }

    async fn send(&mut self, chaos: &Chaos) -> io::Result<()> {
        let (_, op) = self.end.ops();
        while let Some(goal) = self.next_goal(chaos) {
            let piece = &goal[self.sent..];
            let halves = <[_; 2]>::from(piece.split_at(piece.len() / 2)).map(IoSlice::new);
            let write = async {
                with_stream!(self.end, |stream| match chaos.below(3) {
                    0 => self.sent += stream.write(piece).await?,
                    1 => self.sent += stream.write_vectored(&halves).await?,
                    _ => stream.write_all_tracked(goal, &mut self.sent).await?,
                });
                Ok(())
            };
            chaos.try_io(op, write).await?;
        }
        Ok(())
    }

    fn send_in_fiber(&mut self, chaos: &Chaos) -> io::Result<()> {
        while let Some(goal) = self.next_goal(chaos) {
            let timeout = chaos.one_in(4).then(|| chaos.short_delay());
            chaos.panic_if_due();
            let written = with_stream!(self.end, |stream| {
                let mut stream = fiber::Io::new(stream);
                stream.set_write_timeout(timeout);
                stream.write(&goal[self.sent..])
            });
            self.sent +=
                count_fiber_call(self.end.ops().1, timeout.is_some(), written)?.unwrap_or(0);
        }
        Ok(())
    }

    fn send_in_step(&mut self, chaos: &Chaos, cx: &mut step::Context<'_>) -> io::Result<Step> {
        let Some(goal) = self.next_goal(chaos) else { return Ok(Step::Done) };
        chaos.panic_if_due();
        with_stream!(self.end, |stream| {
            self.sent += count_step_call(self.end.ops().1, stream.try_write(&goal[self.sent..]))?
                .unwrap_or(0);
            if self.sent == self.bytes.len() {
                return Ok(Step::Done);
            }
            retry(|| cx.wait_writable(stream)).map(|()| Step::Wait)
        })
    }

    /// Ends the stream, if all has been sent.
    fn finish(&self, sent: io::Result<()>, chaos: &Chaos) -> io::Result<()> {
        use ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};

        let finished = sent.and_then(|()| match &self.end {
            End::Tcp(stream) => stream.shutdown(Shutdown::Write),
            End::Unix(stream) => stream.shutdown(Shutdown::Write),
            End::Pipe(writer) if chaos.one_in(2) => retry(|| writer.close()),
            End::Pipe(_) => Ok(()),
        });
        match finished.as_ref().map_err(io::Error::kind) {
            Err(BrokenPipe | ConnectionReset | NotConnected) if self.may_lose_reader => Ok(()),
            _ => finished,
        }
    }
}

impl Job for Sender {
    fn run<'a>(&'a mut self, chaos: &'a Chaos) -> LocalBoxFuture<'a, io::Result<()>> {
        Box::pin(async {
            let sent = self.send(chaos).await;
            self.finish(sent, chaos)
        })
    }

    fn run_in_fiber(&mut self, chaos: &Chaos) -> io::Result<()> {
        let sent = self.send_in_fiber(chaos);
        self.finish(sent, chaos)
    }

    fn step(&mut self, chaos: &Chaos, cx: &mut step::Context<'_>) -> Option<io::Result<Step>> {
        Some(match self.send_in_step(chaos, cx) {
            Ok(Step::Wait) => Ok(Step::Wait),
            sent => self.finish(sent.map(drop), chaos).map(|()| Step::Done),
        })
    }
}

pub struct Receiver {
    end: End<pipe::Reader>,
    expected: &'static [u8],
    /// The receiver closes when this is full. To read to the end of the stream, it is one byte
    /// longer than the expected data.
    buffer: Vec<u8>,
    filled: usize,
    has_ended: bool,
}

impl Receiver {
    pub fn new(
        end: End<pipe::Reader>,
        expected: &'static [u8],
        closes_after: Option<usize>,
    ) -> Self {
        if closes_after.is_some() {
            Stat::EarlyClose.count();
        }
        let buffer = vec![0; closes_after.unwrap_or(expected.len() + 1)];
        Self { end, expected, buffer, filled: 0, has_ended: false }
    }

    /// How much of the buffer the next call may fill.
    fn next_goal(&self, chaos: &Chaos) -> Option<usize> {
        let goal = self.buffer.len().min(self.filled + chaos.size(MAX_CALL_LEN));
        (self.filled < goal && !self.has_ended).then_some(goal)
    }

    fn record(&mut self, count: Option<usize>) {
        self.filled += count.unwrap_or(0);
        self.has_ended = count == Some(0);
    }

    async fn read(&mut self, goal: usize, chaos: &Chaos) -> io::Result<()> {
        let room = &mut self.buffer[self.filled..goal];
        let count = with_stream!(self.end, |stream| match chaos.below(4) {
            0 if goal <= self.expected.len() => {
                return stream.read_exact_tracked(&mut self.buffer[..goal], &mut self.filled).await;
            }
            1 => {
                let halves = <[_; 2]>::from(room.split_at_mut(room.len() / 2));
                stream.read_vectored(&mut halves.map(IoSliceMut::new)).await?
            }
            2 => {
                stream.readable().await?;
                stream.read(room).await?
            }
            _ => stream.read(room).await?,
        });
        self.record(Some(count));
        Ok(())
    }

    fn read_in_step(&mut self, chaos: &Chaos, cx: &mut step::Context<'_>) -> io::Result<Step> {
        if let Some(goal) = self.next_goal(chaos) {
            chaos.panic_if_due();
            let room = &mut self.buffer[self.filled..goal];
            let read = with_stream!(self.end, |stream| stream.try_read(room));
            self.record(count_step_call(self.end.ops().0, read)?);
        }
        if self.next_goal(chaos).is_none() {
            return self.check().map(|()| Step::Done);
        }
        with_stream!(self.end, |stream| retry(|| cx.wait_readable(stream))).map(|()| Step::Wait)
    }

    fn check(&self) -> io::Result<()> {
        assert_prefix(self.expected, &self.buffer[..self.filled]);
        let wanted = self.expected.len().min(self.buffer.len());
        ensure(self.filled == wanted, || format!("it ended after {} of {wanted}", self.filled))
    }
}

impl Job for Receiver {
    fn run<'a>(&'a mut self, chaos: &'a Chaos) -> LocalBoxFuture<'a, io::Result<()>> {
        Box::pin(async {
            while let Some(goal) = self.next_goal(chaos) {
                chaos.try_io(self.end.ops().0, self.read(goal, chaos)).await?;
            }
            self.check()
        })
    }

    fn run_in_fiber(&mut self, chaos: &Chaos) -> io::Result<()> {
        while let Some(goal) = self.next_goal(chaos) {
            let timeout = chaos.one_in(4).then(|| chaos.short_delay());
            chaos.panic_if_due();
            let read = with_stream!(self.end, |stream| {
                let mut stream = fiber::Io::new(stream);
                stream.set_read_timeout(timeout);
                stream.read(&mut self.buffer[self.filled..goal])
            });
            self.record(count_fiber_call(self.end.ops().0, timeout.is_some(), read)?);
        }
        self.check()
    }

    fn step(&mut self, chaos: &Chaos, cx: &mut step::Context<'_>) -> Option<io::Result<Step>> {
        Some(self.read_in_step(chaos, cx))
    }
}

/// Counts a fiber's call. Returns `None` if the call had a timeout and that expired.
fn count_fiber_call(
    op: Op,
    has_timeout: bool,
    result: io::Result<usize>,
) -> io::Result<Option<usize>> {
    match result {
        Err(error) if has_timeout && error.kind() == ErrorKind::TimedOut => {
            op.count(OpStatus::Abandoned);
            Ok(None)
        }
        result => count_result(op, result),
    }
}

/// Counts a step's call, which gives `None` if it would block.
fn count_step_call(op: Op, result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => count_result(op, result),
    }
}
