//! One operation on its way to an engine and back.
//!
//! The request, with its buffer, is moved: from the [`FileOp`] to the ring or a thread, into the
//! [`Record`] when it has finished, and back. Nothing is ever lent, so forgetting a future is sound.
//! Lock order: a record, then a detached_ops.

use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker};
use std::{io, mem};

use super::detached_ops::DetachedOps;
use super::{OpCache, OpenFile};
use crate::driver::{self, Driver, Job, JobHandle, PoolKind};
use crate::sched::{SpawnError, Wait, note_wait, wake_waiter};
use crate::sys;
use crate::sys::file::{Action, Request};

/// The caller's side. Dropping it withdraws an operation that has not started, and leaves one that
/// has to the file's detached_ops.
pub(crate) struct FileOp {
    /// Empty while an operation is under way.
    pub(crate) request: Request,
    record: Arc<Record>,
    flight: Option<Flight>,
}

struct Flight {
    detached_ops: Arc<DetachedOps>,
    /// `None` in the ring.
    ticket: Option<JobHandle>,
}

/// Where the two sides meet.
pub(super) struct Record {
    state: Mutex<State>,
    home: Weak<OpCache>,
}

#[derive(Default)]
struct State {
    request: Request,
    /// Here while the operation waits for a thread.
    file: Option<Arc<OpenFile>>,
    result: Option<io::Result<u64>>,
    waker: Option<Waker>,
    is_change: bool,
    /// The detached_ops counts the operation, and gets its error.
    is_in_ledger: bool,
    /// The transfer is gone, so the engine's side puts the record away.
    is_orphan: bool,
}

/// The engine's side.
pub(super) struct InFlightOp {
    record: Arc<Record>,
    file: Arc<OpenFile>,
}

impl FileOp {
    pub(crate) fn new() -> io::Result<Self> {
        let (record, buffer) = driver::with(|driver| {
            let driver = driver.ok_or(SpawnError::NoRuntime)?;
            Ok::<_, SpawnError>(driver.files.spares.get_or_init(Arc::default).take())
        })?;
        Ok(Self { request: Request { buffer, ..Request::default() }, record, flight: None })
    }

    /// Starts `action`. None may be under way.
    pub(crate) fn start(&mut self, file: &Arc<OpenFile>, action: Action) -> io::Result<()> {
        driver::with(|driver| {
            let driver = driver.ok_or(SpawnError::NoRuntime)?;
            let request = Request { action, ..mem::take(&mut self.request) };
            *self.record.lock() = State { is_change: action.is_change(), ..State::default() };
            let errand = InFlightOp { record: Arc::clone(&self.record), file: Arc::clone(file) };
            let ticket = match driver.ring_for(action) {
                Some(ring) => {
                    ring.borrow_mut().push(errand, request);
                    driver.submit_soon();
                    None
                }
                None => errand.pass_to_threads(driver, request),
            };
            self.flight = Some(Flight { detached_ops: Arc::clone(&file.detached_ops), ticket });
            Ok(())
        })
    }

    /// Waits for the operation that was started, and takes back the request.
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<io::Result<u64>> {
        // Whichever is not kept is dropped after the lock is released.
        let mut waker = Some(cx.waker().clone());
        let mut state = self.record.lock();
        let Some(result) = state.result.take() else {
            note_wait(Wait::File);
            mem::swap(&mut state.waker, &mut waker);
            if self.flight.as_ref().is_some_and(|flight| flight.ticket.is_none()) {
                driver::with(|driver| driver.map(|driver| driver.sched.note_io_wait()));
            }
            return Poll::Pending;
        };
        self.request = mem::take(&mut state.request);
        drop(state);
        self.flight = None;
        Poll::Ready(result)
    }

    /// Hands the operation to the file's detached_ops, for a caller that may never come back. If it
    /// fails, the detached_ops has the error, and [`poll`](Self::poll) only says that there was one.
    pub(crate) fn entrust(&self) {
        if let Some(flight) = &self.flight {
            self.record.lock().entrust(&flight.detached_ops);
        }
    }

    /// Takes the operation back if it has not started, and says whether that was so.
    pub(crate) fn withdraw(&mut self) -> bool {
        let is_queued =
            |flight: &mut Flight| flight.ticket.as_ref().is_some_and(JobHandle::withdraw);
        let Some(flight) = self.flight.take_if(is_queued) else { return false };
        let mut state = mem::take(&mut *self.record.lock());
        self.request = mem::take(&mut state.request);
        if state.is_in_ledger {
            flight.detached_ops.leave(state.is_change).into_iter().for_each(wake_waiter);
        }
        true
    }
}

impl Drop for FileOp {
    fn drop(&mut self) {
        self.withdraw();
        if let Some(flight) = &self.flight {
            let mut state = self.record.lock();
            state.entrust(&flight.detached_ops);
            if state.result.is_none() {
                state.is_orphan = true;
                let waker = state.waker.take();
                drop(state);
                return drop(waker);
            }
            self.request = mem::take(&mut state.request);
        }
        self.record.put_away(mem::take(&mut self.request));
    }
}

impl State {
    fn entrust(&mut self, detached_ops: &DetachedOps) {
        if !mem::replace(&mut self.is_in_ledger, true) {
            match self.result {
                None => detached_ops.enter(self.is_change),
                Some(_) => self.pass_error_to(detached_ops),
            }
        }
    }

    fn pass_error_to(&mut self, detached_ops: &DetachedOps) {
        if let (true, Some(Err(error))) = (self.is_change, &mut self.result) {
            detached_ops.keep(mem::replace(error, sys::cancelled()));
        }
    }
}

impl Record {
    pub(super) fn new(home: Weak<OpCache>) -> Self {
        Self { state: Mutex::default(), home }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn put_away(self: &Arc<Self>, request: Request) {
        if let Some(spares) = self.home.upgrade() {
            spares.put(Arc::clone(self), request.buffer.for_reuse());
        }
    }

    /// Undoes [`InFlightOp::pass_to_threads`].
    fn take_errand(self: Arc<Self>) -> (InFlightOp, Request) {
        let mut state = self.lock();
        let (file, request) = (state.file.take(), mem::take(&mut state.request));
        drop(state);
        (InFlightOp { record: self, file: file.expect("a queued record has its file") }, request)
    }
}

impl Job for Record {
    fn run(self: Arc<Self>) {
        let (errand, mut request) = self.take_errand();
        let result = request.perform(errand.file.as_std());
        errand.finish(request, result);
    }
}

impl InFlightOp {
    /// If there is no thread to do it, that is the operation's error.
    pub(super) fn pass_to_threads(self, driver: &Driver, request: Request) -> Option<JobHandle> {
        let mut state = self.record.lock();
        (state.file, state.request) = (Some(self.file), request);
        drop(state);
        let submitted = driver.submit(PoolKind::File, Arc::clone(&self.record) as _);
        submitted
            .map_err(|error| {
                let (errand, request) = self.record.take_errand();
                errand.finish(request, Err(error.into()));
            })
            .ok()
    }

    pub(super) fn finish(self, request: Request, result: io::Result<u64>) {
        let Self { record, file } = self;
        let detached_ops = Arc::clone(&file.detached_ops);
        drop(file);

        let mut state = record.lock();
        state.result = Some(result);
        let mut waiters = Vec::new();
        if state.is_in_ledger {
            state.pass_error_to(&detached_ops);
            waiters = detached_ops.leave(state.is_change);
        }
        let waker = state.waker.take();
        if state.is_orphan {
            drop(state);
            record.put_away(request);
        } else {
            state.request = request;
            drop(state);
        }
        waiters.into_iter().chain(waker).for_each(wake_waiter);
    }
}

impl AsRef<File> for InFlightOp {
    fn as_ref(&self) -> &File {
        self.file.as_std()
    }
}
