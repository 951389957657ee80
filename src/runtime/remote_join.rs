//! The ways to join a task on another thread that need more than the scheduler.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::driver::park_on;
use crate::sched::{Body, Outcome, RemoteJoinHandle, Task};
use crate::task::{self, JoinError, JoinHandle, SpawnError};

impl<T> RemoteJoinHandle<T> {
    /// BlockPool a plain thread until the task has ended.
    ///
    /// # Panics
    ///
    /// Inside a task, which must await the handle instead.
    #[track_caller]
    pub fn join(self) -> Result<T, JoinError> {
        park_on("RemoteJoinHandle::join", self, || None)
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
        let stand_in = StandIn(self);
        task::Builder::new().spawn_body(|_| Ok(|| stand_in))
    }
}

struct StandIn<T>(RemoteJoinHandle<T>);

impl<T> Body for StandIn<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, task: Task) -> Poll<Outcome<T>> {
        if task.is_cancelled() {
            self.0.cancel();
        }
        Pin::new(&mut self.0).poll(&mut Context::from_waker(&task.waker()))
    }

    fn must_end_itself(&self) -> bool {
        true
    }
}

impl<T> Drop for StandIn<T> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
