//! `Interval`.

use std::time::{Duration, Instant};

use onbeat::time::{self, MissedTicks};

use crate::support::*;

#[test]
fn lateness_never_adds_up() {
    on_virtual_clock(|_| async {
        let (start, mut beat) = (time::now(), time::interval(MS));
        for index in 0..1000 {
            let tick = beat.tick().await;
            assert_eq!((tick.due(), tick.missed()), (start + index * MS, 0));
            assert_eq!(time::now(), tick.due());
            time::advance(700 * US);
        }
    });
}

#[test]
fn real_ticks_stay_on_the_beat_and_are_never_early() {
    on_real_clock(|_| async {
        let (first, period) = (Instant::now() + MS, 300 * US);
        let (mut beat, mut periods) = (time::interval_at(first, period), 0);
        for _ in 0..20 {
            let tick = beat.tick().await;
            periods += tick.missed() as u32;
            assert_eq!(tick.due(), first + periods * period);
            assert!(Instant::now() >= tick.due());
            periods += 1;
        }
    });
}

#[test]
fn each_policy_recovers_from_an_overrun_as_documented() {
    for (policy, expected) in [
        (MissedTicks::Skip, [(30, 2), (40, 0), (50, 0), (60, 0)]),
        (MissedTicks::Burst, [(10, 0), (20, 0), (30, 0), (40, 0)]),
        (MissedTicks::Delay, [(30, 2), (45, 0), (55, 0), (65, 0)]),
    ] {
        on_virtual_clock(|_| async move {
            let (start, mut beat) =
                (time::now(), time::interval(10 * MS).with_missed_ticks(policy));
            beat.tick().await;
            time::advance(35 * MS);
            for (due, missed) in expected {
                let tick = beat.tick().await;
                assert_eq!((tick.due() - start, tick.missed()), (due * MS, missed), "{policy:?}");
            }
        });
    }
}

#[test]
fn a_cancelled_tick_is_not_used_up() {
    on_virtual_clock(|_| async {
        let first = time::now() + 10 * MS;
        let mut beat = time::interval_at(first, HOUR);
        for _ in 0..3 {
            assert!(time::timeout(3 * MS, beat.tick()).await.is_err());
        }
        assert_eq!(beat.tick().await.due(), first);
    });
}

#[test]
fn a_reset_starts_the_beat_a_period_from_now() {
    on_virtual_clock(|_| async {
        let mut beat = time::interval(10 * MS);
        time::advance(37 * MS);
        beat.reset();
        let (due, tick) = (time::now() + beat.period(), beat.tick().await);
        assert_eq!((tick.due(), tick.missed()), (due, 0));
    });
}

#[test]
fn slack_delays_ticks_without_moving_the_beat() {
    on_virtual_clock(|_| async {
        let (start, mut beat) = (time::now(), time::interval(10 * MS).with_slack(3 * MS));
        for index in 0..50 {
            let due = beat.tick().await.due();
            assert_eq!(due, start + index * 10 * MS);
            assert!((due..=due + 3 * MS).contains(&time::now()));
        }
    });
}

#[test]
fn periods_of_zero_and_of_for_ever_are_valid_under_every_policy() {
    for policy in [MissedTicks::Skip, MissedTicks::Burst, MissedTicks::Delay] {
        on_virtual_clock(|_| async move {
            let mut always = time::interval(Duration::ZERO).with_missed_ticks(policy);
            let mut once = time::interval(Duration::MAX).with_missed_ticks(policy);
            time::advance(MS);
            let now = time::now();
            for _ in 0..3 {
                assert_eq!(always.tick().await.missed(), 0);
            }
            once.tick().await;
            assert_eq!(time::now(), now);
            assert!(time::timeout(HOUR, once.tick()).await.is_err());
            once.reset();
            assert!(time::timeout(HOUR, once.tick()).await.is_err());
        });
    }
}
