//! Background CPU work: 64 tasks that each compute for 20 µs and yield.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::setpriority_process;
use rustix::thread::gettid;

use super::Workload;
use crate::subject::{Runtime, TaskClass, Tokio, Tuning};

pub const TASKS: usize = 64;
pub const TURN: Duration = Duration::from_micros(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    Idle,
    /// A task computes for its whole turn.
    Yields,
    /// A task calls `checkpoint` after each 2 µs of its turn.
    Checkpoints,
}

impl Load {
    fn pieces_of_a_turn(self) -> u32 {
        if self == Self::Checkpoints { 10 } else { 1 }
    }

    /// Computes for as long as this load runs between two yields or checkpoints.
    pub fn compute(self) {
        let end = Instant::now() + TURN / self.pieces_of_a_turn();
        while Instant::now() < end {}
    }

    /// Keeps `R` busy until `end`.
    pub async fn run<R: Runtime>(self, end: Instant) {
        let task = async move || {
            while Instant::now() < end {
                self.compute();
                for _ in 1..self.pieces_of_a_turn() {
                    R::checkpoint().await;
                    self.compute();
                }
                R::yield_now().await;
            }
        };
        let count = if self == Self::Idle { 0 } else { TASKS };
        let handles: Vec<_> = (0..count).map(|_| R::spawn(TaskClass::Normal, task)).collect();
        for handle in handles {
            handle.await;
        }
    }
}

/// A time far beyond a measurement of `window`, for load that should run until the process exits.
pub fn beyond(window: Duration) -> Instant {
    Instant::now() + window + Duration::from_secs(60)
}

/// tokio's usual answer to urgent work: `work` has a runtime to itself, and the load has another
/// on a thread of the lowest priority. Both share the subject's core.
pub fn on_niced_thread(work: impl Workload) -> impl Fn(Duration) -> Result<f64> {
    move |window| {
        thread::spawn(move || {
            // On Linux a thread has a nice value of its own.
            setpriority_process(Some(gettid()), 19).expect("cannot lower the load's priority");
            let load = async move || Load::Yields.run::<Tokio>(beyond(window)).await;
            Tokio::run(Tuning::Throughput, load).expect("cannot run the load");
        });
        work.measure::<Tokio>(window)
    }
}
