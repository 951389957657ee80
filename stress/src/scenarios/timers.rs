//! No timer is early, and no tick is lost or repeated, as timers move between tasks and threads.

use std::io;
use std::time::{Duration, Instant};

use futures_util::future::try_join;
use onbeat::time::{self, MissedTicks};

use super::context::Lane;
use crate::chaos::Dice;
use crate::stats::Op;
use crate::supervisor::anywhere;

pub async fn timers(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let mut sleep = Box::pin(time::sleep(dice.moment()).with_slack(dice.moment() / 4));
    let mut left = dice.size(64);
    let sleeps = async move |dice: &Dice| {
        while left > 0 {
            let has_ended = dice.race(Op::Sleep, sleep.as_mut()).await.is_some();
            if has_ended {
                assert!(Instant::now() >= sleep.deadline(), "a sleep was early");
                left -= 1;
            }
            if has_ended || dice.one_in(2) {
                sleep.as_mut().reset(time::now() + dice.moment());
            }
        }
        Ok(())
    };

    let (period, mut next_due) = (dice.moment() + Duration::from_micros(1), time::now());
    let mut interval = time::interval_at(next_due, period).with_missed_ticks(MissedTicks::Burst);
    let mut left = dice.size(64);
    let ticks = async move |dice: &Dice| {
        while left > 0 {
            if let Some(tick) = dice.race(Op::Tick, interval.tick()).await {
                assert_eq!(tick.due(), next_due, "a tick was lost or repeated");
                assert!(Instant::now() >= next_due, "a tick was early");
                (next_due, left) = (next_due + period, left - 1);
            }
        }
        Ok(())
    };
    try_join(anywhere(dice, sleeps), anywhere(dice, ticks)).await.map(drop)
}
