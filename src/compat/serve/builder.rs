//! A server's options.

use std::borrow::Cow;
use std::future::pending;
use std::rc::Rc;
#[cfg(feature = "rustls")]
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

#[cfg(feature = "rustls")]
use futures_rustls::rustls::ServerConfig;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use hyper::Request;
use hyper::body::Incoming;

use super::accept::{self, AcceptLoop};
use super::settings::{Server, Settings};
use super::{Error, HttpOptions};
use crate::Priority;

/// A server that has yet to start. Awaiting it runs it, and dropping that future cuts every
/// connection.
///
/// It gives `Ok` after a [graceful shutdown](Self::with_graceful_shutdown). It fails if it can never
/// serve again: if the runtime refuses its tasks for good, or if the service that makes services
/// fails to get ready. The failure of an accept or of a connection does not end it.
///
/// [`Duration::MAX`] switches a timeout off.
#[must_use = "a server does nothing unless it is awaited"]
pub struct Serve {
    pub(super) settings: Settings,
    start: Box<dyn FnOnce(Rc<Server>) -> AcceptLoop>,
    shutdown: LocalBoxFuture<'static, ()>,
}

impl Serve {
    pub(super) fn new(start: impl FnOnce(Rc<Server>) -> AcceptLoop + 'static) -> Self {
        Self {
            settings: Settings::default(),
            start: Box::new(start),
            shutdown: Box::pin(pending()),
        }
    }

    /// Names its tasks, for metrics and reports. The default is `http`.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.settings.name = name.into();
        self
    }

    /// Sets the priority of the listener and its connections. The default is that of the task that
    /// awaits the server.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.settings.priority = Some(priority);
        self
    }

    /// Runs each request's handler, and makes its response's body, at the priority that `classify`
    /// gives.
    ///
    /// A request must be read before it can be classified, so give the listener the greatest
    /// [priority](Self::priority) that a request can have. TLS handshakes and HTTP/2's framing run
    /// at the listener's priority too. An HTTP/1 response is written at its request's.
    pub fn priority_by(
        mut self,
        classify: impl Fn(&Request<Incoming>) -> Priority + 'static,
    ) -> Self {
        self.settings.classify = Some(Box::new(classify));
        self
    }

    /// Leaves clients in the listener's backlog while `limit` connections are open. By default only
    /// descriptors and a fixed capacity limit them.
    ///
    /// # Panics
    ///
    /// If `limit` is zero.
    #[track_caller]
    pub fn max_connections(mut self, limit: usize) -> Self {
        assert!(limit > 0, "a server needs a limit of at least one connection");
        self.settings.max_connections = limit;
        self
    }

    /// Closes a connection that has gone this long without a whole request head, counted from its
    /// start or its last response. So it also ends idle connections. A peer that is in the middle
    /// of a head, or speaks HTTP/2, is asked to close first, and has another second. The default is
    /// 30 s.
    pub fn header_timeout(mut self, timeout: Duration) -> Self {
        self.settings.header_timeout = timeout;
        self
    }

    /// Cuts a connection that has waited this long for its peer to read, or to close after the last
    /// response. The default is 60 s.
    pub fn write_timeout(mut self, timeout: Duration) -> Self {
        self.settings.write_timeout = timeout;
        self
    }

    /// Drains the server once `signal` ends, whatever its output.
    ///
    /// The listener and idle connections close, and requests in progress finish. A connection that
    /// has been upgraded from HTTP/1 belongs to its handler, and is left alone.
    pub fn with_graceful_shutdown(mut self, signal: impl Future + 'static) -> Self {
        self.shutdown = Box::pin(signal.map(drop));
        self
    }

    /// Limits the drain. What is then unfinished is cancelled, and the server fails with
    /// `TimedOut`. The default is 30 s.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.drain_timeout = timeout;
        self
    }

    /// Calls `configure` to set hyper's own options, for each connection.
    pub fn http(mut self, configure: impl Fn(&mut HttpOptions) + 'static) -> Self {
        self.settings.configure = Box::new(configure);
        self
    }

    /// Calls `report` when an accept or a connection fails. By default nobody is told, as any peer
    /// can cause that.
    pub fn on_error(mut self, report: impl Fn(Error) + 'static) -> Self {
        self.settings.report = Box::new(report);
        self
    }
}

#[cfg(feature = "rustls")]
impl Serve {
    /// Speaks TLS on every connection. If `config` names no ALPN protocols, it offers HTTP/2 and
    /// HTTP/1.1. This needs the feature `rustls`.
    ///
    /// A handshake's cryptography is one poll, which urgent tasks have to wait for.
    pub fn tls(mut self, config: impl Into<Arc<ServerConfig>>) -> Self {
        let mut config = config.into();
        if config.alpn_protocols.is_empty() {
            Arc::make_mut(&mut config).alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        }
        self.settings.tls = Some(config.into());
        self
    }

    /// Closes a connection whose TLS handshake takes longer than this. The default is 10 s.
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.settings.handshake_timeout = timeout;
        self
    }
}

impl IntoFuture for Serve {
    type Output = io::Result<()>;
    type IntoFuture = LocalBoxFuture<'static, io::Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        let server = Rc::new(Server::new(self.settings));
        Box::pin(accept::run(Rc::clone(&server), (self.start)(server), self.shutdown))
    }
}

impl fmt::Debug for Serve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Serve")
            .field("name", &self.settings.name)
            .field("priority", &self.settings.priority)
            .finish_non_exhaustive()
    }
}
