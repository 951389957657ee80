//! Signals, and Ctrl-C on every platform.
//!
//! A [`Listener`] hears every delivery from when it is made until it is dropped. [`wait`] and
//! [`ctrl_c`] hear one. Any number can listen for the same signal, in any runtimes, and all hear it.
//! While one does, the signal's earlier action is set aside; after the last, it is back.
//!
//! No thread is started and no signal mask is changed, so a signal that every thread blocks is not
//! heard.

mod kind;
mod listener;

use std::io;

pub use kind::Signal;
pub use listener::{Delivery, Listener};

/// Waits for one signal. It listens from this call on, and not only from its first poll.
///
/// Between two such waits the signal has its earlier action, which may end the process. To hear a
/// signal more than once, keep a [`Listener`].
///
/// # Errors
///
/// As [`Listener::new`].
///
/// # Cancel safety
///
/// Dropping it drops its listener, with any delivery that it has not returned.
pub fn wait(signal: Signal) -> impl Future<Output = io::Result<Delivery>> + Send + Sync + 'static {
    let listener = Listener::new([signal]);
    async move {
        crate::io::proceed().await;
        listener?.recv().await
    }
}

/// Waits for Ctrl-C, as [`wait`] does. Unless something else listens, a second one ends the process.
///
/// ```no_run
/// let runtime = onbeat::Runtime::new()?;
/// runtime.spawn(async { /* serve */ })?;
/// runtime.block_on(onbeat::signal::ctrl_c())?;
/// # std::io::Result::Ok(())
/// ```
///
/// # Cancel safety
///
/// As [`wait`].
pub fn ctrl_c() -> impl Future<Output = io::Result<()>> + Send + Sync + 'static {
    let interrupt = wait(Signal::INTERRUPT);
    async { interrupt.await.map(drop) }
}
