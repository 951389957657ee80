//! A stream of signals.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Poll};
use std::{fmt, io};

use super::Signal;
use crate::io::{Interest, Source};
use crate::sys::impl_descriptor;
use crate::sys::signal::{Subscription, why_uncatchable};

/// A signal that has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// Which one.
    pub signal: Signal,
    /// How often it was delivered since this listener last reported it: at least once. The system
    /// merges an ordinary signal with one that is still pending, so more may have been sent.
    pub count: usize,
}

/// Hears some signals, from when it is made until it is dropped. None is lost between two waits.
///
/// Its descriptor is readable while there is something to receive, so a step task can pass it to
/// [`wait_readable`](crate::step::Context::wait_readable) and call [`try_recv`](Self::try_recv).
///
/// ```no_run
/// use onbeat::signal::{Listener, Signal};
///
/// # onbeat::Runtime::new()?.block_on(async {
/// let interrupts = Listener::new([Signal::INTERRUPT])?;
/// let mut presses = 0;
/// while presses < 3 {
///     presses += interrupts.recv().await?.count;
/// }
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
///
/// In the child of a `fork`, signals have their earlier actions until it makes listeners of its
/// own. Those that it inherited fail.
pub struct Listener {
    source: Source<Subscription>,
    signals: Box<[Signal]>,
    /// Where the next search begins, so that a frequent signal cannot hide the others.
    turn: AtomicUsize,
}

impl Listener {
    /// Starts to listen for `signals`. This needs no runtime.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if there are none, or one does not exist, cannot be caught (`SIGKILL`,
    /// `SIGSTOP`) or reports a fault (`SIGSEGV`, `SIGBUS`, `SIGFPE`, `SIGILL`). Also if the system
    /// refuses a descriptor. No action has changed then.
    pub fn new(signals: impl IntoIterator<Item = Signal>) -> io::Result<Self> {
        let signals: Box<[Signal]> = signals.into_iter().collect();
        let invalid = |message| io::Error::new(io::ErrorKind::InvalidInput, message);
        if signals.is_empty() {
            return Err(invalid("a listener needs at least one signal".to_owned()));
        }
        let numbers = signals.iter().map(|signal| match why_uncatchable(signal.as_raw()) {
            Some(why_uncatchable) => Err(invalid(format!("{signal} {why_uncatchable}"))),
            None => Ok(signal.as_raw()),
        });
        let subscription = Subscription::new(&numbers.collect::<io::Result<Vec<_>>>()?)?;
        Ok(Self { source: Source::new(subscription)?, signals, turn: AtomicUsize::new(0) })
    }

    /// Waits for a signal. If several kinds have arrived, they take turns, whichever came first.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing was received.
    pub async fn recv(&self) -> io::Result<Delivery> {
        self.source.io(Interest::Read, |subscription| self.take(subscription)).await
    }

    /// As [`recv`](Self::recv), for hand-written futures and streams.
    pub fn poll_recv(&self, cx: &mut Context<'_>) -> Poll<io::Result<Delivery>> {
        self.source.poll_io(Interest::Read, cx, |subscription| self.take(subscription))
    }

    /// Receives without waiting: if no signal has arrived, the error is `WouldBlock`.
    pub fn try_recv(&self) -> io::Result<Delivery> {
        self.source.try_io(Interest::Read, |subscription| self.take(subscription))
    }

    fn take(&self, subscription: &Subscription) -> io::Result<Delivery> {
        // Before the counts are read, so that a delivery which this misses leaves the socket readable.
        subscription.drain()?;
        let count = |signal: Signal| subscription.count(signal.as_raw());
        let turns = self.signals.iter().enumerate().cycle().skip(self.turn.load(Relaxed));
        let (index, delivery) = turns
            .take(self.signals.len())
            .map(|(index, &signal)| {
                (index, Delivery { signal, count: count(signal).swap(0, SeqCst) })
            })
            .find(|(_, delivery)| delivery.count > 0)
            .ok_or(io::ErrorKind::WouldBlock)?;
        self.turn.store(index + 1, Relaxed);
        if self.signals.iter().any(|&signal| count(signal).load(SeqCst) > 0) {
            subscription.notify();
        }
        Ok(delivery)
    }
}

impl_descriptor!(Listener);

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listener").field(&self.signals).finish()
    }
}
