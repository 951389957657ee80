//! A bounded set of threads that share one queue.

use std::cell::RefCell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{Builder, JoinHandle};
use std::time::Instant;
use std::{io, mem};

use super::job_queue::{JobKey, JobQueue};
use crate::sched::Urgency;
use crate::sys;
use crate::util::Unpoison;
use crate::util::unwind::contain;

/// Work for a helper thread. One that is withdrawn or discarded is only dropped.
pub(crate) trait Job: Send + Sync {
    fn run(self: Arc<Self>);
}

/// The loop's side of the pool. Only the loop submits jobs and starts threads.
pub(super) struct ThreadPool {
    name: &'static str,
    limit: usize,
    threads: RefCell<Vec<JoinHandle<()>>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    thread_exited: Condvar,
}

#[derive(Default)]
struct State {
    queue: JobQueue<Arc<dyn Job>>,
    /// Threads that are running a job.
    busy: usize,
    /// The indices of the threads that have seen the pool close.
    exited: Vec<usize>,
    is_closed: bool,
}

/// A queued job, which any thread can withdraw.
pub(crate) struct JobHandle {
    shared: Arc<Shared>,
    key: JobKey,
}

impl JobHandle {
    /// Drops the job if it has not started, and says whether that was so.
    pub(crate) fn withdraw(&self) -> bool {
        let job = self.shared.lock().queue.remove(self.key);
        job.map(|job| contain(|| drop(job))).is_some()
    }
}

impl ThreadPool {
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
        let key = state.queue.push(urgency, job);
        let has_idle = state.busy < self.threads.borrow().len();
        drop(state);
        if has_idle {
            self.shared.has_work.notify_one();
        }
        Ok(JobHandle { shared: Arc::clone(&self.shared), key })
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
            shared.work(index)
        })?);
        Ok(())
    }

    /// Drops the jobs that have not started.
    pub(super) fn discard_queued(&self) {
        let jobs = self.shared.lock().queue.take_all();
        for job in jobs {
            contain(|| drop(job));
        }
    }

    /// Tells each thread to end once the queue is empty. Waits for the idle ones, and if
    /// `waits_for_busy` for the busy ones too, but never past `limit`.
    pub(super) fn close(&self, waits_for_busy: bool, limit: Instant) {
        let threads = self.threads.take();
        let mut state = self.shared.lock();
        state.is_closed = true;
        self.shared.has_work.notify_all();
        let is_awaited = |state: &mut State| {
            state.exited.len() + if waits_for_busy { 0 } else { state.busy } < threads.len()
        };
        let timeout = limit.saturating_duration_since(Instant::now());
        let waited = self.shared.thread_exited.wait_timeout_while(state, timeout, is_awaited);
        let exited = mem::take(&mut waited.unpoison().0.exited);
        for (_, thread) in threads.into_iter().enumerate().filter(|(at, _)| exited.contains(at)) {
            let _cannot_panic = thread.join();
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unpoison()
    }

    /// The main loop of one thread.
    fn work(&self, index: usize) {
        let mut state = self.lock();
        loop {
            if let Some(job) = state.queue.pop() {
                state.busy += 1;
                drop(state);
                contain(|| job.run());
                state = self.lock();
                state.busy -= 1;
            } else if state.is_closed {
                state.exited.push(index);
                return self.thread_exited.notify_one();
            } else {
                state = self.has_work.wait(state).unpoison();
            }
        }
    }
}
