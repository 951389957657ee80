//! The scheduler's representation of an instant.

use std::fmt;
use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Lies ten years back where the platform can say so, so that past instants keep their place.
static ORIGIN: LazyLock<Instant> = LazyLock::new(|| {
    let now = Instant::now();
    now.checked_sub(Duration::from_secs(10 * 365 * 86_400)).unwrap_or(now)
});

/// An instant, as nanoseconds since a process-wide origin. All arithmetic saturates.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub(super) u64);

impl Time {
    pub(crate) const ZERO: Self = Self(0);
    /// Later than any time that a clock can show.
    pub(crate) const NEVER: Self = Self(u64::MAX);
    /// As far as a virtual clock goes.
    pub(crate) const LAST: Self = Self(u64::MAX - 1);

    #[inline]
    pub(crate) fn as_nanos(self) -> u64 {
        self.0
    }

    #[inline]
    pub(crate) fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// This time less `span`. [`NEVER`](Self::NEVER) stays what it is.
    #[inline]
    pub(crate) fn earlier_by(self, span: Duration) -> Self {
        if self == Self::NEVER { self } else { Self(self.0.saturating_sub((Self::ZERO + span).0)) }
    }

    /// The system's monotonic time.
    #[inline]
    pub(crate) fn real_now() -> Self {
        let origin = *ORIGIN;
        Self::ZERO + Instant::now().saturating_duration_since(origin)
    }
}

/// As the `Instant` that users know it by.
impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Instant::from(*self).fmt(f)
    }
}

impl From<Instant> for Time {
    #[inline]
    fn from(instant: Instant) -> Self {
        Self::ZERO + instant.saturating_duration_since(*ORIGIN)
    }
}

impl From<Time> for Instant {
    #[inline]
    fn from(time: Time) -> Self {
        *ORIGIN + Duration::from_nanos(time.0)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
