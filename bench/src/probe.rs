//! Samples the lateness of a sleeping task, for any subject or floor.

use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::sampling;

/// Chooses random wake-up times, and records how late each wake-up is.
pub struct TimerProbe {
    due: Option<Instant>,
    end: Instant,
    /// `None` stands for a wake-up that was early.
    lateness: Sender<Option<Duration>>,
}

impl TimerProbe {
    /// Hands a probe that lasts for `window` to `sleeper`, and returns the p99 in microseconds.
    pub fn measure(window: Duration, sleeper: impl FnOnce(Self) -> Result<()>) -> Result<f64> {
        let (lateness, samples) = mpsc::channel();
        let end = Instant::now() + window;
        sleeper(Self { due: None, end, lateness })?;
        let samples: Option<Vec<_>> = samples.try_iter().collect();
        sampling::p99_micros(&samples.context("a timer fired early")?)
    }

    /// When the measurement ends.
    pub fn end(&self) -> Instant {
        self.end
    }

    /// Call this first on each wake-up. Returns the next time to wake at, if there is one.
    pub fn advance(&mut self) -> Option<Instant> {
        let now = Instant::now();
        if let Some(due) = self.due {
            self.lateness.send(now.checked_duration_since(due)).ok()?;
        }
        self.due = (now < self.end).then(|| now + sampling::gap());
        self.due
    }
}
