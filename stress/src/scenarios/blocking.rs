//! A blocking job runs once, unless its cancel says that it never will.

use std::io;

use onbeat::blocking::{self, JoinHandle};

use super::context::{Lane, ensure};
use crate::chaos::{Dice, planned_panic};
use crate::lifecycle::{Life, Witness};
use crate::stats::{Event, Op};
use crate::supervisor::{anywhere, spawned};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Gives(usize),
    Panics,
    IsCancelled,
}

pub async fn blocking(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let (mut left, mut queued) = (dice.size(64), Vec::<(JoinHandle<Fate>, Witness, Fate)>::new());
    anywhere(dice, async move |dice: &Dice| {
        while left > 0 || !queued.is_empty() {
            if left > 0 && dice.one_in(2) {
                left -= 1;
                queued.extend(queue(dice)?);
            } else if let Some((job, witness, fate)) = queued.last_mut()
                && let Some(joined) = dice.race(Op::BlockingJob, job).await
            {
                let met = joined.unwrap_or_else(|error| match error.is_panic() {
                    true => Fate::Panics,
                    false => Fate::IsCancelled,
                });
                ensure(met == *fate, || format!("a job {met:?} and not {fate:?}"))?;
                assert_eq!(witness.has_run(), met != Fate::IsCancelled);
                queued.pop();
            }
        }
        Ok(())
    })
    .await
}

fn queue(dice: &Dice) -> io::Result<Option<(JoinHandle<Fate>, Witness, Fate)>> {
    let fate = if dice.one_in(16) { Fate::Panics } else { Fate::Gives(dice.below(usize::MAX)) };
    let life = Life::new();
    let witness = life.witness();
    let work = move || {
        life.start();
        if fate == Fate::Panics { planned_panic() } else { fate }
    };
    Ok(spawned(blocking::spawn(work))?.map(|job| {
        let is_cancelled = dice.one_in(4) && job.cancel();
        is_cancelled.then(|| Event::Cancel.count());
        (job, witness, if is_cancelled { Fate::IsCancelled } else { fate })
    }))
}
