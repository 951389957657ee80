//! TLS, through rustls.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_rustls::TlsAcceptor;
use futures_rustls::rustls::ServerConfig;
use futures_util::future::{Either, select};

use super::settings::Server;
use super::transport::Transport;
use super::{Error, Serve};
use crate::time;

pub(super) struct Tls {
    acceptor: Option<TlsAcceptor>,
    handshake_timeout: Duration,
}

impl Default for Tls {
    fn default() -> Self {
        Self { acceptor: None, handshake_timeout: Duration::from_secs(10) }
    }
}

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
        self.settings.tls.acceptor = Some(config.into());
        self
    }

    /// Closes a connection whose TLS handshake takes longer than this. The default is 10 s.
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.settings.tls.handshake_timeout = timeout;
        self
    }
}

/// Makes the handshake, if the server speaks TLS. `None` if it began to drain first.
pub(super) async fn secure(
    server: &Server,
    stream: Box<dyn Transport>,
) -> Result<Option<Box<dyn Transport>>, Error> {
    let Tls { acceptor: Some(acceptor), handshake_timeout } = &server.settings.tls else {
        return Ok(Some(stream));
    };
    // Boxed, as it is large, and would otherwise be part of every connection for life.
    let handshake = Box::pin(time::timeout(*handshake_timeout, acceptor.accept(stream)));
    let Either::Left((ended, _)) = select(handshake, pin!(server.draining.wait())).await else {
        return Ok(None);
    };
    let stream = ended.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(Error::Handshake)?;
    Ok(Some(Box::new(stream)))
}
