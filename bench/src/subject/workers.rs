//! The runtimes that spread tasks over threads, with a worker pinned to each core.

use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use anyhow::Result;
use onbeat::pool::{self, Pool};

use super::may as coroutines;
use super::runtime::Output;
use crate::cores::{self, Core};

/// What a task of a pool runs.
pub trait Job: Future<Output = u64> + Output {}
impl<F: Future<Output = u64> + Output> Job for F {}

pub trait Workers: Sized + 'static {
    type Error: Debug;
    type Handle: Future<Output = Result<u64, Self::Error>> + Send;

    fn start(workers: usize) -> Result<Self>;

    /// Starts a task from outside.
    fn submit(&self, job: impl Job) -> Self::Handle;

    /// Starts a task from another.
    fn fork(job: impl Job) -> Self::Handle;
}

fn pin_worker(index: usize) {
    cores::pin([Core::Subject, Core::Client][index]).expect("cannot pin a worker");
}

impl Workers for Pool {
    type Error = onbeat::task::JoinError;
    type Handle = onbeat::runtime::RemoteJoinHandle<u64>;

    fn start(workers: usize) -> Result<Self> {
        let pinned = |index| {
            pin_worker(index);
            onbeat::Runtime::builder()
        };
        Ok(Self::builder().workers(workers).runtime(pinned).build()?)
    }

    fn submit(&self, job: impl Job) -> Self::Handle {
        self.spawn(job).unwrap()
    }

    fn fork(job: impl Job) -> Self::Handle {
        pool::spawn(job).unwrap()
    }
}

impl Workers for tokio::runtime::Runtime {
    type Error = tokio::task::JoinError;
    type Handle = tokio::task::JoinHandle<u64>;

    fn start(workers: usize) -> Result<Self> {
        let started = AtomicUsize::new(0);
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.on_thread_start(move || pin_worker(started.fetch_add(1, Relaxed)));
        Ok(builder.worker_threads(workers).enable_io().build()?)
    }

    fn submit(&self, job: impl Job) -> Self::Handle {
        self.spawn(job)
    }

    fn fork(job: impl Job) -> Self::Handle {
        tokio::spawn(job)
    }
}

pub struct MayWorkers;

/// A join handle that blocks the caller when it is polled.
pub struct MayHandle(Option<may::coroutine::JoinHandle<u64>>);

impl Future for MayHandle {
    type Output = Result<u64, Infallible>;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(Ok(self.0.take().unwrap().join().unwrap()))
    }
}

impl Workers for MayWorkers {
    type Error = Infallible;
    type Handle = MayHandle;

    fn start(workers: usize) -> Result<Self> {
        // may pins its workers to the cores that this thread is allowed. A stack's size is in words.
        may::config().set_workers(workers).set_stack_size(0x400).set_pool_capacity(20_000);
        Ok(Self)
    }

    fn submit(&self, job: impl Job) -> MayHandle {
        Self::fork(job)
    }

    fn fork(job: impl Job) -> MayHandle {
        MayHandle(Some(coroutines::start(async || job.await)))
    }
}
