//! Work that outlives the tasks which do it, so that any of them can be cancelled at any point.

use std::io::{self, ErrorKind};
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use onbeat::step::{self, Step};
use onbeat::{fiber, time};

use crate::chaos::Dice;
use crate::lifecycle::Life;

/// Keeps its progress in itself, and goes on from there in each new task. An async closure is one.
pub trait Job: 'static {
    fn run<'a>(&'a mut self, dice: &'a Dice) -> LocalBoxFuture<'a, io::Result<()>>;

    /// For a job that has a blocking style too.
    fn run_in_fiber(&mut self, dice: &Dice) -> io::Result<()> {
        fiber::wait(self.run(dice))?
    }

    /// `None` unless the job can be done in steps.
    fn step(&mut self, _: &Dice, _: &mut step::Context<'_>) -> Option<io::Result<Step>> {
        None
    }
}

impl<F: AsyncFnMut(&Dice) -> io::Result<()> + 'static> Job for F {
    fn run<'a>(&'a mut self, dice: &'a Dice) -> LocalBoxFuture<'a, io::Result<()>> {
        Box::pin(self(dice))
    }
}

/// Where a job is between tasks.
pub type Shelf<J> = Arc<Mutex<Progress<J>>>;

pub enum Progress<J: ?Sized> {
    Unfinished(Box<J>),
    InUse,
    Finished(io::Result<()>),
}

/// One task's go at a job. As each form it gives an error only if it was cut short.
pub struct Attempt<J: Job + ?Sized> {
    pub shelf: Shelf<J>,
    pub dice: Dice,
    pub timeout: Option<Duration>,
    pub life: Life,
}

/// An attempt that has the job, and puts it back however it ends.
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
        let (job, dice) = started.parts();
        let result = match timeout {
            Some(timeout) => fiber::timeout(timeout, || job.run_in_fiber(dice))
                .unwrap_or_else(|fiber::TimedOut(result)| result),
            None => job.run_in_fiber(dice),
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
            timeout.inspect(|&timeout| cx.wait_for(timeout));
            let (job, dice) = started.parts();
            match job.step(dice, cx) {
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
        self.life.start();
        let progress = mem::replace(&mut *self.shelf.lock().unwrap(), Progress::InUse);
        let Progress::Unfinished(job) = progress else { panic!("two tasks have one job") };
        Started { job: Some(job), attempt: self }
    }
}

impl<J: Job + ?Sized> Started<J> {
    async fn run(mut self) -> io::Result<()> {
        let timeout = self.attempt.timeout;
        let (job, dice) = self.parts();
        let result = match timeout {
            Some(timeout) => time::timeout(timeout, job.run(dice)).await?,
            None => job.run(dice).await,
        };
        self.finish(result)
    }

    fn parts(&mut self) -> (&mut J, &Dice) {
        (self.job.as_mut().expect("it has the job until it ends"), &self.attempt.dice)
    }

    /// Drops the job, and with it the sockets and senders whose end its peers wait for.
    fn finish(mut self, result: io::Result<()>) -> io::Result<()> {
        self.job = None;
        *self.attempt.shelf.lock().unwrap() = Progress::Finished(result);
        Ok(())
    }
}

impl<J: Job + ?Sized> Drop for Started<J> {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            *self.attempt.shelf.lock().unwrap() = Progress::Unfinished(job);
        }
    }
}
