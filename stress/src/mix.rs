//! The `mix` run: repeats rounds, and checks for leaks after each.

use std::io;
use std::time::{Duration, Instant};

use onbeat::Runtime;
use onbeat::runtime::Capacity;

use crate::failure::{self, Watchdog};
use crate::resources::Resources;
use crate::round::{MAX_TASKS, Round, WORKERS};
use crate::scenarios::Scenario;
use crate::{faults, lifecycle, payload, stats, sys};

pub struct Options {
    pub seed: u64,
    pub repeats: bool,
    pub duration: Duration,
    pub operations: u64,
    pub only: Option<&'static Scenario>,
    pub timeout: Duration,
}

pub fn run(options: &Options) -> io::Result<()> {
    println!("seed {}", options.seed);
    failure::fail_on_panics();
    sys::signals::prepare();
    sys::raise_descriptor_limit(4096)?;
    let scratch = payload::Scratch::new()?;
    let watchdog = Watchdog::start(options.timeout);
    preallocate_task_headers()?;

    let (began, start) = (Instant::now(), Resources::now()?);
    let (mut rounds, mut end) = (0, start);
    while rounds == 0
        || began.elapsed() < options.duration
        || stats::operations() < options.operations
    {
        let seed = options.seed.wrapping_add(if options.repeats { 0 } else { rounds });
        let only = options.only.map(|only| format!(" --only {}", only.name)).unwrap_or_default();
        let round = Round::plan(seed, options.only, scratch.path());
        watchdog.begin(format!("{round}\nto try again: mix --seed {seed} --repeat{only}"));
        round.run()?;
        end = start.assert_no_leaks(options.timeout / 2)?;
        assert_eq!(lifecycle::live_count(), 0, "tasks or messages were never dropped");
        assert!(sys::signals::are_as_prepared(), "a signal did not get its action back");
        rounds += 1;
    }

    println!("{}\n{}", stats::Table, faults::Table);
    println!("at the start: {start}\nat the end:   {end}");
    let (operations, seconds) = (stats::operations(), began.elapsed().as_secs());
    println!(
        "passed: {operations} operations, {rounds} rounds, {seconds} s, seed {}",
        options.seed
    );
    Ok(())
}

/// Task headers are recycled and never freed. Allocating as many as any round can need keeps them
/// from looking like a leak.
fn preallocate_task_headers() -> io::Result<()> {
    let capacity = || Capacity::new().tasks(MAX_TASKS, 1);
    let runtime = |_| Runtime::builder().task_details().capacity(capacity()).build();
    (0..WORKERS).map(runtime).collect::<io::Result<Vec<_>>>().map(drop)
}
