//! hyper's executor, and what happens when a spawn is refused.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};

use hyper::rt;

use crate::task::{self, SpawnError};

/// Spawns hyper's futures on the current thread's runtime. They need not be `Send`.
///
/// hyper cannot be told that a spawn failed, as it does when a
/// [fixed capacity](crate::runtime::Capacity) is in use or the runtime is shutting down. The future
/// is dropped instead, and [`refusal`](Self::refusal) keeps the cause. A client's requests then
/// fail. A server resets that one HTTP/2 stream, and [`supervise`](Self::supervise) closes the
/// connection. Clones share the refusal, so make an executor for each connection.
#[derive(Clone, Debug, Default)]
pub struct Executor {
    options: task::Builder,
    refusal: Arc<OnceLock<SpawnError>>,
}

impl Executor {
    /// An executor whose tasks have the priority of the task that polls the connection.
    pub fn new() -> Self {
        Self::default()
    }

    /// An executor whose tasks have these options.
    pub fn with(options: task::Builder) -> Self {
        Self { options, refusal: Arc::default() }
    }

    /// Why a spawn was first refused, if any was.
    pub fn refusal(&self) -> Option<&SpawnError> {
        self.refusal.get()
    }

    /// Runs a server's `connection`, and calls `close` on it once a spawn has been refused. Pass the
    /// connection's `graceful_shutdown`: the requests that have a task then finish, and the peer is
    /// told to send no more.
    pub async fn supervise<C: Future>(
        &self,
        connection: C,
        close: impl FnOnce(Pin<&mut C>),
    ) -> C::Output {
        let (mut connection, mut close) = (pin!(connection), Some(close));
        poll_fn(|cx| {
            let polled = connection.as_mut().poll(cx);
            if polled.is_pending()
                && let Some(close) = close.take_if(|_| self.refusal().is_some())
            {
                close(connection.as_mut());
                return connection.as_mut().poll(cx);
            }
            polled
        })
        .await
    }
}

impl<F: Future + 'static> rt::Executor<F> for Executor {
    fn execute(&self, future: F) {
        if let Err(error) = self.options.clone().spawn(future) {
            self.refusal.get_or_init(|| error);
        }
    }
}
