//! More work than a queue or a capacity holds. What was taken runs once, and what was not, never.

use std::io;

use onbeat::runtime::{Refused, Spawner};
use onbeat::sync::{Counter, remote};
use onbeat::{fiber, time};

use super::context::Lane;
use crate::chaos::Dice;
use crate::delivery_log::Receipts;
use crate::lifecycle::Life;
use crate::stats::{Event, Op};
use crate::supervisor::{any_worker, anywhere, here, spawned};

const MOST: usize = 256;

pub async fn commands(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let (receipts, (alive, all_dropped)) = (Receipts::default(), remote::channel::<()>(1));
    let (record, mut ids) = (receipts.clone(), 0..dice.below(MOST));
    anywhere(dice, async move |dice: &Dice| {
        let there = any_worker(dice).with_priority(dice.priority());
        for id in ids.by_ref() {
            let (arrivals, life, alive) = (record.clone(), Life::new(), alive.clone());
            let work = move || {
                let _until_it_ends = alive;
                life.start();
                arrivals.arrived(id);
            };
            let is_posted = dice.one_in(2);
            let send = |there: &Spawner, work| {
                let sent = if is_posted { there.post(work) } else { there.call(work).map(drop) };
                matches!(sent, Err(Refused::Full(_))).then(|| Event::FullQueue.count());
                sent
            };
            if dice.race(Op::Command, there.when_room(work, send)).await.transpose()?.is_some() {
                record.sent(id);
            }
        }
        Ok(())
    })
    .await?;
    let _closed = all_dropped.recv().await;
    receipts.check()
}

pub async fn spawns(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let (receipts, alive) = (Receipts::default(), Counter::new(0));
    let (record, counter, mut ids) = (receipts.clone(), alive.clone(), 0..dice.below(MOST));
    here(dice, async move |dice: &Dice| {
        for id in ids.by_ref() {
            let (arrivals, life, counted) = (record.clone(), Life::new(), counter.guard());
            let (options, nap) = (dice.task_options(), 4 * dice.moment());
            let work = async move {
                let _until_it_ends = counted;
                life.start();
                time::sleep(nap).await;
                arrivals.arrived(id);
            };
            let spawn = async {
                match dice.below(4) {
                    0 => options.spawn(work).map(drop),
                    1 => options.spawn_fiber(|| fiber::wait(work)).map(drop),
                    2 => options.spawn_when_room(work).await.map(drop),
                    _ => options.spawn_fiber_when_room(|| fiber::wait(work)).await.map(drop),
                }
            };
            if let Some(result) = dice.race(Op::Spawn, spawn).await {
                spawned(result)?.inspect(|()| record.sent(id));
            }
        }
        Ok(())
    })
    .await?;
    alive.wait_zero().await;
    receipts.check()
}
