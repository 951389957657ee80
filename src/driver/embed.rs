//! Running inside a host's event loop, which then does the sleeping.

use std::time::{Duration, Instant};

use super::Driver;
use crate::reactor::Timeout;
use crate::sched::Time;
use crate::util::unwind::Finally;

/// What a host should do next, as [`prepare_wait`](crate::Runtime::prepare_wait) says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the descriptor stays silent about work that is ready already"]
pub enum HostWait {
    /// There is work now. Make a turn without waiting.
    Ready,
    /// Wait until the runtime's descriptor is readable, or its
    /// [wake callback](crate::Runtime::set_wake_callback) is called, and then make a turn.
    Idle {
        /// The time until the next timer. The wait ends then by itself, so a host can ignore it.
        timeout: Option<Duration>,
    },
}

impl Driver {
    /// Arms the alarm and the unparker, unless there is work. They stay armed until the next drive.
    pub(crate) fn prepare_wait(&self) -> HostWait {
        // One portion of any crowd is enough to know, and the host's next turn has the rest.
        self.turn_ends.set(Some(Instant::now()));
        let has_work = self.poll_events_now() || self.sched.has_deferred_wakes();
        if has_work || self.reactor.is_backlogged() || self.reactor.has_unwoken() {
            return HostWait::Ready;
        }
        let timer = self.sched.timers().refresh();
        let wake_at = self.wake_at(timer);
        let now = self.clock().now();
        let timeout = (wake_at != Time::NEVER && !self.clock().is_virtual()).then(|| wake_at - now);
        // Trimming a stack polls for I/O, and submitting to the ring can complete an operation.
        let has_work = self.offload.poll_ring() || self.sched.top().is_some();
        if has_work || wake_at <= now || !self.try_park() {
            return HostWait::Ready;
        }
        self.reactor.begin_host_wait(
            timeout
                .map_or(Timeout::None, |delay| Timeout::Until { until: wake_at.as_nanos(), delay }),
        );
        self.host_waits.set(true);
        self.host_slept.set(true);
        HostWait::Idle { timeout }
    }

    /// Driving disarms what a waiting host relies on. So when the result is dropped, such a host is
    /// called back to prepare again.
    pub(super) fn interrupt_host_wait(&self) -> impl Sized {
        let host_waited = self.host_waits.get();
        self.sched.parking().end_park();
        Finally(move || {
            if host_waited {
                self.sched.parking().unpark();
            }
            self.reactor.call_host_if_owed();
        })
    }

    /// The host itself is calling, and will prepare again before it waits.
    pub(crate) fn host_is_back(&self) {
        self.host_waits.set(false);
        self.reactor.host_is_back();
    }

    /// Wakes a host that is waiting, as code that it ran may have spawned or armed something.
    #[inline]
    pub(super) fn alert_host(&self) {
        if self.host_waits.get() {
            self.sched.loop_waker().wake();
        }
    }
}
