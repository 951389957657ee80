//! A cheap upper bound on the time, for where the clock itself would be most of the cost.
//!
//! It extrapolates from the last real reading by the processor's cycle counter, and only
//! for a few microseconds, so it
//! needs no calibration pause and cannot drift.

use std::cell::Cell;

use super::Time;
use crate::sys;

/// How long after a real reading the estimate may be used, in nanoseconds.
const HORIZON: u64 = 16_000;
/// Covers the counter being read out of order, in nanoseconds.
const MARGIN: u64 = 64;
/// The rate is measured over at least this many nanoseconds.
const BASELINE: u64 = 1_000_000;
/// How many bits of a fixed-point rate are the fraction.
const FRACTION_BITS: u32 = 16;

#[derive(Default)]
pub(super) struct Estimate {
    /// A real reading, and the counter just before it.
    anchor: Cell<(Time, u64)>,
    /// The reading that the rate is being measured from.
    baseline: Cell<Option<(Time, u64)>>,
    /// Nanoseconds a tick, as last measured, and rounded up.
    measured: Cell<u64>,
    rate: Cell<u64>,
    /// The horizon in ticks. Zero until the rate is known.
    horizon: Cell<u64>,
}

impl Estimate {
    /// No earlier than now, and at most a fraction of a microsecond later. `read` is the real clock.
    #[inline]
    pub(super) fn get(&self, read: impl FnOnce() -> Time) -> Time {
        let Some(ticks) = sys::ticks() else { return read() };
        let (time, anchored_at) = self.anchor.get();
        // A counter that has gone backwards is beyond any horizon.
        let elapsed = ticks.wrapping_sub(anchored_at);
        if elapsed < self.horizon.get() {
            return Time(time.0 + ((elapsed * self.rate.get()) >> FRACTION_BITS) + MARGIN);
        }
        self.anchor_at(ticks, read())
    }

    /// `ticks` was read before `now`, so a delay between the two only makes estimates later.
    #[cold]
    fn anchor_at(&self, ticks: u64, now: Time) -> Time {
        // After a preemption between the two, they would be too late, and the rate wrong.
        let took = sys::ticks().unwrap_or(ticks).wrapping_sub(ticks);
        if took > sys::TICKS_PER_READING {
            return now;
        }
        self.anchor.set((now, ticks));
        match self.baseline.get() {
            Some((since, _)) if now.0 - since.0 < BASELINE => return now,
            Some((since, ticks_then)) => {
                let nanos = u128::from(now.0 - since.0) << FRACTION_BITS;
                let rate =
                    nanos.checked_div(ticks.wrapping_sub(ticks_then).into()).unwrap_or(0) as u64;
                // A suspend, or a move to another machine, spoils one measurement: trust two alike.
                let is_steady = rate.abs_diff(self.measured.replace(rate)) < rate / 256;
                // The readings' own jitter is under a thousandth of the baseline.
                self.rate.set(rate.saturating_add(rate / 256 + 1));
                self.horizon.set(if is_steady { (HORIZON << FRACTION_BITS) / rate } else { 0 });
            }
            None => {}
        }
        self.baseline.set(Some((now, ticks)));
        now
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_estimate_is_never_early() {
        let (estimate, end) = (Estimate::default(), Time::real_now() + Duration::from_millis(30));
        while let Some(before) = Some(Time::real_now()).filter(|&now| now < end) {
            let estimated = estimate.get(Time::real_now);
            assert!(
                before <= estimated && estimated <= Time::real_now() + Duration::from_micros(2)
            );
        }
    }
}
