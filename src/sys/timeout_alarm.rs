//! Timeouts where the poller's own is the best there is. `kevent` takes nanoseconds.

use std::io;
use std::time::Duration;

use mio::{Registry, Token};

pub(crate) struct Alarm;

/// Darwin refuses a timeout of more than 100,000,000 seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 86_400);

impl Alarm {
    pub(crate) fn new(_: &Registry, _: Token) -> io::Result<Self> {
        Ok(Self)
    }

    /// Returns the timeout that ends the next poll by `until`, which is `delay` from now.
    pub(crate) fn set(&mut self, wake: Option<(u64, Duration)>) -> io::Result<Option<Duration>> {
        Ok(wake.map(|(_until, delay)| delay.min(LONGEST_WAIT)))
    }

    pub(crate) fn rang(&mut self) {}
}
