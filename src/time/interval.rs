//! A drift-free beat.

use std::time::{Duration, Instant};

use super::{MissedTicks, Sleep, Tick, Ticker};
use crate::driver;
use crate::sched::Time;

/// Ticks now, and then every `period`.
///
/// ```
/// use std::time::Duration;
///
/// onbeat::Runtime::new()?.block_on(async {
///     let period = Duration::from_millis(1);
///     let mut beat = onbeat::time::interval(period);
///     let first = beat.tick().await;
///     let second = beat.tick().await;
///     assert_eq!(second.due() - first.due(), period * (1 + second.missed() as u32));
/// });
/// # std::io::Result::Ok(())
/// ```
pub fn interval(period: Duration) -> Interval {
    Interval::new(super::read_clock(), period)
}

/// Ticks at `first`, and then every `period`.
pub fn interval_at(first: Instant, period: Duration) -> Interval {
    Interval::new(first.into(), period)
}

/// Ticks at a fixed period. Each tick is due a period after the last was *due*, so lateness never
/// adds up. With a period of zero, a tick is always due.
#[derive(Debug)]
pub struct Interval {
    ticker: Ticker,
    slack: Duration,
}

impl Interval {
    fn new(first: Time, period: Duration) -> Self {
        Self { ticker: Ticker::new(first, period), slack: Duration::ZERO }
    }

    /// Sets what happens after an overrun. The default is [`MissedTicks::Skip`].
    #[must_use]
    pub fn with_missed_ticks(mut self, policy: MissedTicks) -> Self {
        self.ticker.policy = policy;
        self
    }

    /// Lets each tick come up to `slack` late, so that it can share a wake-up with other timers.
    #[must_use]
    pub fn with_slack(mut self, slack: Duration) -> Self {
        self.slack = slack;
        self
    }

    /// The time between two ticks.
    pub fn period(&self) -> Duration {
        self.ticker.period
    }

    /// Starts the beat again, with the next tick a period from now.
    pub fn reset(&mut self) {
        self.ticker.restart(super::read_clock());
    }

    /// Waits for the next tick. For a task with a [deadline](crate::task::Builder::deadline), this
    /// ends one job, and the tick's due time begins the next.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no tick is used up.
    ///
    /// # Panics
    ///
    /// Outside a runtime.
    pub async fn tick(&mut self) -> Tick {
        const CALL: &str = "`Interval::tick`";
        driver::with_or_panic(CALL, |driver| self.ticker.ask(driver));
        Sleep::until(self.ticker.next).with_slack(self.slack).await;
        driver::with_or_panic(CALL, |driver| self.ticker.take(driver, driver.clock().now()))
    }
}
