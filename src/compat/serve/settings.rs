//! What the tasks of one server share.

use std::borrow::Cow;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;

use super::{Error, HttpOptions};
use crate::Priority;
use crate::sync::{Counter, Event};
use crate::task::{self, CancelToken};

type Classify = dyn Fn(&Request<Incoming>) -> Priority;

/// The options of [`Serve`](super::Serve), which documents them.
pub(super) struct Settings {
    pub(super) name: Cow<'static, str>,
    pub(super) priority: Option<Priority>,
    pub(super) classify: Option<Box<Classify>>,
    pub(super) max_connections: usize,
    pub(super) header_timeout: Duration,
    pub(super) write_timeout: Duration,
    pub(super) drain_timeout: Duration,
    pub(super) configure: Box<dyn Fn(&mut HttpOptions)>,
    pub(super) report: Box<dyn Fn(Error)>,
    #[cfg(feature = "rustls")]
    pub(super) tls: Option<futures_rustls::TlsAcceptor>,
    #[cfg(feature = "rustls")]
    pub(super) handshake_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "http".into(),
            priority: None,
            classify: None,
            max_connections: usize::MAX,
            header_timeout: Duration::from_secs(30),
            write_timeout: Duration::from_secs(60),
            drain_timeout: Duration::from_secs(30),
            configure: Box::new(|_| ()),
            report: Box::new(drop),
            #[cfg(feature = "rustls")]
            tls: None,
            #[cfg(feature = "rustls")]
            handshake_timeout: Duration::from_secs(10),
        }
    }
}

pub(super) struct Server {
    pub(super) settings: Settings,
    /// Set when connections are to finish what they have begun, and close.
    pub(super) draining: Event,
    /// Ends all its tasks at once.
    pub(super) cut: CancelToken,
    /// Its connections and their HTTP/2 requests.
    pub(super) tasks: Counter,
}

impl Server {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            settings,
            draining: Event::manual(),
            cut: CancelToken::new(),
            tasks: Counter::new(0),
        }
    }

    /// The options of its tasks. Each has its parent's priority.
    pub(super) fn task(&self) -> task::Builder {
        task::Builder::new().name(self.settings.name.clone()).cancel_on(&self.cut)
    }
}
