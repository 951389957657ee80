//! A bounded set of threads that share one queue.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::Instant;
use std::{io, mem};

use super::queue::{Place, Queue, Urgency};
use crate::sys;

/// Work for a helper thread. One that is withdrawn or discarded is only dropped.
pub(crate) trait Job: Send + Sync {
    fn run(self: Arc<Self>);
}

/// The loop's side of the pool. Only the loop submits jobs and starts threads.
pub(super) struct Pool {
    name: &'static str,
    limit: usize,
    threads: RefCell<Vec<JoinHandle<()>>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    thread_left: Condvar,
}

#[derive(Default)]
struct State {
    queue: Queue<Arc<dyn Job>>,
    /// Threads that are running a job.
    busy: usize,
    /// The indices of the threads that have seen the pool close.
    left: Vec<usize>,
    is_closed: bool,
}

/// Takes a job back, from any thread.
pub(crate) struct JobHandle {
    shared: Arc<Shared>,
    place: Place,
}

impl JobHandle {
    /// Drops the job if it has not started, and says whether that was so.
    pub(crate) fn withdraw(&self) -> bool {
        let job = self.shared.lock().queue.remove(self.place);
        job.map(|job| contain(|| drop(job))).is_some()
    }
}

impl Pool {
    pub(super) fn new(name: &'static str, limit: usize) -> Self {
        Self { name, limit, threads: RefCell::default(), shared: Arc::default() }
    }

    /// Fails only if the pool has no thread and cannot start one.
    pub(super) fn submit(&self, urgency: Urgency, job: Arc<dyn Job>) -> io::Result<JobHandle> {
        let threads = self.threads.borrow().len();
        let mut state = self.shared.lock();
        if state.busy + state.queue.len() >= threads && threads < self.limit {
            drop(state);
            self.add_thread().or_else(|error| if threads == 0 { Err(error) } else { Ok(()) })?;
            state = self.shared.lock();
        }
        let place = state.queue.push(urgency, job);
        let has_idle = state.busy < self.threads.borrow().len();
        drop(state);
        if has_idle {
            self.shared.has_work.notify_one();
        }
        Ok(JobHandle { shared: Arc::clone(&self.shared), place })
    }

    pub(super) fn has_jobs(&self) -> bool {
        let state = self.shared.lock();
        state.busy + state.queue.len() > 0
    }

    pub(super) fn start_all(&self) -> io::Result<()> {
        let started = self.threads.borrow().len();
        (started..self.limit).try_for_each(|_| self.add_thread())
    }

    fn add_thread(&self) -> io::Result<()> {
        let mut threads = self.threads.borrow_mut();
        let (shared, index) = (Arc::clone(&self.shared), threads.len());
        threads.push(sys::spawn_helper(Builder::new().name(self.name.to_owned()), move || {
            shared.serve(index)
        })?);
        Ok(())
    }

    /// Drops the jobs that have not started.
    pub(super) fn discard_queued(&self) {
        let jobs = self.shared.lock().queue.take_all();
        jobs.for_each(|job| contain(|| drop(job)));
    }

    /// Has each thread end once the queue is empty. Waits for the idle ones, and if `patient` for
    /// the busy ones too, but never past `limit`.
    pub(super) fn close(&self, patient: bool, limit: Instant) {
        let threads = self.threads.take();
        let mut state = self.shared.lock();
        state.is_closed = true;
        self.shared.has_work.notify_all();
        let is_awaited = |state: &mut State| {
            state.left.len() + if patient { 0 } else { state.busy } < threads.len()
        };
        let timeout = limit.saturating_duration_since(Instant::now());
        let waited = self.shared.thread_left.wait_timeout_while(state, timeout, is_awaited);
        let left = mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).0.left);
        for (_, thread) in threads.into_iter().enumerate().filter(|(at, _)| left.contains(at)) {
            let _cannot_panic = thread.join();
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The life of one thread.
    fn serve(&self, index: usize) {
        let mut state = self.lock();
        loop {
            if let Some(job) = state.queue.pop() {
                state.busy += 1;
                drop(state);
                contain(|| job.run());
                state = self.lock();
                state.busy -= 1;
            } else if state.is_closed {
                state.left.push(index);
                return self.thread_left.notify_one();
            } else {
                state = self.has_work.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }
}

/// Survives a panic in a destructor or a waker, which the panic hook has reported.
fn contain(work: impl FnOnce()) {
    let mut outcome = catch_unwind(AssertUnwindSafe(work));
    // A payload's destructor can panic in its turn.
    while let Err(payload) = outcome {
        outcome = catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}
