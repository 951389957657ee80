//! Work that outlives the tasks which do it, so that any of them can be cancelled at any point.

use std::io::{self, ErrorKind};
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use onbeat::step::{self, Step};
use onbeat::{fiber, time};

use crate::chaos::Chaos;
use crate::lifecycle::Lifecycle;

/// Resumable work. A job stores its own progress, and each new task continues from there. Any async
/// closure is a job.
pub trait Job: 'static {
    fn run<'a>(&'a mut self, chaos: &'a Chaos) -> LocalBoxFuture<'a, io::Result<()>>;

    /// Runs the job on a fiber. A job with a blocking-style version overrides this.
    fn run_in_fiber(&mut self, chaos: &Chaos) -> io::Result<()> {
        fiber::wait(self.run(chaos))?
    }

    /// Runs one step of the job. Returns `None` if the job has no step-task version.
    fn step(&mut self, _: &Chaos, _: &mut step::Context<'_>) -> Option<io::Result<Step>> {
        None
    }
}

impl<F: AsyncFnMut(&Chaos) -> io::Result<()> + 'static> Job for F {
    fn run<'a>(&'a mut self, chaos: &'a Chaos) -> LocalBoxFuture<'a, io::Result<()>> {
        Box::pin(self(chaos))
    }
}

/// Holds a job while no task is running it, and its result once it has finished.
pub type JobSlot<J> = Arc<Mutex<JobState<J>>>;

pub enum JobState<J: ?Sized> {
    Unfinished(Box<J>),
    InUse,
    Finished(io::Result<()>),
}

/// One task's attempt at a job. In every task form, the task returns an error only if it was
/// interrupted. The job's own result goes to the slot.
pub struct Attempt<J: Job + ?Sized> {
    pub slot: JobSlot<J>,
    pub chaos: Chaos,
    pub timeout: Option<Duration>,
    pub lifecycle: Lifecycle,
}

/// An attempt that has taken the job. Dropping it returns an unfinished job to the slot.
struct Started<J: Job + ?Sized> {
    job: Option<Box<J>>,
    attempt: Attempt<J>,
}

impl<J: Job + ?Sized> Attempt<J> {
    pub async fn into_future(self) -> io::Result<()> {
        self.start().run().await
    }

    pub fn run_as_fiber(self) -> io::Result<()> {
        let (timeout, mut started) = (self.timeout, self.start());
        let (job, chaos) = started.parts();
        let result = match timeout {
            Some(timeout) => fiber::timeout(timeout, || job.run_in_fiber(chaos))
                .unwrap_or_else(|fiber::TimedOut(result)| result),
            None => job.run_in_fiber(chaos),
        };
        match result {
            Err(error) if onbeat::io::is_cancelled(&error) => Err(error),
            Err(error) if error.kind() == ErrorKind::TimedOut => Err(error),
            result => started.finish(result),
        }
    }

    pub fn into_steps(self) -> impl FnMut(&mut step::Context<'_>) -> io::Result<Step> {
        let (timeout, mut unstarted, mut kept) = (self.timeout, Some(self), None);
        move |cx| {
            if cx.timed_out() {
                return Err(ErrorKind::TimedOut.into());
            }
            let Some(mut started) = kept.take().or_else(|| unstarted.take().map(Self::start))
            else {
                // Without an output, something else has ended the wait and dropped the future.
                let output: io::Result<()> = cx.output().ok_or(ErrorKind::Interrupted)?;
                return output.map(|()| Step::Done);
            };
            if let Some(timeout) = timeout {
                cx.wait_for(timeout);
            }
            let (job, chaos) = started.parts();
            match job.step(chaos, cx) {
                None => {
                    cx.wait_on(Box::pin(started.run())).map(|()| Step::Wait).map_err(Into::into)
                }
                Some(Ok(step @ (Step::Wait | Step::Yield))) => {
                    kept = Some(started);
                    Ok(step)
                }
                Some(result) => started.finish(result.map(drop)).map(|()| Step::Done),
            }
        }
    }

    fn start(self) -> Started<J> {
        self.lifecycle.start();
        let state = mem::replace(&mut *self.slot.lock().unwrap(), JobState::InUse);
        let JobState::Unfinished(job) = state else { panic!("two tasks have one job") };
        Started { job: Some(job), attempt: self }
    }
}

impl<J: Job + ?Sized> Started<J> {
    async fn run(mut self) -> io::Result<()> {
        let timeout = self.attempt.timeout;
        let (job, chaos) = self.parts();
        let result = match timeout {
            Some(timeout) => time::timeout(timeout, job.run(chaos)).await?,
            None => job.run(chaos).await,
        };
        self.finish(result)
    }

    fn parts(&mut self) -> (&mut J, &Chaos) {
        (self.job.as_mut().expect("it has the job until it ends"), &self.attempt.chaos)
    }

    /// Stores the result and drops the job. That closes its sockets and senders, which its peers
    /// may be waiting for.
    fn finish(mut self, result: io::Result<()>) -> io::Result<()> {
        self.job = None;
        *self.attempt.slot.lock().unwrap() = JobState::Finished(result);
        Ok(())
    }
}

impl<J: Job + ?Sized> Drop for Started<J> {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            *self.attempt.slot.lock().unwrap() = JobState::Unfinished(job);
        }
    }
}
