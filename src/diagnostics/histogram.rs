//! The distribution of a duration.

use std::fmt;
use std::time::Duration;

/// Longer durations than these 18 minutes share the last bucket.
const LONGEST_NANOS: u64 = 1 << 40;

/// How often each duration occurred. The count, sum and extremes are exact, and a quantile is at
/// most a sixteenth too high. One beyond 18 minutes is given as the maximum.
#[derive(Clone, PartialEq)]
pub struct Histogram {
    nanos: hdrhistogram::Histogram<u64>,
    sum: Duration,
    min: Duration,
    max: Duration,
}

impl Histogram {
    pub(super) fn new() -> Self {
        let nanos = hdrhistogram::Histogram::new_with_max(LONGEST_NANOS, 1);
        let nanos = nanos.expect("the bounds are valid");
        Self { nanos, sum: Duration::ZERO, min: Duration::MAX, max: Duration::ZERO }
    }

    pub(super) fn record(&mut self, duration: Duration) {
        self.nanos.saturating_record(duration.as_nanos().min(LONGEST_NANOS.into()) as u64);
        self.sum = self.sum.saturating_add(duration);
        self.min = self.min.min(duration);
        self.max = self.max.max(duration);
    }

    /// This writes all of its memory.
    pub(super) fn reset(&mut self) {
        self.nanos.reset();
        (self.sum, self.min, self.max) = (Duration::ZERO, Duration::MAX, Duration::ZERO);
    }

    /// How many durations there were.
    pub fn count(&self) -> u64 {
        self.nanos.len()
    }

    /// All of them together.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// The shortest, or zero if there were none.
    pub fn min(&self) -> Duration {
        self.min.min(self.max)
    }

    /// The longest, or zero if there were none.
    pub fn max(&self) -> Duration {
        self.max
    }

    /// Their average, or zero if there were none.
    pub fn mean(&self) -> Duration {
        Duration::from_nanos_u128(self.sum.as_nanos().checked_div(self.count().into()).unwrap_or(0))
    }

    /// The duration that this share of them did not exceed: 0.99 gives the 99th percentile.
    ///
    /// # Panics
    ///
    /// If `share` is not from 0 to 1.
    #[track_caller]
    pub fn quantile(&self, share: f64) -> Duration {
        assert!((0.0..=1.0).contains(&share), "a quantile is from 0 to 1, not {share}");
        self.bound(self.nanos.value_at_quantile(share)).max(self.min())
    }

    /// The buckets that are not empty, shortest first: the longest duration that each can hold, and
    /// its count.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        let buckets = self.nanos.iter_recorded();
        buckets.map(|bucket| (self.bound(bucket.value_iterated_to()), bucket.count_at_value()))
    }

    fn bound(&self, nanos: u64) -> Duration {
        if nanos >= LONGEST_NANOS { self.max } else { Duration::from_nanos(nanos).min(self.max) }
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Histogram")
            .field("count", &self.count())
            .field("p50", &self.quantile(0.5))
            .field("p99", &self.quantile(0.99))
            .field("max", &self.max)
            .finish()
    }
}
