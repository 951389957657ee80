//! The steps that reads and changes go through, whichever method asked for them.

use std::future::poll_fn;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use crate::driver::coop::{self, Deferred};
use crate::driver::{self, Driver};
use crate::io::{poll_proceed, proceed};
use crate::offload::{FileOp, Job, Offload, OpenFile, PoolKind};
use crate::sched::SpawnError;
use crate::sys::file::{Action, FileProperties, read_cached};

/// The most that one read or write moves.
pub(super) const MOST_BYTES: usize = 1 << 20;
/// The most that the loop copies between two checks for urgent work: a few microseconds' worth.
pub(super) const PIECE: usize = 64 << 10;

fn with_offload<R>(work: impl FnOnce(&Offload) -> R) -> io::Result<R> {
    driver::with(|driver| Ok(work(driver.ok_or(SpawnError::NoRuntime)?.offload())))
}

pub(super) fn new_op() -> io::Result<FileOp> {
    with_offload(|offload| FileOp::new(&offload.files))
}

/// Drops `value` on a file thread, or here if this is no runtime's thread or none can start.
pub(super) fn drop_on_file_thread<T: Send + Sync + 'static>(value: T) {
    struct DropJob<T>(T);

    impl<T: Send + Sync> Job for DropJob<T> {
        fn run(self: Arc<Self>) {}
    }

    let _is_dropped_here =
        with_offload(|offload| offload.pools.submit(PoolKind::File, Arc::new(DropJob(value))));
}

/// The part of a file that operations at any offset use.
pub(super) struct Handle {
    pub(super) open: Arc<OpenFile>,
    pub(super) has_offsets: bool,
    pub(super) appends: bool,
    /// False once the file system has refused to read without waiting.
    has_cache: AtomicBool,
    /// Set by every change, so that a read that began before it is not believed.
    pub(super) was_changed: AtomicBool,
}

impl Handle {
    pub(super) fn new(open: OpenFile, properties: &FileProperties) -> Self {
        Self {
            open: Arc::new(open),
            has_offsets: properties.position.is_some(),
            appends: properties.appends,
            has_cache: AtomicBool::new(!properties.is_direct),
            was_changed: AtomicBool::new(false),
        }
    }

    /// Refuses what the kernel would take for "at the current position".
    #[inline]
    pub(super) fn check_offset(&self, offset: u64) -> io::Result<()> {
        match (self.has_offsets, i64::try_from(offset)) {
            (false, _) => Err(io::ErrorKind::NotSeekable.into()),
            (_, Err(_)) => Err(bad_offset()),
            _ => Ok(()),
        }
    }

    #[inline]
    fn reads_cache(&self) -> bool {
        let is_allowed = |driver: &Driver| driver.offload().files.reads_cache_inline();
        self.has_cache.load(Relaxed) && driver::with(|driver| driver.is_none_or(is_allowed))
    }

    /// Reads what needs no wait. `None` leaves the read, and any error, to the engine.
    #[inline]
    pub(super) fn read_cached(&self, buf: &mut [u8], offset: u64) -> Option<usize> {
        if !self.reads_cache() {
            return None;
        }
        in_pieces(buf.len(), |piece| {
            let at = offset + piece.start as u64;
            let read = read_cached(self.open.as_std(), &mut buf[piece], at);
            if read.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock) {
                self.has_cache.store(false, Relaxed);
            }
            read.ok()
        })
    }

    /// Starts `action` on a copy of the front of `data`.
    pub(super) fn start_change(&self, action: Action, data: &[u8]) -> io::Result<FileOp> {
        let mut op = new_op()?;
        let buffer = &mut op.request.buffer;
        buffer.set_len(data.len().min(MOST_BYTES));
        let copied = copy(data, buffer.bytes_mut());
        buffer.set_len(copied);
        self.start(&mut op, action).map(|()| op)
    }

    /// Starts `action` on what the operation's buffer holds.
    pub(super) fn start(&self, op: &mut FileOp, action: Action) -> io::Result<()> {
        if action.is_change() {
            self.was_changed.store(true, Relaxed);
        }
        with_offload(|offload| op.start(&offload.files, &offload.pools, &self.open, action))
    }

    /// Makes a change after the cancelled ones, unless one of those has an error to report.
    pub(super) async fn change(&self, action: Action, data: &[u8]) -> io::Result<usize> {
        self.flush().await?;
        let mut op = self.start_change(action, data)?;
        poll_fn(|cx| op.poll(cx)).await.map(|count| count as usize)
    }

    pub(super) async fn flush(&self) -> io::Result<()> {
        proceed().await;
        poll_fn(|cx| self.open.detached_ops.poll_flushed(cx)).await
    }
}

/// One read. It moves no position, so it can be dropped at any point.
#[derive(Default)]
pub(super) struct Read {
    deferred: Deferred,
    op: Option<FileOp>,
}

impl Read {
    /// `offset` must stay the same until it is ready.
    #[inline]
    pub(super) fn poll(
        &mut self,
        cx: &Context<'_>,
        file: &Handle,
        buf: &mut [u8],
        offset: u64,
    ) -> Poll<io::Result<usize>> {
        if self.op.is_none() {
            ready!(poll_proceed(&self.deferred, cx));
            file.check_offset(offset)?;
            ready!(file.open.detached_ops.poll_changes_done(cx));
            if let Some(count) = file.read_cached(buf, offset) {
                return Poll::Ready(Ok(count));
            }
        }
        self.poll_engine(cx, file, buf, offset)
    }

    #[inline(never)]
    fn poll_engine(
        &mut self,
        cx: &Context<'_>,
        file: &Handle,
        buf: &mut [u8],
        offset: u64,
    ) -> Poll<io::Result<usize>> {
        if buf.is_empty() {
            return Poll::Ready(Ok(0));
        }
        let op = match &mut self.op {
            Some(op) => op,
            None => {
                let mut op = new_op()?;
                // The rest is on its way into the cache, from where it is copied only once.
                let most = if file.reads_cache() { PIECE } else { MOST_BYTES };
                op.request.buffer.set_len(buf.len().min(most));
                file.start(&mut op, Action::Read(offset))?;
                self.op.insert(op)
            }
        };
        let count = ready!(op.poll(cx));
        let data = op.request.buffer.bytes();
        let copied = count.map(|count| copy(&data[..count as usize], buf));
        self.op = None;
        Poll::Ready(copied)
    }
}

/// Copies what fits, or less if an urgent task turns up.
fn copy(from: &[u8], to: &mut [u8]) -> usize {
    let copied = in_pieces(from.len().min(to.len()), |piece| {
        to[piece.clone()].copy_from_slice(&from[piece.clone()]);
        Some(piece.len())
    });
    copied.unwrap_or(0)
}

/// Adds up what `work` moves, until it falls short or an urgent task wants the thread. `None` if it
/// could not begin.
#[inline]
fn in_pieces(len: usize, mut work: impl FnMut(Range<usize>) -> Option<usize>) -> Option<usize> {
    let len = len.min(MOST_BYTES);
    let may_be_urgent = |driver: &Driver| coop::begin_long_copy(driver, len / PIECE);
    if len <= PIECE || !driver::with(|driver| driver.is_some_and(may_be_urgent)) {
        return work(0..len);
    }
    let (mut done, mut asked) = (work(0..PIECE)?, PIECE);
    while done == asked
        && done < len
        && !driver::with(|driver| driver.is_some_and(coop::should_stop_copying))
    {
        asked = len.min(done + PIECE);
        done += work(done..asked).unwrap_or(0);
    }
    Some(done)
}

#[cold]
pub(super) fn bad_offset() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "a file offset must be from 0 to `i64::MAX`")
}
