//! Settings and calls for tests of timing.

use std::time::{Duration, Instant};

use super::{Builder, Runtime};
use crate::time;

impl Builder {
    /// Gives the runtime a clock for tests, which stands still while tasks run. It moves with
    /// [`time::advance`](crate::time::advance), and jumps to the next timer when nothing is ready
    /// and no blocking job or file operation is under way.
    ///
    /// Only code inside the runtime sees it: make timers there, and read it with
    /// [`time::now`](crate::time::now). The order of tasks is then the same in every run, unless
    /// real I/O or another thread wakes one. That includes a waker left over from an earlier runtime,
    /// which can cause a spurious poll.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use onbeat::{Runtime, time};
    ///
    /// Runtime::builder().virtual_clock().build()?.block_on(async {
    ///     let (start, day) = (time::now(), Duration::from_secs(86_400));
    ///     time::sleep(day).await;
    ///     assert_eq!(time::now() - start, day);
    /// });
    /// # std::io::Result::Ok(())
    /// ```
    #[doc(alias("start_paused", "pause"))]
    pub fn virtual_clock(mut self) -> Self {
        self.scheduler.virtual_clock = true;
        self
    }

    /// Shuffles equally urgent tasks, to find code that relies on their order. Each task that becomes
    /// ready takes a random place among those of its priority, or of its deadline, and overtakes at
    /// most 255. On a [virtual clock](Self::virtual_clock), the same seed replays the same order.
    ///
    /// Priorities and deadlines hold as ever. But a task that [yields](crate::task::yield_now) may
    /// run again before its equals.
    pub fn shuffle(mut self, seed: u64) -> Self {
        self.scheduler.shuffle_seed = Some(seed);
        self
    }
}

impl Runtime {
    /// The time that this runtime's timers go by. See [`time::now`].
    pub fn now(&self) -> Instant {
        self.driver.clock().now().into()
    }

    /// Moves the [virtual clock](Builder::virtual_clock) forward without running any task, as if the
    /// thread had been kept from running. [`run_for`](Self::run_for) runs them on the way.
    ///
    /// # Panics
    ///
    /// If the clock is real.
    #[track_caller]
    pub fn advance(&self, span: Duration) {
        self.enter(|| time::advance(span));
    }
}
