//! The ways to join a task on another thread that need more than the scheduler.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::driver::block_thread_on;
use crate::sched::{Body, Outcome, RemoteJoinHandle, Task};
use crate::task::{self, JoinError, JoinHandle, SpawnError, Spawnable, no_resources};

impl<T> RemoteJoinHandle<T> {
    /// Blocks a plain thread until the task has ended.
    ///
    /// # Panics
    ///
    /// Inside a task, which must await the handle instead.
    #[track_caller]
    pub fn join(self) -> Result<T, JoinError> {
        block_thread_on("RemoteJoinHandle::join", self, || None)
    }

    /// Starts a task on the current runtime that stands for this one, so that it can be in a
    /// [`Group`](task::Group). Cancelling that cancels this, and it ends when this has.
    ///
    /// ```
    /// # async fn sum(pool: &onbeat::pool::Pool) -> std::io::Result<u32> {
    /// let mut squares = onbeat::task::Group::new();
    /// for number in 0..10 {
    ///     let remote = pool.call(move || number * number)?;
    ///     squares.spawn_with(|| remote.into_local())?;
    /// }
    /// squares.join_all().await.into_iter().map(|square| Ok(square?)).sum()
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`task::spawn`]. The remote task is then cancelled.
    #[track_caller]
    pub fn into_local(self) -> Result<JoinHandle<T>, SpawnError>
    where
        T: 'static,
    {
        task::Builder::new().spawn_as::<Proxy<T>>(Proxy(self))
    }
}

/// Cancels the remote task when it is dropped, also if its own spawn fails.
struct Proxy<T>(RemoteJoinHandle<T>);

impl<T> Spawnable for Proxy<T> {
    type Work = Self;

    no_resources!();

    fn new(proxy: Self, (): ()) -> Self {
        proxy
    }
}

impl<T> Body for Proxy<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, task: Task<'_>) -> Poll<Outcome<T>> {
        if task.is_cancelled() {
            self.0.cancel();
        }
        Pin::new(&mut self.0).poll(&mut Context::from_waker(&task.waker()))
    }

    fn must_run_to_end(&self) -> bool {
        true
    }
}

impl<T> Drop for Proxy<T> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
