//! A 1 kHz control loop whose core is shared with two threads that compute.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{hint, io, thread};

use anyhow::{Context, Result, ensure};
use onbeat::{Priority, Runtime, task};

use crate::sampling;

const PERIOD: Duration = Duration::from_millis(1);
const JOB: Duration = Duration::from_micros(150);

/// Who computes beside the loop.
#[derive(Clone, Copy, PartialEq)]
pub enum Neighbours {
    /// Jobs on the runtime's own helper threads. Subjects that have none use plain threads.
    BlockingJobs,
    Threads,
}

fn compute_until(end: Instant) {
    while Instant::now() < end {
        hint::spin_loop();
    }
}

fn start_threads(end: Instant) {
    for _ in 0..2 {
        thread::spawn(move || compute_until(end));
    }
}

/// The p99 of how late each job begins, in microseconds. A late job skips the ticks that have
/// passed.
async fn lateness(end: Instant, sleep_until: impl AsyncFn(Instant)) -> Result<f64> {
    let (mut due, mut samples) = (Instant::now() + 20 * PERIOD, Vec::with_capacity(1 << 16));
    while due < end {
        sleep_until(due).await;
        let began = Instant::now();
        samples.push(began.checked_duration_since(due).context("a timer fired early")?);
        compute_until(began + JOB);
        while due <= began {
            due += PERIOD;
        }
    }
    sampling::p99_micros(&samples)
}

pub fn onbeat(neighbours: Neighbours, short_slice: bool, window: Duration) -> Result<f64> {
    let (runtime, end) =
        (Runtime::builder().short_os_slice(short_slice).build()?, Instant::now() + window);
    runtime.block_on(async {
        match neighbours {
            Neighbours::Threads => start_threads(end),
            Neighbours::BlockingJobs => {
                for _ in 0..2 {
                    let job = onbeat::blocking::run(move || compute_until(end));
                    task::Builder::new().priority(Priority::LOW).spawn(job)?;
                }
            }
        }
        lateness(end, onbeat::time::sleep_until).await
    })
}

pub fn tokio(neighbours: Neighbours, window: Duration) -> Result<f64> {
    let (runtime, end) = (
        tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        Instant::now() + window,
    );
    match neighbours {
        Neighbours::Threads => start_threads(end),
        Neighbours::BlockingJobs => {
            for _ in 0..2 {
                runtime.spawn_blocking(move || compute_until(end));
            }
        }
    }
    runtime.block_on(lateness(end, |due: Instant| tokio::time::sleep_until(due.into())))
}

/// A bare thread with a slice of 100 µs, and no timer slack.
#[allow(unsafe_code)]
pub fn floor(window: Duration) -> Result<f64> {
    let end = Instant::now() + window;
    start_threads(end);
    // SAFETY: all zeros is a valid `sched_attr`, and the call reads no more than its `size`.
    let result = unsafe {
        let size = size_of::<libc::sched_attr>() as u32;
        let attributes = libc::sched_attr { size, sched_runtime: 100_000, ..std::mem::zeroed() };
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0)
    };
    ensure!(result == 0, io::Error::last_os_error());
    rustix::thread::set_current_timer_slack(std::num::NonZero::new(1))?;
    let sleep = async |due: Instant| thread::sleep(due.saturating_duration_since(Instant::now()));
    futures_lite::future::block_on(lateness(end, sleep))
}

/// Debian's `rt-tests` has the program. It runs with the ordinary policy, and makes no job.
pub fn cyclictest(window: Duration) -> Result<f64> {
    const LONGEST_MICROS: usize = 30_000;

    start_threads(Instant::now() + 10 * window);
    let output = Command::new("cyclictest")
        .args(["--policy=other", "--default-system", "--quiet", "--interval=1000"])
        .arg(format!("--histogram={LONGEST_MICROS}"))
        .arg(format!("--loops={}", window.as_millis()))
        .output()
        .context("cannot run cyclictest")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let bucket = |line: &str| {
        let (micros, count) = line.split_once(' ')?;
        Some(vec![Duration::from_micros(micros.parse().ok()?); count.trim().parse().ok()?])
    };
    sampling::p99_micros(&Vec::from_iter(
        str::from_utf8(&output.stdout)?.lines().filter_map(bucket).flatten(),
    ))
}
