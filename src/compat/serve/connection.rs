//! One connection: hyper speaks HTTP, and this decides when to close it.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use hyper::rt;
use hyper::service::service_fn;
use hyper_util::server::conn::auto;

use super::patience::Patience;
use super::request::{answer, run_at};
use super::settings::Server;
use super::transport::{Traffic, Transport, Watched};
use super::{BoxError, Error, HttpService};
use crate::compat::hyper::{Executor, Io, Timer};
use crate::sync::Counter;
use crate::task;

/// How long an idle peer has to acknowledge that its connection is closing.
const LINGER: Duration = Duration::from_secs(1);

/// hyper's options for a connection. See [`Serve::http`](super::Serve::http).
pub type HttpOptions = auto::Builder<RequestExecutor>;

/// Gives each HTTP/2 request of a connection its task. Only the server makes one.
#[derive(Clone, Debug)]
pub struct RequestExecutor {
    executor: Executor,
    requests: Counter,
    server_tasks: Counter,
}

impl<F: Future + 'static> rt::Executor<F> for RequestExecutor {
    fn execute(&self, future: F) {
        // A tunnel has no response body to count it as in progress.
        let held = (self.requests.guard(), self.server_tasks.guard());
        // Boxed, so that it fits a small task of a fixed capacity.
        self.executor.execute(Box::pin(future).map(move |_| drop(held)));
    }
}

pub(super) async fn serve(
    server: &Server,
    stream: Box<dyn Transport>,
    service: impl HttpService,
) -> Result<(), Error> {
    #[cfg(feature = "rustls")]
    let Some(stream) = super::tls::secure(server, stream).await? else { return Ok(()) };

    let tasks = RequestExecutor {
        executor: Executor::with(server.task()),
        requests: Counter::new(0),
        server_tasks: server.tasks.clone(),
    };
    let mut options = HttpOptions::new(tasks.clone());
    // hyper's own header timeout covers only HTTP/1, and allocates for each request.
    options.http1().timer(Timer).header_read_timeout(None).http2().timer(Timer);
    (server.settings.configure)(&mut options);

    let traffic = Arc::<Traffic>::default();
    let service = service_fn(|request| {
        traffic.note_request(&request);
        let priority = server.settings.classify.as_ref().map(|classify| classify(&request));
        answer(service.clone(), request, priority, tasks.requests.guard())
    });
    let stream = Io::new(Watched::new(stream, Arc::clone(&traffic)));
    let connection = pin!(options.serve_connection_with_upgrades(stream, service));
    let close = auto::UpgradeableConnection::graceful_shutdown;
    let served = supervise(server, &tasks, &traffic, connection, close).await;
    // What arrives after an upgrade is the new owner's.
    traffic.note_request_over();
    tasks.executor.refusal().map_or(served, |cause| Err(Error::Refused(cause.to_string())))
}

/// What a connection waits for.
#[derive(Clone, Copy, PartialEq)]
enum Awaiting {
    Request,
    Handler,
    Reader,
}

/// Runs `connection`, and calls `close` on it when the server drains, when a request is refused a
/// task, or when no request comes.
async fn supervise<C: Future<Output = Result<(), BoxError>>>(
    server: &Server,
    tasks: &RequestExecutor,
    traffic: &Traffic,
    mut connection: Pin<&mut C>,
    close: impl FnOnce(Pin<&mut C>),
) -> Result<(), Error> {
    let settings = &server.settings;
    let listeners_priority = task::current().and_then(|me| me.priority().ok()).unwrap_or_default();
    let (mut draining, mut patience) = (pin!(server.draining.wait()), pin!(Patience::new()));
    let (mut close, mut awaited, mut has_expired) = (Some(close), Awaiting::Request, false);
    poll_fn(|cx| {
        // First, so that a request that has arrived is answered, whatever else has happened.
        loop {
            if let Poll::Ready(ended) = connection.as_mut().poll(cx) {
                // A peer that was asked to close may hang up before hyper's last word.
                let is_done =
                    close.is_none() && awaited != Awaiting::Reader && tasks.requests.value() == 0;
                return Poll::Ready(if is_done { Ok(()) } else { ended.map_err(Error::Http) });
            }
            if let Some(close) = close.take_if(|_| {
                has_expired
                    || tasks.executor.refusal().is_some()
                    || draining.as_mut().poll(cx).is_ready()
            }) {
                if awaited == Awaiting::Request && tasks.requests.value() == 0 {
                    // An idle client may not look at its connection for a long time.
                    traffic.note_request_over();
                }
                close(connection.as_mut());
                continue;
            }
            let (awaiting, limit) = if traffic.is_blocked() {
                (Awaiting::Reader, settings.write_timeout)
            } else if tasks.requests.value() > 0 {
                // It has no limit, but an HTTP/2 request can end without waking its connection.
                (Awaiting::Handler, settings.header_timeout.max(LINGER))
            } else {
                run_at(listeners_priority);
                (Awaiting::Request, if has_expired { LINGER } else { settings.header_timeout })
            };
            if traffic.take_progress() | (mem::replace(&mut awaited, awaiting) != awaiting) {
                patience.as_mut().restart();
            }
            ready!(patience.as_mut().poll_spent(cx, limit));
            match awaiting {
                Awaiting::Handler => {}
                Awaiting::Request if !has_expired => has_expired = true,
                Awaiting::Request | Awaiting::Reader => return Poll::Ready(Err(Error::Stalled)),
            }
            patience.as_mut().restart();
        }
    })
    .await
}
