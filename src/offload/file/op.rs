//! The caller's side of a file operation.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::{io, mem};

use super::detached_ops::{DetachedOps, FILE};
use super::engine::FileEngine;
use super::op_state::{Fields, InFlightOp, OpState};
use super::open_file::OpenFile;
use crate::offload::pools::ThreadPools;
use crate::offload::thread_pool::JobHandle;
use crate::sched;
use crate::sys::file::{Action, Request};

/// A buffer, and at most one operation on it. Dropping this withdraws an operation that has not
/// started, and [detaches](Self::detach) one that has.
pub(crate) struct FileOp {
    /// Empty while an operation is under way.
    pub(crate) request: Request,
    state: Arc<OpState>,
    started: Option<Started>,
}

struct Started {
    detached_ops: Arc<DetachedOps>,
    /// `None` in the ring.
    job: Option<JobHandle>,
}

impl FileOp {
    pub(crate) fn new(engine: &FileEngine) -> Self {
        let (state, buffer) = engine.cache().take();
        Self { request: Request { buffer, ..Request::default() }, state, started: None }
    }

    /// Starts `action`. None may be under way.
    pub(crate) fn start(
        &mut self,
        engine: &FileEngine,
        pools: &ThreadPools,
        file: &Arc<OpenFile>,
        action: Action,
    ) {
        let request = Request { action, ..mem::take(&mut self.request) };
        let mut fields = Fields::default();
        fields.is_change = action.is_change();
        *self.state.lock() = fields;
        let op = InFlightOp { state: Arc::clone(&self.state), file: Arc::clone(file) };
        let job = engine.start(pools, op, request);
        self.started = Some(Started { detached_ops: Arc::clone(&file.detached_ops), job });
    }

    /// Waits for the operation that was started, and takes back the request.
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<io::Result<u64>> {
        // Whichever is not kept is dropped after the lock is released.
        let mut waker = Some(cx.waker().clone());
        let mut fields = self.state.lock();
        let Some(result) = fields.result.poll(&mut waker, "a file operation") else {
            drop(fields);
            FILE.note();
            if let Some(job) = self.started.as_mut().and_then(|started| started.job.as_mut()) {
                job.follow_task();
            }
            // The ring's completions come through the poller.
            let is_in_ring = self.started.as_ref().is_some_and(|started| started.job.is_none());
            sched::with_current(|sched| {
                if let Some(task) = sched.and_then(|sched| sched.current()).filter(|_| is_in_ring) {
                    task.note_io_wait();
                }
            });
            return Poll::Pending;
        };
        self.request = mem::take(&mut fields.request);
        drop(fields);
        self.started = None;
        Poll::Ready(result)
    }

    /// Makes the file itself keep track of the operation, for a caller that may never come back. If
    /// it fails, the file has the error, and [`poll`](Self::poll) only says that there was one.
    pub(crate) fn detach(&self) {
        if let Some(started) = &self.started {
            self.state.lock().detach(&started.detached_ops);
        }
    }

    /// Takes the operation back if it has not started, and says whether that was so.
    pub(crate) fn withdraw(&mut self) -> bool {
        let is_withdrawn = |it: &mut Started| it.job.as_ref().is_some_and(JobHandle::withdraw);
        let Some(started) = self.started.take_if(is_withdrawn) else { return false };
        let mut fields = mem::take(&mut *self.state.lock());
        self.request = mem::take(&mut fields.request);
        if fields.is_detached {
            started.detached_ops.remove(fields.is_change);
            started.detached_ops.wake_waiters();
        }
        true
    }
}

impl Drop for FileOp {
    fn drop(&mut self) {
        self.withdraw();
        if let Some(started) = &self.started {
            let mut fields = self.state.lock();
            fields.detach(&started.detached_ops);
            if fields.result.is_pending() {
                fields.is_dropped = true;
                let _waker = fields.result.take_waker();
                return drop(fields);
            }
            self.request = mem::take(&mut fields.request);
        }
        self.state.recycle(mem::take(&mut self.request));
    }
}
