//! What the caller and the engine share of one file operation, and the engine's side of it.
//!
//! The request, with its buffer, is moved: from the caller to the ring or a thread, into the
//! [`OpState`] when it has finished, and back. Nothing is borrowed, so leaking a future is sound.
//!
//! Lock order: an `OpState`, then a `DetachedOps`.

use std::fs::File;
use std::sync::{Arc, Weak};
use std::{io, mem};

use super::detached_ops::DetachedOps;
use super::open_file::OpenFile;
use crate::offload::pools::{PoolKind, ThreadPools};
use crate::offload::thread_pool::{Job, JobHandle};
use crate::sys;
use crate::sys::file::{Buffer, Request};
use crate::util::sync::{Mutex, MutexGuard};
use crate::util::{ResultCell, wake};

/// The most memory that stays cached after a burst.
const MAX_CACHED_BYTES: usize = 32 << 20;

pub(super) struct OpState {
    fields: Mutex<Fields>,
    cache: Weak<OpCache>,
}

#[derive(Default)]
pub(super) struct Fields {
    pub(super) request: Request,
    /// Here while the operation waits for a thread.
    file: Option<Arc<OpenFile>>,
    pub(super) result: ResultCell<io::Result<u64>>,
    pub(super) is_change: bool,
    /// The file's `DetachedOps` counts the operation, and gets its error.
    pub(super) is_detached: bool,
    /// The caller's side is gone, so the engine's side recycles this.
    pub(super) is_dropped: bool,
}

impl Fields {
    pub(super) fn detach(&mut self, detached_ops: &DetachedOps) {
        if !mem::replace(&mut self.is_detached, true) {
            if self.result.is_pending() {
                detached_ops.add(self.is_change);
            } else {
                self.pass_error_to(detached_ops);
            }
        }
    }

    fn pass_error_to(&mut self, detached_ops: &DetachedOps) {
        if let (true, ResultCell::Ready(Err(error))) = (self.is_change, &mut self.result) {
            detached_ops.keep_error(mem::replace(error, sys::cancelled()));
        }
    }
}

impl OpState {
    pub(super) fn lock(&self) -> MutexGuard<'_, Fields> {
        self.fields.lock()
    }

    pub(super) fn recycle(self: &Arc<Self>, request: Request) {
        if let Some(cache) = self.cache.upgrade() {
            cache.put(Arc::clone(self), request.buffer.for_reuse());
        }
    }

    /// Undoes [`InFlightOp::pass_to_threads`].
    fn take_op(self: Arc<Self>) -> (InFlightOp, Request) {
        let mut fields = self.lock();
        let (file, request) = (fields.file.take(), mem::take(&mut fields.request));
        drop(fields);
        (InFlightOp { state: self, file: file.expect("a queued operation has its file") }, request)
    }
}

impl Job for OpState {
    fn run(self: Arc<Self>) {
        let (op, mut request) = self.take_op();
        let result = request.perform(op.file.as_std());
        op.finish(request, result);
    }
}

/// The engine's side of an operation.
pub(super) struct InFlightOp {
    pub(super) state: Arc<OpState>,
    pub(super) file: Arc<OpenFile>,
}

impl InFlightOp {
    /// If there is no thread to do it, that is the operation's error.
    pub(super) fn pass_to_threads(
        self,
        pools: &ThreadPools,
        request: Request,
    ) -> Option<JobHandle> {
        let mut fields = self.state.lock();
        (fields.file, fields.request) = (Some(self.file), request);
        drop(fields);
        match pools.submit(PoolKind::File, Arc::clone(&self.state) as _) {
            Ok(job) => Some(job),
            Err(error) => {
                let (op, request) = self.state.take_op();
                op.finish(request, Err(error.into()));
                None
            }
        }
    }

    pub(super) fn finish(self, request: Request, result: io::Result<u64>) {
        let Self { state, file } = self;
        let detached_ops = Arc::clone(&file.detached_ops);
        drop(file);

        let mut fields = state.lock();
        let (waker, is_detached) = (fields.result.set(result), fields.is_detached);
        if is_detached {
            fields.pass_error_to(&detached_ops);
            detached_ops.remove(fields.is_change);
        }
        if fields.is_dropped {
            drop(fields);
            state.recycle(request);
        } else {
            fields.request = request;
            drop(fields);
        }
        if is_detached {
            detached_ops.wake_waiters();
        }
        if let Some(waker) = waker {
            wake(waker);
        }
    }
}

impl AsRef<File> for InFlightOp {
    fn as_ref(&self) -> &File {
        self.file.as_std()
    }
}

/// The states and buffers of finished operations, so that a warm program allocates nothing.
#[derive(Default)]
pub(super) struct OpCache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    items: Vec<(Arc<OpState>, Buffer)>,
    bytes: usize,
}

impl OpCache {
    pub(super) fn take(self: &Arc<Self>) -> (Arc<OpState>, Buffer) {
        let mut cached = self.0.lock();
        let Some((state, buffer)) = cached.items.pop() else {
            let state = OpState { fields: Mutex::default(), cache: Arc::downgrade(self) };
            return (Arc::new(state), Buffer::default());
        };
        cached.bytes -= footprint(&buffer);
        (state, buffer)
    }

    fn put(&self, state: Arc<OpState>, buffer: Buffer) {
        let mut cached = self.0.lock();
        if cached.bytes + footprint(&buffer) <= MAX_CACHED_BYTES {
            cached.bytes += footprint(&buffer);
            cached.items.push((state, buffer));
        }
    }
}

fn footprint(buffer: &Buffer) -> usize {
    size_of::<OpState>() + buffer.footprint()
}
