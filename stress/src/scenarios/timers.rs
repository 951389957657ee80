//! No timer is early, and no tick is lost or repeated, as timers move between tasks and threads.

use std::io;
use std::time::{Duration, Instant};

use futures_util::future::try_join;
use onbeat::time::{self, MissedTicks};

use super::context::Runner;
use crate::chaos::Chaos;
use crate::stats::Op;
use crate::supervisor::run_on_any_worker;

pub async fn timers(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let mut sleep = Box::pin(time::sleep(chaos.short_delay()).with_slack(chaos.short_delay() / 4));
    let mut left = chaos.size(64);
    let sleeps = async move |chaos: &Chaos| {
        while left > 0 {
            let has_ended = chaos.try_op(Op::Sleep, sleep.as_mut()).await.is_some();
            if has_ended {
                assert!(Instant::now() >= sleep.deadline(), "a sleep was early");
                left -= 1;
            }
            if has_ended || chaos.one_in(2) {
                sleep.as_mut().reset(time::now() + chaos.short_delay());
            }
        }
        Ok(())
    };

    let (period, mut next_due) = (chaos.short_delay() + Duration::from_micros(1), time::now());
    let mut interval = time::interval_at(next_due, period).with_missed_ticks(MissedTicks::Burst);
    let mut left = chaos.size(64);
    let ticks = async move |chaos: &Chaos| {
        while left > 0 {
            if let Some(tick) = chaos.try_op(Op::Tick, interval.tick()).await {
                assert_eq!(tick.due(), next_due, "a tick was lost or repeated");
                assert!(Instant::now() >= next_due, "a tick was early");
                (next_due, left) = (next_due + period, left - 1);
            }
        }
        Ok(())
    };
    try_join(run_on_any_worker(chaos, sleeps), run_on_any_worker(chaos, ticks)).await.map(drop)
}
