//! An HTTP/1 and HTTP/2 server for any tower service, in place of `axum::serve`.
//!
//! ```
//! use onbeat::compat::serve::serve;
//! use onbeat::{Priority, net::TcpListener, signal};
//!
//! # async fn run<S>(router: S) -> std::io::Result<()>
//! # where S: onbeat::compat::serve::HttpService {
//! serve(TcpListener::bind("127.0.0.1:8080")?, router)
//!     .priority(Priority::HIGH)
//!     .priority_by(|request| match request.uri().path() {
//!         "/stop" => Priority::HIGH,
//!         _ => Priority::LOW,
//!     })
//!     .with_graceful_shutdown(signal::ctrl_c())
//!     .await
//! # }
//! ```
//!
//! Each connection is a task, and so is each HTTP/2 request. Nothing needs to be `Send`. A handler
//! that must be, as axum's must, can still await onbeat's timers, checkpoints, sockets and files.

mod accept;
mod builder;
mod connection;
mod error;
mod executor;
mod idle_timeout;
mod listener;
mod request;
mod settings;
mod supervisor;
#[cfg(feature = "rustls")]
mod tls;
mod transport;

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};

use tower_service::Service;

pub use builder::Serve;
pub use error::Error;
pub use executor::{HttpOptions, RequestExecutor};
pub use listener::Listener;
pub use request::HttpService;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Serves `listener`'s connections with clones of `service`, once the result is awaited.
pub fn serve(listener: impl Listener, service: impl HttpService) -> Serve {
    serve_each(listener, Clones(service))
}

/// As [`serve`], but calls `make_service` with each peer's address, for that connection's service.
///
/// For axum's `ConnectInfo`, pass `router.into_make_service_with_connect_info::<SocketAddr>()`.
pub fn serve_each<L, M>(listener: L, make_service: M) -> Serve
where
    L: Listener,
    M: Service<L::Addr, Response: HttpService, Error: Into<BoxError>> + 'static,
{
    Serve::new(|server| Box::pin(accept::accept_all(server, listener, make_service)))
}

/// Gives every connection the same service.
struct Clones<S>(S);

impl<S: Clone, Addr> Service<Addr> for Clones<S> {
    type Response = S;
    type Error = Infallible;
    type Future = Ready<Result<S, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Addr) -> Self::Future {
        ready(Ok(self.0.clone()))
    }
}
