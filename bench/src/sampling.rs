//! When to take a latency sample, and how to sum samples up.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

/// A random pause between two samples. The range spans one pass through all the load's tasks, so
/// that samples fall on every phase of it.
pub fn gap() -> Duration {
    Duration::from_nanos(fastrand::u64(100_000..1_400_000))
}

/// The `q`-quantile, interpolated between the two nearest values. `None` if there are no values.
pub fn quantile(values: impl IntoIterator<Item = f64>, q: f64) -> Option<f64> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    let rank = sorted.len().checked_sub(1)? as f64 * q;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    Some(below + (above - below) * rank.fract())
}

/// The 99th percentile, in microseconds.
pub fn p99_micros(samples: &[Duration]) -> Result<f64> {
    // A starved task still runs once, when the load ends.
    ensure!(samples.len() > 2, "starved: at most two samples in the whole measurement");
    let micros = samples.iter().map(|sample| sample.as_secs_f64() * 1e6);
    quantile(micros, 0.99).context("no samples")
}

#[cfg(test)]
mod tests {
    use super::quantile;

    #[test]
    fn quantiles_interpolate() {
        assert_eq!(quantile([], 0.5), None);
        assert_eq!(quantile([7.0], 0.99), Some(7.0));
        assert_eq!(quantile([4.0, 1.0, 3.0, 2.0], 0.5), Some(2.5));
        assert_eq!(quantile([4.0, 1.0, 3.0, 2.0], 1.0), Some(4.0));
    }
}
