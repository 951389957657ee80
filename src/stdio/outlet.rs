//! Relayed writes. A write is done once it is queued, which is what makes it safe to cancel.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};
use std::{io, mem};

use super::relay::{CAPACITY, Desk, Relay};
use crate::io::Monitor;
use crate::sys::stdio::Output;
use crate::util::Unpoison;

pub(super) struct Outlet(Relay<Outbound>);

#[derive(Default)]
struct Outbound {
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

/// The failed writes of one output. Every handle that was in use hears of each, as any may have lost
/// bytes. So does the next new handle, if nobody else has.
#[derive(Default)]
struct Failures {
    count: u64,
    last: Option<io::Error>,
    is_unreported: bool,
}

impl Outlet {
    pub(super) fn new(
        write_all: impl Fn(Output, &[u8]) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Relay::new("onbeat-write", move |desk| serve(desk, &write_all)))
    }

    /// Whether bytes for `output` have yet to be written.
    pub(super) fn is_busy(&self, output: Output) -> bool {
        self.0.has(|work| work.finished < work.ends[output as usize])
    }

    /// BlockPool until what is queued now has been written.
    pub(super) fn block_until_written(&self) {
        let mut goal = None;
        let Some(desk) = self.0.if_started() else { return };
        desk.block_until(|desk| desk.work.has_reached(&mut goal).then_some(()));
    }
}

impl Outbound {
    /// The goal is fixed at the first call, so that later writes cannot put it off for ever.
    fn has_reached(&self, goal: &mut Option<u64>) -> bool {
        self.finished >= self.queued.min(*goal.get_or_insert(self.queued))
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
    /// Gives the last error, unless a handle that has `heard` of so many knows of it.
    fn report(&mut self, heard: &mut Option<u64>) -> io::Result<()> {
        let is_news = heard.replace(self.count).map_or(self.is_unreported, |it| it < self.count);
        let Some(error) = self.last.as_ref().filter(|_| is_news) else { return Ok(()) };
        self.is_unreported = false;
        Err(error.raw_os_error().map_or(error.kind().into(), io::Error::from_raw_os_error))
    }
}

fn serve(desk: &Monitor<Desk<Outbound>>, write_all: impl Fn(Output, &[u8]) -> io::Result<()>) {
    let mut batch = Batch::default();
    while desk.block_until(|desk| match desk.work.queue.runs[..] {
        [] => desk.is_closed.then_some(false),
        _ => Some(true),
    }) {
        desk.update(|desk| mem::swap(&mut desk.work.queue, &mut batch));
        let mut rest = &batch.bytes[..];
        for (output, len) in batch.runs.drain(..) {
            let result = write_all(output, &rest[..len]);
            rest = &rest[len..];
            desk.update(|Desk { work, .. }| {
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

/// One handle's way into an outlet.
pub(super) struct Tap {
    outlet: Arc<Outlet>,
    output: Output,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    failures_heard: Option<u64>,
    /// Of a flush that has no future to keep it in.
    goal: Option<u64>,
}

impl Tap {
    pub(super) fn new(outlet: Arc<Outlet>, output: Output) -> Self {
        Self { outlet, output, memory: Mutex::default() }
    }

    /// Up to the capacity, `buf` is queued whole, so that tasks do not cut each other's lines.
    pub(super) fn poll_write(&self, cx: &Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let buf = &buf[..buf.len().min(CAPACITY)];
        self.outlet.0.start()?.poll(cx, |Desk { work, .. }| {
            let mut memory = self.memory();
            work.failures[self.output as usize].report(&mut memory.failures_heard)?;
            if work.queue.bytes.len() + buf.len() > CAPACITY {
                return Poll::Pending;
            }
            work.queue.push(self.output, buf);
            work.queued += buf.len() as u64;
            work.ends[self.output as usize] = work.queued;
            memory.goal = None;
            Poll::Ready(Ok(buf.len()))
        })
    }

    /// A future passes a `goal` of its own, which starts as `None`.
    pub(super) fn poll_flush(
        &self,
        cx: &Context<'_>,
        goal: Option<&mut Option<u64>>,
    ) -> Poll<io::Result<()>> {
        self.outlet.0.start()?.poll(cx, |Desk { work, .. }| {
            let memory = &mut *self.memory();
            let goal = goal.unwrap_or(&mut memory.goal);
            if !work.has_reached(goal) {
                return Poll::Pending;
            }
            *goal = None;
            Poll::Ready(work.failures[self.output as usize].report(&mut memory.failures_heard))
        })
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unpoison()
    }
}
