//! The TLS handshake, through rustls.

use std::pin::pin;

use futures_util::future::{Either, select};

use super::Error;
use super::settings::Server;
use super::transport::Transport;
use crate::time;

/// Makes the handshake, if the server speaks TLS. `None` if it began to drain first.
pub(super) async fn secure(
    server: &Server,
    stream: Box<dyn Transport>,
) -> Result<Option<Box<dyn Transport>>, Error> {
    let Some(acceptor) = &server.settings.tls else {
        return Ok(Some(stream));
    };
    // Boxed, as it is large, and would otherwise be part of every connection for life.
    let handshake =
        Box::pin(time::timeout(server.settings.handshake_timeout, acceptor.accept(stream)));
    let Either::Left((ended, _)) = select(handshake, pin!(server.draining.wait())).await else {
        return Ok(None);
    };
    let stream = ended.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(Error::Handshake)?;
    Ok(Some(Box::new(stream)))
}
