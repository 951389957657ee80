//! How late timers fire, and what they cost.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use anyhow::Result;

use super::load::Load;
use super::{Workload, nanos_each};
use crate::probe::TimerProbe;
use crate::subject::{Runtime, Tasks, Tuning};

/// The p99 of an urgent task's lateness, in microseconds.
#[derive(Clone, Copy)]
pub struct Lateness(pub Load, pub Tuning);

impl Workload for Lateness {
    fn measure<S: Tasks>(self, window: Duration) -> Result<f64> {
        let Self(load, tuning) = self;
        TimerProbe::measure(window, |probe| {
            S::Host::run(tuning, async move || {
                let end = probe.end();
                let sleeper = S::sleeper(probe);
                load.run::<S::Host>(end).await;
                sleeper.await;
            })
        })
    }
}

/// Nanoseconds to box a sleep, arm it, and cancel the oldest, with the given number of live timers.
/// Only async subjects can run it.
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
