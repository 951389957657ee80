//! Converts between Rust's times and those of the C API, which are signed nanoseconds.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// `ONBEAT_FOREVER`.
pub(crate) const FOREVER: i64 = i64::MAX;

/// The zero of `onbeat_now`. It is a second before its first use, so that an `Instant` read just
/// before that still has a positive timestamp.
static ORIGIN: LazyLock<Instant> = LazyLock::new(|| {
    let now = Instant::now();
    now.checked_sub(Duration::from_secs(1)).unwrap_or(now)
});

#[inline]
pub(crate) fn duration(nanos: i64) -> Result<Duration> {
    const NEGATIVE: Error = Error::invalid("a time is negative: for no limit, pass ONBEAT_FOREVER");

    match nanos {
        FOREVER => Ok(Duration::MAX),
        0.. => Ok(Duration::from_nanos(nanos.unsigned_abs())),
        _ => Err(NEGATIVE),
    }
}

/// As [`duration`], for a setting in which zero means none.
pub(crate) fn optional_duration(nanos: i64) -> Result<Option<Duration>> {
    (nanos != 0).then(|| duration(nanos)).transpose()
}

pub(crate) fn instant(nanos: i64) -> Instant {
    *ORIGIN + Duration::from_nanos(nanos.max(0).unsigned_abs())
}

pub(crate) fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(FOREVER)
}

pub(crate) fn timestamp(instant: Instant) -> i64 {
    nanos(instant.saturating_duration_since(*ORIGIN))
}

/// Returns the time on the monotonic clock that deadlines use. Its origin is arbitrary, and the
/// same on every thread.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_now() -> i64 {
    timestamp(onbeat::time::now())
}
