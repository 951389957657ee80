//! Precise timeouts on Linux. `epoll_wait` counts in milliseconds and `epoll_pwait2` adds the
//! thread's timer slack, so a timerfd in the poller ends the wait.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::task::Waker;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

pub(crate) struct Alarm {
    timer: OwnedFd,
    /// The caller's name for the time that the timer is set to.
    set_for: Option<u64>,
}

impl Alarm {
    pub(crate) fn new(registry: &Registry, token: Token, _doorbell: &Waker) -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        // Each expiry is an edge, so the timer never needs to be read.
        registry.register(&mut SourceFd(&timer.as_raw_fd()), token, Interest::READABLE)?;
        Ok(Self { timer, set_for: None })
    }

    /// Arranges for the next poll to end by `until`, which is `delay` from now, and returns the
    /// timeout to poll with. The poll may end sooner.
    #[inline]
    pub(crate) fn set(&mut self, wake: Option<(u64, Duration)>) -> io::Result<Option<Duration>> {
        let delay = match (wake, self.set_for) {
            (None, None) => return Ok(None),
            // Timeouts that keep moving later cost one early wake-up, and no system call each.
            (Some((until, _)), Some(set_for)) if set_for <= until => return Ok(None),
            (Some((_, delay)), _) => delay.max(Duration::from_nanos(1)),
            (None, Some(_)) => Duration::ZERO,
        };
        // A 32-bit kernel interface refuses more seconds than this.
        let tv_sec = delay.as_secs().min(i32::MAX as u64) as _;
        let once = Itimerspec {
            it_value: Timespec { tv_sec, tv_nsec: delay.subsec_nanos() as _ },
            it_interval: Timespec::default(),
        };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        self.set_for = wake.map(|(until, _)| until);
        Ok(None)
    }

    /// The poller reported the alarm's token.
    pub(crate) fn rang(&mut self) {
        self.set_for = None;
    }
}
