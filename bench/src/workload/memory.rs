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

/// The growth of the resident set for each sleeping task, with the given number of them.
#[derive(Clone, Copy)]
pub struct Asleep(pub u32);

impl Workload for Asleep {
    fn measure<S: Tasks>(self, _: Duration) -> Result<f64> {
        let Self(tasks) = self;
        S::Host::run(Tuning::Timers, async move || {
            let before = resident_bytes()?;
            for _ in 0..tasks {
                forget(S::idler(count));
            }
            until_counted::<S::Host>(tasks.into()).await;
            Ok((resident_bytes()? - before) / f64::from(tasks))
        })?
    }
}

/// How many tasks can sleep at once before a spawn is refused, up to the given limit.
#[derive(Clone, Copy)]
pub struct MaxAsleep(pub u32);

impl Workload for MaxAsleep {
    fn measure<S: Tasks>(self, _: Duration) -> Result<f64> {
        let Self(limit) = self;
        S::Host::run(Tuning::Timers, async move || {
            // A refused spawn panics, so the hook that would end the process is removed. A task
            // that panics is never counted, so the round still fails, by timing out.
            panic::set_hook(Box::new(|_| {}));
            let spawn = |_: &u32| panic::catch_unwind(|| forget(S::idler(count))).is_ok();
            let tasks = (0..limit).take_while(spawn).count() as u64;
            until_counted::<S::Host>(tasks).await;
            tasks as f64
        })
    }
}
