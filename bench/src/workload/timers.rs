//! How late timers fire, and what they cost.

use std::future::poll_fn;
use std::sync::mpsc::{self, Sender};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::load::Load;
use super::{Workload, nanos_each};
use crate::sampling;
use crate::subject::{Runtime, Tasks, Tuning};

/// Names random times to wake at, and records how late each wake-up is.
pub struct Probe {
    due: Option<Instant>,
    end: Instant,
    /// `None` stands for a wake-up that was early.
    lateness: Sender<Option<Duration>>,
}

impl Probe {
    /// Hands a probe that lasts for `window` to `sleeper`, and returns the p99 in microseconds.
    pub fn measure(window: Duration, sleeper: impl FnOnce(Self) -> Result<()>) -> Result<f64> {
        let (lateness, samples) = mpsc::channel();
        let end = Instant::now() + window;
        sleeper(Self { due: None, end, lateness })?;
        let samples: Option<Vec<_>> = samples.try_iter().collect();
        sampling::p99_micros(&samples.context("a timer fired early")?)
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

/// The p99 of an urgent task's lateness, in microseconds.
#[derive(Clone, Copy)]
pub struct Lateness(pub Load, pub Tuning);

impl Workload for Lateness {
    fn measure<S: Tasks>(self, window: Duration) -> Result<f64> {
        let Self(load, tuning) = self;
        Probe::measure(window, |probe| {
            S::Host::run(tuning, async move || {
                let end = probe.end;
                let sleeper = S::sleeper(probe);
                load.run::<S::Host>(end).await;
                sleeper.await;
            })
        })
    }
}

/// Nanoseconds to box a sleep, arm it, and cancel the oldest of so many. For async subjects only.
#[derive(Clone, Copy)]
pub struct ArmCancel(pub u32);

impl Workload for ArmCancel {
    fn measure<S: Tasks>(self, window: Duration) -> Result<f64> {
        let Self(live) = self;
        S::Host::run(Tuning::Timers, async move || {
            // Scattered, because sorted deadlines are the best case of heaps and trees.
            let mut slots: Vec<_> = (0..live)
                .map(|_| (Duration::from_micros(fastrand::u64(10_000_000..20_000_000)), None))
                .collect();
            nanos_each(window, live, async || {
                poll_fn(|cx| {
                    for (duration, slot) in &mut slots {
                        let sleep = slot.insert(Box::pin(S::Host::sleep(*duration)));
                        assert!(sleep.as_mut().poll(cx).is_pending());
                    }
                    Poll::Ready(())
                })
                .await;
                // A runtime that defers its timer work to the loop pays for it here.
                S::Host::yield_now().await;
            })
            .await
        })
    }
}
