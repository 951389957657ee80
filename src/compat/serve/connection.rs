//! Handing one connection to hyper.

use std::pin::pin;
use std::sync::Arc;

use hyper::service::service_fn;
use hyper_util::server::conn::auto;

use super::request::answer;
use super::settings::Server;
use super::supervisor::Supervisor;
use super::transport::{Traffic, Transport, Watched};
use super::{Error, HttpOptions, HttpService, RequestExecutor};
use crate::compat::hyper::{Executor, Io, Timer};
use crate::sync::Counter;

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
    let supervisor = Supervisor::new(server, &tasks.executor, &tasks.requests, &traffic);
    let served = supervisor.run(connection, close).await;
    // What arrives after an upgrade is the new owner's.
    traffic.note_request_over();
    tasks.executor.refusal().map_or(served, |cause| Err(Error::Refused(cause.to_string())))
}
