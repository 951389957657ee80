//! Waiting on a descriptor that other code owns.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use super::{AsDescriptor, Interest};
use crate::driver;
use crate::reactor::BorrowedWait;
use crate::sys::raw_descriptor;

/// Waits until `io`, which is only borrowed, is ready for `interest`. This is level-triggered, and
/// leaves the descriptor's mode alone. A regular file is always ready.
///
/// Each wait registers the descriptor afresh. [`Async`](super::Async) does that once.
///
/// ```
/// let socket = std::net::UdpSocket::bind("127.0.0.1:0")?;
/// socket.send_to(b"hello", socket.local_addr()?)?;
/// onbeat::Runtime::new()?.block_on(onbeat::io::readable(&socket))?;
/// assert_eq!(socket.recv(&mut [0; 16])?, 5);
/// # std::io::Result::Ok(())
/// ```
///
/// # Cancel safety
///
/// It changes nothing.
pub async fn ready(io: &impl AsDescriptor, interest: Interest) -> io::Result<()> {
    super::proceed().await;
    let descriptor = raw_descriptor(io);
    let mut wait = None;
    poll_fn(|cx| {
        if wait.as_ref().is_some_and(BorrowedWait::has_fired) {
            return Poll::Ready(Ok(()));
        }
        driver::with(|driver| {
            let here = driver.map(|driver| driver.reactor_for(descriptor, interest));
            // A poll for some other reason needs no system call.
            if !wait.as_ref().is_some_and(|wait| wait.will_wake(here, cx.waker())) {
                wait = Some(BorrowedWait::new(here, descriptor, interest, cx.waker())?);
            }
            Poll::Pending
        })
    })
    .await
}

/// Waits until a read of `io` would not block. See [`ready`].
///
/// # Cancel safety
///
/// It changes nothing.
pub async fn readable(io: &impl AsDescriptor) -> io::Result<()> {
    ready(io, Interest::Read).await
}

/// Waits until a write to `io` would not block. See [`ready`].
///
/// # Cancel safety
///
/// It changes nothing.
pub async fn writable(io: &impl AsDescriptor) -> io::Result<()> {
    ready(io, Interest::Write).await
}
