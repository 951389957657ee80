//! A server's life: it accepts, and then it drains.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Either, LocalBoxFuture, select};
use tower_service::Service;

use super::settings::Server;
use super::{BoxError, Error, HttpService, Listener, connection};
use crate::sync::Semaphore;
use crate::task::{self, CancelToken};
use crate::time;

/// The pause after a failed accept, so that a lasting failure does not spin.
const BACK_OFF: Duration = Duration::from_millis(50);

/// Ends only with the reason why it cannot go on.
pub(super) type AcceptLoop = LocalBoxFuture<'static, io::Error>;

struct CancelOnDrop<'a>(&'a CancelToken);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub(super) async fn run(
    server: Rc<Server>,
    accept_loop: AcceptLoop,
    shutdown: LocalBoxFuture<'static, ()>,
) -> io::Result<()> {
    let _cut = CancelOnDrop(&server.cut);
    let mut options = server.task();
    if let Some(priority) = server.settings.priority {
        options = options.priority(priority);
    }
    let accepted = match select(options.spawn(accept_loop)?, shutdown).await {
        Either::Left((ended, _)) => Err(ended.unwrap_or_else(io::Error::from)),
        Either::Right(((), accepting)) => {
            accepting.cancel();
            accepting.await.map_or(Ok(()), Err)
        }
    };
    accepted.and(drain(&server).await)
}

async fn drain(server: &Server) -> io::Result<()> {
    let limit = server.settings.drain_timeout;
    server.draining.set();
    if time::timeout(limit, server.tasks.wait_zero()).await.is_ok() {
        return Ok(());
    }
    server.cut.cancel();
    server.tasks.wait_zero().await;
    let message = format!("the server cut the connections that were still open after {limit:?}");
    Err(io::Error::new(ErrorKind::TimedOut, message))
}

pub(super) async fn accept_all<L, M>(
    server: Rc<Server>,
    mut listener: L,
    mut make_service: M,
) -> io::Error
where
    L: Listener,
    M: Service<L::Addr, Response: HttpService, Error: Into<BoxError>> + 'static,
{
    let permits = Semaphore::new(server.settings.max_connections);
    loop {
        let permit = permits.acquire_owned().await;
        if let Err(error) = poll_fn(|cx| make_service.poll_ready(cx)).await {
            return Error::MakeService(error.into()).into();
        }
        let (stream, peer) = accept_one(&server, &mut listener).await;
        let (options, held) = (server.task(), (permit, server.tasks.guard()));
        let (server, service) = (Rc::clone(&server), make_service.call(peer));
        // Boxed, so that it fits a small task of a fixed capacity.
        let connection = Box::pin(async move {
            let _held = held;
            let served = match service.await {
                Ok(service) => connection::serve(&server, Box::new(stream), service).await,
                Err(error) => Err(Error::MakeService(error.into())),
            };
            served.unwrap_or_else(&server.settings.report);
        });
        if let Err(error) = options.spawn_when_room(connection).await {
            return error.into();
        }
    }
}

async fn accept_one<L: Listener>(server: &Server, listener: &mut L) -> (L::Stream, L::Addr) {
    loop {
        let error = match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => error,
        };
        // A client that has given up must not hold back those behind it.
        let is_one_clients =
            matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset);
        (server.settings.report)(Error::Accept(error));
        if is_one_clients { task::yield_now().await } else { time::sleep(BACK_OFF).await }
    }
}
