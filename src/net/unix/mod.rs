//! Unix sockets.

mod datagram;
mod listener;
mod stream;

use std::io;
use std::path::Path;
use std::time::Duration;

pub use datagram::UnixDatagram;
pub use listener::UnixListener;
pub use stream::UnixStream;

const FIRST_REST: Duration = Duration::from_micros(50);
const LONGEST_REST: Duration = Duration::from_millis(10);

/// Makes an error say "cannot `verb` `path`".
fn naming(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |cause| crate::io::failed_to(format!("{verb} {path:?}"), cause)
}

/// Makes `call` until it does not block, at growing intervals. This is for room in the queue of a
/// socket that ours is not connected to, which no poller reports.
async fn retry<R>(mut call: impl FnMut() -> io::Result<R>) -> io::Result<R> {
    crate::io::proceed().await;
    let mut rest = FIRST_REST;
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result,
        }
        crate::time::sleep(rest).await;
        rest = LONGEST_REST.min(2 * rest);
    }
}
