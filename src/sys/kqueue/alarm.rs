//! Precise timeouts with kqueue. The timeout of `kevent` may be stretched to share a wake-up, and a
//! host that waits on the queue's descriptor never sees it. A timer in the queue has neither fault.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use std::{io, mem, ptr};

use mio::{Registry, Token};

/// Darwin refuses a timeout of more than 100,000,000 seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 86_400);

const PRECISELY: u32 = cfg_select! {
    target_vendor = "apple" => libc::NOTE_NSECONDS | libc::NOTE_CRITICAL,
    _ => libc::NOTE_NSECONDS,
};

pub(crate) struct Alarm {
    queue: Arc<Registry>,
    token: Token,
    is_set: bool,
}

impl Alarm {
    pub(crate) fn new(queue: &Arc<Registry>, token: Token, _doorbell: &Waker) -> io::Result<Self> {
        Ok(Self { queue: Arc::clone(queue), token, is_set: false })
    }

    /// Arranges for the next poll to end by `until`, which is `delay` from now, and returns the
    /// timeout to poll with. That stands in if the kernel has no room for the timer.
    pub(crate) fn set(&mut self, wake: Option<(u64, Duration)>) -> io::Result<Option<Duration>> {
        let delay = wake.map(|(_until, delay)| delay.min(LONGEST_WAIT));
        match delay {
            // Adding it again restarts it, and drops an expiry that nobody has collected.
            Some(delay) => self.is_set |= self.change(libc::EV_ADD | libc::EV_ONESHOT, delay),
            None if mem::take(&mut self.is_set) => _ = self.change(libc::EV_DELETE, Duration::ZERO),
            None => {}
        }
        Ok(delay)
    }

    /// The poller reported the alarm's token.
    pub(crate) fn rang(&mut self) {
        self.is_set = false;
    }

    fn change(&self, flags: u16, delay: Duration) -> bool {
        let timer = libc::kevent {
            fflags: PRECISELY,
            data: delay.as_nanos().min(isize::MAX as u128) as _,
            udata: ptr::without_provenance_mut(self.token.0),
            ..super::event(0, libc::EVFILT_TIMER, flags)
        };
        super::apply(&*self.queue, timer)
    }
}
