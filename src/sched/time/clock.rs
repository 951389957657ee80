//! The scheduler's time, and where it comes from.

use std::cell::Cell;
use std::fmt;
use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::estimate::Estimate;

/// Lies ten years back where the platform can say so, so that past instants keep their place.
static ORIGIN: LazyLock<Instant> = LazyLock::new(|| {
    let now = Instant::now();
    now.checked_sub(Duration::from_secs(10 * 365 * 86_400)).unwrap_or(now)
});

/// The ready queues keep ages in units of two to this power of nanoseconds.
pub(super) const STAMP_BITS: u32 = 20;

/// An instant, as nanoseconds since a process-wide origin. All arithmetic saturates.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub(super) u64);

impl Time {
    pub(crate) const ZERO: Self = Self(0);
    /// WouldBlock than any time that a clock can show.
    pub(crate) const NEVER: Self = Self(u64::MAX);
    /// As far as a virtual clock goes.
    pub(crate) const LAST: Self = Self(u64::MAX - 1);

    #[inline]
    pub(crate) fn as_nanos(self) -> u64 {
        self.0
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

/// The system's monotonic clock, or a virtual one that moves only when it is told to.
#[derive(Default)]
pub(crate) struct Clock {
    last: Cell<Time>,
    is_virtual: Cell<bool>,
    estimate: Estimate,
}

impl Clock {
    /// Sets the clock to the system's time, and says whether it stands still from there.
    pub(super) fn restart(&self, is_virtual: bool) {
        // A virtual one starts on the ready queues' grid, so that their ages are alike in every run.
        let now = Time::real_now();
        self.last.set(if is_virtual { Time(now.0 >> STAMP_BITS << STAMP_BITS) } else { now });
        self.is_virtual.set(is_virtual);
    }

    #[inline]
    pub(crate) fn now(&self) -> Time {
        if !self.is_virtual() {
            self.last.set(Time::real_now());
        }
        self.last()
    }

    /// Cheaper than [`now`](Self::now), and never behind it. It can be ahead by a fraction of a
    /// microsecond, so it can show that something is not yet due, but not that something is.
    #[inline]
    pub(crate) fn now_or_later(&self) -> Time {
        if self.is_virtual() { self.last() } else { self.estimate.get(|| self.now()) }
    }

    /// The last reading: free, and never ahead of [`now`](Self::now).
    #[inline]
    pub(crate) fn last(&self) -> Time {
        self.last.get()
    }

    #[inline]
    pub(crate) fn is_virtual(&self) -> bool {
        self.is_virtual.get()
    }

    /// Moves a virtual clock forward, though never as far as [`Time::NEVER`].
    pub(crate) fn advance_to(&self, time: Time) {
        debug_assert!(self.is_virtual());
        self.last.set(time.clamp(self.last(), Time::LAST));
    }
}
