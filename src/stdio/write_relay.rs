//! Relayed writes. A write is done once it is queued, which is what makes it safe to cancel.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::{io, mem};

use super::relay::{CAPACITY, Relay, Shared};
use crate::io::Monitor;
use crate::sys::stdio::Output;
use crate::util::sync::{Mutex, MutexGuard};

pub(super) struct WriteRelay(Relay<WriteState>);

#[derive(Default)]
struct WriteState {
    queue: Batch,
    /// How many bytes were ever queued, and how many of those have been written or have failed.
    queued: u64,
    finished: u64,
    /// For each output, what `queued` was after its last write.
    ends: [u64; 2],
    failures: [Failures; 2],
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    /// Where each run of bytes goes, and its length.
    runs: Vec<(Output, usize)>,
}

/// The failed writes of one output. Every handle that was in use is told of each, as any may have
/// lost bytes. So is the next new handle, if no other has been.
#[derive(Default)]
struct Failures {
    count: u64,
    last: Option<io::Error>,
    is_unreported: bool,
}

impl WriteRelay {
    pub(super) fn new(
        write_all: impl Fn(Output, &[u8]) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Relay::new("onbeat-write", move |shared| thread_main(shared, &write_all)))
    }

    /// Whether bytes for `output` have yet to be written.
    pub(super) fn is_busy(&self, output: Output) -> bool {
        self.0.has(|work| work.finished < work.ends[output as usize])
    }

    /// Blocks until what is queued now has been written.
    pub(super) fn block_until_written(&self) {
        let mut target = None;
        let Some(shared) = self.0.if_started() else { return };
        shared.block_until(|shared| shared.work.has_reached(&mut target).then_some(()));
    }
}

impl WriteState {
    /// Whether a flush is done. Its target is fixed at the first call, so that later writes cannot
    /// put it off for ever.
    fn has_reached(&self, target: &mut Option<u64>) -> bool {
        self.finished >= self.queued.min(*target.get_or_insert(self.queued))
    }
}

impl Batch {
    fn push(&mut self, output: Output, bytes: &[u8]) {
        self.bytes.extend(bytes);
        match self.runs.last_mut() {
            Some((last, len)) if *last == output => *len += bytes.len(),
            _ => self.runs.push((output, bytes.len())),
        }
    }
}

impl Failures {
    /// Returns the last error, unless the handle has `seen` it. That is its count of failures so
    /// far.
    fn report(&mut self, seen: &mut Option<u64>) -> io::Result<()> {
        let is_new = seen.replace(self.count).map_or(self.is_unreported, |it| it < self.count);
        let Some(error) = self.last.as_ref().filter(|_| is_new) else { return Ok(()) };
        self.is_unreported = false;
        Err(error.raw_os_error().map_or(error.kind().into(), io::Error::from_raw_os_error))
    }
}

fn thread_main(
    shared: &Monitor<Shared<WriteState>>,
    write_all: impl Fn(Output, &[u8]) -> io::Result<()>,
) {
    let mut batch = Batch::default();
    while shared.block_until(|shared| match shared.work.queue.runs[..] {
        [] => shared.is_closed.then_some(false),
        _ => Some(true),
    }) {
        shared.update(|shared| mem::swap(&mut shared.work.queue, &mut batch));
        let mut rest = &batch.bytes[..];
        for (output, len) in batch.runs.drain(..) {
            let result = write_all(output, &rest[..len]);
            rest = &rest[len..];
            shared.update(|Shared { work, .. }| {
                work.finished += len as u64;
                if let Err(error) = result {
                    let failures = &mut work.failures[output as usize];
                    let count = failures.count + 1;
                    *failures = Failures { count, last: Some(error), is_unreported: true };
                }
            });
        }
        batch.bytes.clear();
    }
}

/// One `Writer`'s end of a relay.
pub(super) struct WriteHandle {
    relay: Arc<WriteRelay>,
    output: Output,
    state: Mutex<HandleState>,
}

#[derive(Default)]
struct HandleState {
    failures_seen: Option<u64>,
    /// The flush target of `AsyncWrite::poll_flush`, which has no future to keep it in.
    target: Option<u64>,
}

impl WriteHandle {
    pub(super) fn new(relay: Arc<WriteRelay>, output: Output) -> Self {
        Self { relay, output, state: Mutex::default() }
    }

    /// Up to the capacity, `buf` is queued whole, so that tasks do not cut each other's lines.
    pub(super) fn poll_write(&self, cx: &Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let buf = &buf[..buf.len().min(CAPACITY)];
        self.relay.0.start()?.poll(cx, |Shared { work, .. }| {
            let mut state = self.state();
            work.failures[self.output as usize].report(&mut state.failures_seen)?;
            if work.queue.bytes.len() + buf.len() > CAPACITY {
                return Poll::Pending;
            }
            work.queue.push(self.output, buf);
            work.queued += buf.len() as u64;
            work.ends[self.output as usize] = work.queued;
            state.target = None;
            Poll::Ready(Ok(buf.len()))
        })
    }

    /// A future passes a `target` of its own, which starts as `None`.
    pub(super) fn poll_flush(
        &self,
        cx: &Context<'_>,
        target: Option<&mut Option<u64>>,
    ) -> Poll<io::Result<()>> {
        self.relay.0.start()?.poll(cx, |Shared { work, .. }| {
            let state = &mut *self.state();
            let target = target.unwrap_or(&mut state.target);
            if !work.has_reached(target) {
                return Poll::Pending;
            }
            *target = None;
            Poll::Ready(work.failures[self.output as usize].report(&mut state.failures_seen))
        })
    }

    fn state(&self) -> MutexGuard<'_, HandleState> {
        self.state.lock()
    }
}
