//! One request, from its head to the end of its response's body.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::{Request, Response};
use tower_service::Service;

use super::BoxError;
use crate::sync::CounterGuard;
use crate::{Priority, task};

/// Any tower service that answers hyper's requests, such as an axum router. It is cloned for each
/// request.
pub trait HttpService:
    Service<Request<Incoming>, Response = Response<Self::Body>, Error: Into<BoxError>> + Clone + 'static
{
    /// The body of its responses.
    type Body: Body<Error: Into<BoxError>> + 'static;
}

impl<S, B> HttpService for S
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>> + Clone + 'static,
    B: Body<Error: Into<BoxError>> + 'static,
{
    type Body = B;
}

/// Runs in the connection's task for HTTP/1, and in a task of its own for HTTP/2.
pub(super) async fn answer<S: HttpService>(
    mut service: S,
    request: Request<Incoming>,
    priority: Option<Priority>,
    in_progress: CounterGuard,
) -> Result<Response<Counted<S::Body>>, S::Error> {
    if priority.is_some_and(|priority| run_at(priority) > priority) {
        // It came to the front as an urgent task, and must not overtake its equals.
        task::yield_now().await;
    }
    poll_fn(|cx| service.poll_ready(cx)).await?;
    Ok(service.call(request).await?.map(|body| Counted { body, _in_progress: in_progress }))
}

/// Gives the running task `priority`, and returns the one that it had.
#[inline]
pub(super) fn run_at(priority: Priority) -> Priority {
    let me = task::current().expect("a connection is served by a task");
    let before = me.priority().expect("the running task lives");
    // Even if it has that priority already, which it may only have inherited through a mutex.
    me.set_priority(priority).expect("the running task lives");
    before
}

pin_project_lite::pin_project! {
    /// A response's body. Its request is in progress until hyper drops it.
    pub(super) struct Counted<B> {
        #[pin]
        body: B,
        _in_progress: CounterGuard,
    }
}

impl<B: Body> Body for Counted<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        self.project().body.poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
