//! Computation that is spread over a pool's workers.

use std::hint::black_box;
use std::time::Duration;

use anyhow::Result;
use futures_lite::future::block_on;
use onbeat::fiber;
use onbeat::pool::Pool;

use super::nanos_each;
use crate::cores::{self, Core};
use crate::subject::workers::{Job, Workers};

/// A fixed amount of work, unlike a spin on the clock: very roughly a microsecond a unit.
fn compute(permits: u32) -> u64 {
    let step = |state: u64, _| (state ^ state >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    black_box((0..permits * 700).fold(black_box(1), step))
}

/// Repeats a batch from a thread that may use either core.
fn measure<W: Workers>(
    workers: usize,
    window: Duration,
    operations: u32,
    batch: impl AsyncFn(&W),
) -> Result<f64> {
    cores::pin(Core::Both)?;
    let pool = W::start(workers)?;
    Ok(block_on(nanos_each(window, operations, async || batch(&pool).await)))
}

const FIBERS: u32 = 64;
const TURNS: u32 = 50;
const TURN: u32 = 20;

/// Microseconds for a fiber that computes and yields by turns.
pub fn fibers(workers: usize, window: Duration) -> Result<f64> {
    let work = || (0..TURNS).try_for_each(|_| fiber::yield_now().map(|()| _ = compute(TURN)));
    let batch = async |pool: &Pool| {
        let handles: Vec<_> = (0..FIBERS).map(|_| pool.spawn_fiber(work).unwrap()).collect();
        for handle in handles.into_iter().rev() {
            handle.await.unwrap().unwrap();
        }
    };
    Ok(measure(workers, window, FIBERS, batch)? / 1000.0)
}

/// Sums `count` numbers from `first` on, in a tree of tasks with a fan-out of ten and a leaf for
/// each number.
fn sum<W: Workers>(first: u64, count: u64) -> impl Job {
    async move {
        if count == 1 {
            return first;
        }
        let part = count / 10;
        let mut total = 0;
        for child in Vec::from_iter((0..10).map(|n| W::fork(sum::<W>(first + n * part, part)))) {
            total += child.await.unwrap();
        }
        total
    }
}

/// Nanoseconds for each leaf of a tree of tasks. A million leaves are divided among `trees` trees.
pub fn tree<W: Workers>(trees: u32, window: Duration) -> Result<f64> {
    const MILLION: u32 = 1_000_000;
    let leaves = u64::from(MILLION / trees);
    measure(2, window, MILLION, async |pool: &W| {
        for _ in 0..trees {
            assert_eq!(pool.submit(sum::<W>(0, leaves)).await.unwrap(), (0..leaves).sum::<u64>());
        }
    })
}

/// Microseconds a job, when 1,000 come at once and ten of them are 100 times as long as the rest.
pub fn uneven<W: Workers>(window: Duration) -> Result<f64> {
    let mut sizes = [[5; 990].as_slice(), &[500; 10]].concat();
    fastrand::Rng::with_seed(1).shuffle(&mut sizes);
    let batch = async |pool: &W| {
        let jobs = sizes.iter().map(|&size| pool.submit(async move { compute(size) }));
        // Joining in reverse order keeps this thread from being woken for each job.
        for handle in Vec::from_iter(jobs).into_iter().rev() {
            handle.await.unwrap();
        }
    };
    Ok(measure(2, window, sizes.len() as u32, batch)? / 1000.0)
}
