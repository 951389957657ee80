//! Turning host names into addresses.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use super::ToSocketAddr;
use crate::blocking;
use crate::io::failed_to;
use crate::offload::PoolKind;

/// The addresses of a host and port, such as `"localhost:80"` or `("localhost", 80)`, in the order
/// that the system prefers. There is at least one.
///
/// A name goes to the system's resolver, on [threads](crate::runtime::Builder::lookup_threads) that
/// do nothing else. A numeric address needs no thread.
///
/// ```
/// # onbeat::Runtime::new()?.block_on(async {
/// for addr in onbeat::net::lookup_host("localhost:80").await? {
///     assert!(addr.ip().is_loopback());
/// }
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
///
/// # Cancel safety
///
/// It changes nothing. A lookup that has started keeps its thread until the resolver answers.
pub async fn lookup_host(
    addr: impl ToSocketAddr,
) -> io::Result<impl Iterator<Item = SocketAddr> + Send + Sync> {
    let (first, others) = resolve(addr).await?;
    Ok([first].into_iter().chain(others))
}

/// Gives the first success of `attempt` over the addresses of `addr`, or else its last error.
pub(super) async fn try_each<T, F: Future<Output = io::Result<T>>>(
    addr: impl ToSocketAddr,
    attempt: impl Fn(SocketAddr) -> F,
) -> io::Result<T> {
    let (mut next, mut others) = resolve(addr).await?;
    loop {
        match attempt(next).await {
            Err(error) => next = others.next().ok_or(error)?,
            success => return success,
        }
    }
}

/// The first address, and the others. A numeric one allocates nothing.
async fn resolve(
    addr: impl ToSocketAddr,
) -> io::Result<(SocketAddr, std::vec::IntoIter<SocketAddr>)> {
    crate::io::proceed().await;
    let Some((host, port)) = addr.host_name() else {
        return Ok((addr.to_socket_addr()?, Default::default()));
    };
    let host = host.to_owned();
    let look_up = move || {
        let found = (host.as_str(), port)
            .to_socket_addrs()
            .and_then(|mut all| Ok((all.next().ok_or(io::ErrorKind::NotFound)?, all)));
        found.map_err(|cause| failed_to(format!("look up {host:?}"), cause))
    };
    blocking::run_on(PoolKind::Lookup, look_up).await?
}
