//! The two ends of a byte stream as jobs, each in the manner of all three task forms.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use onbeat::fiber;
use onbeat::io::pipe;
use onbeat::net::{TcpStream, UnixStream};
use onbeat::step::{self, Step};

use super::context::ensure;
use crate::chaos::{Dice, excuse, retry};
use crate::job::Job;
use crate::payload::assert_begins;
use crate::stats::{Ending, Event, Op};

const LONGEST_CALL: usize = 64 << 10;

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

    /// All that is sent after the next call, if that takes all it is given.
    fn next_goal(&self, dice: &Dice) -> Option<&'static [u8]> {
        let goal = self.bytes.len().min(self.sent + dice.size(LONGEST_CALL));
        (self.sent < goal).then(|| &self.bytes[..goal])
    }

    async fn send(&mut self, dice: &Dice) -> io::Result<()> {
        let (_, op) = self.end.ops();
        while let Some(goal) = self.next_goal(dice) {
            let piece = &goal[self.sent..];
            let halves = <[_; 2]>::from(piece.split_at(piece.len() / 2)).map(IoSlice::new);
            let write = async {
                with_stream!(self.end, |stream| match dice.below(3) {
                    0 => self.sent += stream.write(piece).await?,
                    1 => self.sent += stream.write_vectored(&halves).await?,
                    _ => stream.write_all_tracked(goal, &mut self.sent).await?,
                });
                Ok(())
            };
            dice.io(op, write).await?;
        }
        Ok(())
    }

    fn send_in_fiber(&mut self, dice: &Dice) -> io::Result<()> {
        while let Some(goal) = self.next_goal(dice) {
            let timeout = dice.one_in(4).then(|| dice.moment());
            dice.burn_fuse();
            let written = with_stream!(self.end, |stream| {
                let mut stream = fiber::Io::new(stream);
                stream.set_write_timeout(timeout);
                stream.write(&goal[self.sent..])
            });
            self.sent += in_time(self.end.ops().1, timeout.is_some(), written)?.unwrap_or(0);
        }
        Ok(())
    }

    fn send_in_step(&mut self, dice: &Dice, cx: &mut step::Context<'_>) -> io::Result<Step> {
        let Some(goal) = self.next_goal(dice) else { return Ok(Step::Done) };
        dice.burn_fuse();
        with_stream!(self.end, |stream| {
            self.sent +=
                at_once(self.end.ops().1, stream.try_write(&goal[self.sent..]))?.unwrap_or(0);
            if self.sent == self.bytes.len() {
                return Ok(Step::Done);
            }
            retry(|| cx.wait_writable(stream)).map(|()| Step::Wait)
        })
    }

    /// Ends the stream, if all has been sent.
    fn finish(&self, sent: io::Result<()>, dice: &Dice) -> io::Result<()> {
        use ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};

        let finished = sent.and_then(|()| match &self.end {
            End::Tcp(stream) => stream.shutdown(Shutdown::Write),
            End::Unix(stream) => stream.shutdown(Shutdown::Write),
            End::Pipe(writer) if dice.one_in(2) => retry(|| writer.close()),
            End::Pipe(_) => Ok(()),
        });
        match finished.as_ref().map_err(io::Error::kind) {
            Err(BrokenPipe | ConnectionReset | NotConnected) if self.may_lose_reader => Ok(()),
            _ => finished,
        }
    }
}

impl Job for Sender {
    fn run<'a>(&'a mut self, dice: &'a Dice) -> LocalBoxFuture<'a, io::Result<()>> {
        Box::pin(async {
            let sent = self.send(dice).await;
            self.finish(sent, dice)
        })
    }

    fn run_in_fiber(&mut self, dice: &Dice) -> io::Result<()> {
        let sent = self.send_in_fiber(dice);
        self.finish(sent, dice)
    }

    fn step(&mut self, dice: &Dice, cx: &mut step::Context<'_>) -> Option<io::Result<Step>> {
        Some(match self.send_in_step(dice, cx) {
            Ok(Step::Wait) => Ok(Step::Wait),
            sent => self.finish(sent.map(drop), dice).map(|()| Step::Done),
        })
    }
}

pub struct Receiver {
    end: End<pipe::Reader>,
    expected: &'static [u8],
    /// It leaves when this is full. With room for a byte too many, it stays until the end.
    buffer: Vec<u8>,
    filled: usize,
    has_ended: bool,
}

impl Receiver {
    pub fn new(
        end: End<pipe::Reader>,
        expected: &'static [u8],
        leaves_after: Option<usize>,
    ) -> Self {
        leaves_after.inspect(|_| Event::EarlyClose.count());
        let buffer = vec![0; leaves_after.unwrap_or(expected.len() + 1)];
        Self { end, expected, buffer, filled: 0, has_ended: false }
    }

    /// How much of the buffer the next call may fill.
    fn next_goal(&self, dice: &Dice) -> Option<usize> {
        let goal = self.buffer.len().min(self.filled + dice.size(LONGEST_CALL));
        (self.filled < goal && !self.has_ended).then_some(goal)
    }

    fn record(&mut self, count: Option<usize>) {
        self.filled += count.unwrap_or(0);
        self.has_ended = count == Some(0);
    }

    async fn read(&mut self, goal: usize, dice: &Dice) -> io::Result<()> {
        let room = &mut self.buffer[self.filled..goal];
        let count = with_stream!(self.end, |stream| match dice.below(4) {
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

    fn read_in_step(&mut self, dice: &Dice, cx: &mut step::Context<'_>) -> io::Result<Step> {
        if let Some(goal) = self.next_goal(dice) {
            dice.burn_fuse();
            let room = &mut self.buffer[self.filled..goal];
            let read = with_stream!(self.end, |stream| stream.try_read(room));
            self.record(at_once(self.end.ops().0, read)?);
        }
        if self.next_goal(dice).is_none() {
            return self.check().map(|()| Step::Done);
        }
        with_stream!(self.end, |stream| retry(|| cx.wait_readable(stream))).map(|()| Step::Wait)
    }

    fn check(&self) -> io::Result<()> {
        assert_begins(self.expected, &self.buffer[..self.filled]);
        let wanted = self.expected.len().min(self.buffer.len());
        ensure(self.filled == wanted, || format!("it ended after {} of {wanted}", self.filled))
    }
}

impl Job for Receiver {
    fn run<'a>(&'a mut self, dice: &'a Dice) -> LocalBoxFuture<'a, io::Result<()>> {
        Box::pin(async {
            while let Some(goal) = self.next_goal(dice) {
                dice.io(self.end.ops().0, self.read(goal, dice)).await?;
            }
            self.check()
        })
    }

    fn run_in_fiber(&mut self, dice: &Dice) -> io::Result<()> {
        while let Some(goal) = self.next_goal(dice) {
            let timeout = dice.one_in(4).then(|| dice.moment());
            dice.burn_fuse();
            let read = with_stream!(self.end, |stream| {
                let mut stream = fiber::Io::new(stream);
                stream.set_read_timeout(timeout);
                stream.read(&mut self.buffer[self.filled..goal])
            });
            self.record(in_time(self.end.ops().0, timeout.is_some(), read)?);
        }
        self.check()
    }

    fn step(&mut self, dice: &Dice, cx: &mut step::Context<'_>) -> Option<io::Result<Step>> {
        Some(self.read_in_step(dice, cx))
    }
}

/// Counts a fiber's call, which gives `None` if it may time out and did.
fn in_time(op: Op, has_timeout: bool, result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if has_timeout && error.kind() == ErrorKind::TimedOut => {
            op.count(Ending::GivenUp);
            Ok(None)
        }
        result => excuse(op, result),
    }
}

/// Counts a step's call, which gives `None` if it would block.
fn at_once(op: Op, result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => excuse(op, result),
    }
}
