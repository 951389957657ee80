//! A bounded set of threads that share one queue.

use std::sync::Arc;
use std::thread::{Builder, JoinHandle};
use std::time::Instant;
use std::{io, mem};

use super::job_queue::{JobKey, JobLimit, JobQueue};
use crate::sched::{self, Urgency};
use crate::sys;
use crate::util::sync::{Condvar, Mutex, MutexGuard};
use crate::util::unwind::contain;

/// Work for a helper thread. One that is withdrawn or discarded is only dropped.
pub(crate) trait Job: Send + Sync {
    fn run(self: Arc<Self>);
}

/// The loop's side of the pool.
pub(super) struct ThreadPool(Arc<Shared>);

struct Shared {
    name: &'static str,
    state: Mutex<State>,
    has_work: Condvar,
    thread_exited: Condvar,
}

struct State {
    jobs: JobQueue<Arc<dyn Job>>,
    /// How many threads there are, with any that is being started.
    thread_count: usize,
    threads: Vec<JoinHandle<()>>,
    /// The threads that have seen the pool close.
    exited: Vec<std::thread::ThreadId>,
    is_closed: bool,
}

/// A queued job, which any thread can withdraw.
pub(crate) struct JobHandle {
    shared: Arc<Shared>,
    key: JobKey,
    urgency: Urgency,
}

impl JobHandle {
    /// Drops the job if it has not started, and says whether that was so.
    pub(crate) fn withdraw(&self) -> bool {
        let job = self.shared.lock().jobs.remove(self.key);
        job.map(|job| contain(|| drop(job))).is_some()
    }

    /// If the running task, which waits for the job, is more urgent than that, moves it up the
    /// queue.
    #[inline]
    pub(crate) fn follow_task(&mut self) {
        let urgency = sched::with_current(|sched| Some(sched?.current()?.urgency()));
        if let Some(urgency) = urgency.filter(|&urgency| urgency > self.urgency) {
            self.urgency = urgency;
            let mut state = self.shared.lock();
            if let Some(job) = state.jobs.remove(self.key) {
                self.key = state.jobs.push(urgency, job);
                let _has_a_thread = self.shared.find_thread(state);
            }
        }
    }

    /// Says that the job has started, may never end, and is no longer awaited. Another thread can
    /// then take its place.
    pub(crate) fn abandon(&self) {
        let mut state = self.shared.lock();
        state.jobs.exempt(self.key);
        let _has_a_thread = self.shared.find_thread(state);
    }
}

impl ThreadPool {
    pub(super) fn new(name: &'static str, limit: JobLimit) -> Self {
        let (threads, exited, has_work, thread_exited) = Default::default();
        let jobs = JobQueue::new(limit);
        let state = Mutex::new(State { jobs, thread_count: 0, threads, exited, is_closed: false });
        Self(Arc::new(Shared { name, state, has_work, thread_exited }))
    }

    /// Fails only if the pool has no thread and cannot start one.
    pub(super) fn submit(&self, urgency: Urgency, job: Arc<dyn Job>) -> io::Result<JobHandle> {
        let mut state = self.0.lock();
        let key = state.jobs.push(urgency, job);
        let handle = JobHandle { shared: Arc::clone(&self.0), key, urgency };
        self.0.find_thread(state).inspect_err(|_| _ = handle.withdraw())?;
        Ok(handle)
    }

    pub(super) fn has_jobs(&self) -> bool {
        !self.0.lock().jobs.is_idle()
    }

    /// Starts threads until there are `count`.
    pub(super) fn start_threads(&self, count: usize) -> io::Result<()> {
        while let Some(state) = Some(self.0.lock()).filter(|state| state.thread_count < count) {
            self.0.add_thread(state)?;
        }
        Ok(())
    }

    /// Drops the jobs that have not started.
    pub(super) fn discard_queued(&self) {
        while let Some(job) = { self.0.lock().jobs.pop() } {
            contain(|| drop(job));
        }
    }

    /// Tells each thread to end once the queue is empty. Waits for the idle ones, and if
    /// `waits_for_busy` for the busy ones too, but never past `limit`.
    pub(super) fn close(&self, waits_for_busy: bool, limit: Instant) {
        let mut state = self.0.lock();
        state.is_closed = true;
        self.0.has_work.notify_all();
        let is_awaited = |state: &State| {
            let busy = if waits_for_busy { state.jobs.exempted() } else { state.jobs.running() };
            state.exited.len() + busy < state.thread_count
        };
        while is_awaited(&state)
            && let Some(timeout) = limit.checked_duration_since(Instant::now())
        {
            state = self.0.thread_exited.wait_for(state, Some(timeout));
        }
        let (threads, exited) = (mem::take(&mut state.threads), state.exited.clone());
        drop(state);
        for thread in threads.into_iter().filter(|thread| exited.contains(&thread.thread().id())) {
            let _cannot_panic = thread.join();
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Wakes or starts a thread for a job that may have become able to start. Fails only if there
    /// is no thread at all.
    fn find_thread(self: &Arc<Self>, state: MutexGuard<'_, State>) -> io::Result<()> {
        let (threads, startable) = (state.thread_count, state.jobs.startable());
        if startable > threads - state.jobs.running() && !state.is_closed {
            return self
                .add_thread(state)
                .or_else(|error| if threads == 0 { Err(error) } else { Ok(()) });
        }
        drop(state);
        if startable > 0 {
            self.has_work.notify_one();
        }
        Ok(())
    }

    fn add_thread(self: &Arc<Self>, mut state: MutexGuard<'_, State>) -> io::Result<()> {
        state.thread_count += 1;
        let count = state.thread_count;
        state.jobs.reserve_running(count);
        drop(state);
        let shared = Arc::clone(self);
        let spawned =
            sys::spawn_helper(Builder::new().name(self.name.to_owned()), move || shared.work());
        let mut state = self.lock();
        spawned.map(|thread| state.threads.push(thread)).inspect_err(|_| state.thread_count -= 1)
    }

    /// The main loop of one thread.
    fn work(&self) {
        let mut state = self.lock();
        loop {
            if let Some((job, key)) = state.jobs.start() {
                drop(state);
                contain(|| job.run());
                state = self.lock();
                state.jobs.end(key);
            } else if state.is_closed {
                state.exited.push(std::thread::current().id());
                return self.thread_exited.notify_one();
            } else {
                state = self.has_work.wait_for(state, None);
            }
        }
    }
}
