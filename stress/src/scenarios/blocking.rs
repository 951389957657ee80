//! A blocking job runs exactly once, or never if cancelling it reported success.

use std::io;

use onbeat::blocking::{self, JoinHandle};

use super::context::{Runner, ensure};
use crate::chaos::{Chaos, inject_panic};
use crate::lifecycle::{Lifecycle, LifecycleObserver};
use crate::stats::{Op, Stat};
use crate::supervisor::{run_on_any_worker, spawned};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Returns(usize),
    Panics,
    Cancelled,
}

pub async fn blocking(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let (mut left, mut queued) =
        (chaos.size(64), Vec::<(JoinHandle<Outcome>, LifecycleObserver, Outcome)>::new());
    run_on_any_worker(chaos, async move |chaos: &Chaos| {
        while left > 0 || !queued.is_empty() {
            if left > 0 && chaos.one_in(2) {
                left -= 1;
                queued.extend(queue(chaos)?);
            } else if let Some((job, observer, outcome)) = queued.last_mut()
                && let Some(joined) = chaos.try_op(Op::BlockingJob, job).await
            {
                let actual = joined.unwrap_or_else(|error| match error.is_panic() {
                    true => Outcome::Panics,
                    false => Outcome::Cancelled,
                });
                ensure(actual == *outcome, || format!("expected {outcome:?}, got {actual:?}"))?;
                assert_eq!(observer.has_run(), actual != Outcome::Cancelled);
                queued.pop();
            }
        }
        Ok(())
    })
    .await
}

fn queue(chaos: &Chaos) -> io::Result<Option<(JoinHandle<Outcome>, LifecycleObserver, Outcome)>> {
    let outcome =
        if chaos.one_in(16) { Outcome::Panics } else { Outcome::Returns(chaos.below(usize::MAX)) };
    let lifecycle = Lifecycle::new();
    let observer = lifecycle.observer();
    let work = move || {
        lifecycle.start();
        if outcome == Outcome::Panics { inject_panic() } else { outcome }
    };
    Ok(spawned(blocking::spawn(work))?.map(|job| {
        let is_cancelled = chaos.one_in(4) && job.cancel();
        if is_cancelled {
            Stat::Cancel.count();
        }
        (job, observer, if is_cancelled { Outcome::Cancelled } else { outcome })
    }))
}
