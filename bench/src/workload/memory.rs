//! What sleeping tasks cost in memory, and how many there can be.

use std::mem::forget;
use std::time::Duration;
use std::{fs, panic};

use anyhow::{Context, Result};

use super::Workload;
use super::scale::{count, until_counted};
use crate::subject::{Runtime, Tasks, Tuning};

fn resident_bytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}

/// The bytes by which each of so many sleeping tasks grows the resident set.
#[derive(Clone, Copy)]
pub struct Asleep(pub u32);

impl Workload for Asleep {
    fn measure<S: Tasks>(self, _: Duration) -> Result<f64> {
        let Self(tasks) = self;
        S::Host::run(Tuning::Timers, async move || {
            let before = resident_bytes()?;
            (0..tasks).for_each(|_| forget(S::idler(count)));
            until_counted::<S::Host>(tasks.into()).await;
            Ok((resident_bytes()? - before) / f64::from(tasks))
        })?
    }
}

/// How many tasks, up to so many, can sleep at once before a spawn is refused.
#[derive(Clone, Copy)]
pub struct MostAsleep(pub u32);

impl Workload for MostAsleep {
    fn measure<S: Tasks>(self, _: Duration) -> Result<f64> {
        let Self(limit) = self;
        S::Host::run(Tuning::Timers, async move || {
            // A refused spawn panics. A task that does is never counted, which fails the round.
            panic::set_hook(Box::new(|_| {}));
            let spawn = |_: &u32| panic::catch_unwind(|| forget(S::idler(count))).is_ok();
            let tasks = (0..limit).take_while(spawn).count() as u64;
            until_counted::<S::Host>(tasks).await;
            tasks as f64
        })
    }
}
