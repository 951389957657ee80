//! Spawning a connection's HTTP/2 requests.

use futures_util::FutureExt;
use hyper::rt;
use hyper_util::server::conn::auto;

use crate::compat::hyper::Executor;
use crate::sync::Counter;

/// hyper's options for a connection. See [`Serve::http`](super::Serve::http).
pub type HttpOptions = auto::Builder<RequestExecutor>;

/// Gives each HTTP/2 request of a connection its task. Only the server makes one.
#[derive(Clone, Debug)]
pub struct RequestExecutor {
    pub(super) executor: Executor,
    pub(super) requests: Counter,
    pub(super) server_tasks: Counter,
}

impl<F: Future + 'static> rt::Executor<F> for RequestExecutor {
    fn execute(&self, future: F) {
        // A tunnel has no response body to count it as in progress.
        let held = (self.requests.guard(), self.server_tasks.guard());
        // Boxed, so that it fits a small task of a fixed capacity.
        self.executor.execute(Box::pin(future).map(move |_| drop(held)));
    }
}
