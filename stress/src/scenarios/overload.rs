//! Submits more work than a queue or a fixed capacity holds. Accepted work runs exactly once, and
//! refused work never runs.

use std::io;

use onbeat::runtime::{Refused, Spawner};
use onbeat::sync::{Counter, remote};
use onbeat::{fiber, time};

use super::context::Runner;
use crate::chaos::Chaos;
use crate::delivery_log::DeliveryLog;
use crate::lifecycle::Lifecycle;
use crate::stats::{Op, Stat};
use crate::supervisor::{any_worker, run_locally, run_on_any_worker, spawned};

const MAX_ITEMS: usize = 256;

pub async fn commands(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let (deliveries, (alive, all_dropped)) = (DeliveryLog::default(), remote::channel::<()>(1));
    let (log, mut ids) = (deliveries.clone(), 0..chaos.below(MAX_ITEMS));
    run_on_any_worker(chaos, async move |chaos: &Chaos| {
        let worker = any_worker(chaos).with_priority(chaos.priority());
        for id in ids.by_ref() {
            let (arrivals, lifecycle, alive) = (log.clone(), Lifecycle::new(), alive.clone());
            let work = move || {
                let _guard = alive;
                lifecycle.start();
                arrivals.arrived(id);
            };
            let is_posted = chaos.one_in(2);
            let send = |worker: &Spawner, work| {
                let sent = if is_posted { worker.post(work) } else { worker.call(work).map(drop) };
                if let Err(Refused::Full(_)) = sent {
                    Stat::FullQueue.count();
                }
                sent
            };
            if chaos.try_op(Op::Command, worker.when_room(work, send)).await.transpose()?.is_some()
            {
                log.sent(id);
            }
        }
        Ok(())
    })
    .await?;
    let _closed = all_dropped.recv().await;
    deliveries.check()
}

pub async fn spawns(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let (deliveries, alive) = (DeliveryLog::default(), Counter::new(0));
    let (log, counter, mut ids) = (deliveries.clone(), alive.clone(), 0..chaos.below(MAX_ITEMS));
    run_locally(chaos, async move |chaos: &Chaos| {
        for id in ids.by_ref() {
            let (arrivals, lifecycle, counted) = (log.clone(), Lifecycle::new(), counter.guard());
            let (options, delay) = (chaos.task_options(), 4 * chaos.short_delay());
            let work = async move {
                let _guard = counted;
                lifecycle.start();
                time::sleep(delay).await;
                arrivals.arrived(id);
            };
            let spawn = async {
                match chaos.below(4) {
                    0 => options.spawn(work).map(drop),
                    1 => options.spawn_fiber(|| fiber::wait(work)).map(drop),
                    2 => options.spawn_when_room(work).await.map(drop),
                    _ => options.spawn_fiber_when_room(|| fiber::wait(work)).await.map(drop),
                }
            };
            if let Some(result) = chaos.try_op(Op::Spawn, spawn).await
                && spawned(result)?.is_some()
            {
                log.sent(id);
            }
        }
        Ok(())
    })
    .await?;
    alive.wait_zero().await;
    deliveries.check()
}
