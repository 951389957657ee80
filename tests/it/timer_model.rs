//! Arbitrary timers on the virtual clock, also after years of uptime.

use std::pin::pin;
use std::time::Duration;

use futures_lite::future::poll_once;
use onbeat::{Priority, Runtime, time};
use proptest::prelude::*;
use proptest::{collection, option};

use crate::support::*;

/// From nothing to two years, evenly over the orders of magnitude.
fn span() -> impl Strategy<Value = Duration> {
    let bits = (0..=56_u32, prop_oneof![4 => any::<u64>(), 1 => Just(u64::MAX)]);
    bits.prop_map(|(bits, random)| Duration::from_nanos(random & ((1 << bits) - 1)))
}

fn aged_runtime(years: u32) -> Runtime {
    let runtime = virtual_runtime();
    runtime.enter(|| time::advance(years * 365 * 24 * HOUR));
    runtime
}

#[derive(Clone, Copy, Debug)]
struct Plan {
    level: u8,
    length: Duration,
    slack: Duration,
    /// After the first span, the timer is reset to the second, or with `None` dropped.
    change: Option<(Duration, Option<Duration>)>,
}

fn plan() -> impl Strategy<Value = Plan> {
    let slack = prop_oneof![Just(Duration::ZERO), span()];
    (0..8_u8, span(), slack, option::of((span(), option::of(span()))))
        .prop_map(|(level, length, slack, change)| Plan { level, length, slack, change })
}

async fn follow(plan: Plan) {
    let mut due = time::now() + plan.length;
    let mut sleep = pin!(time::sleep(plan.length).with_slack(plan.slack));
    if let Some((after, new_length)) = plan.change
        && time::timeout(after, &mut sleep).await.is_err()
    {
        assert!(time::now() <= due + plan.slack, "overdue");
        let Some(new_length) = new_length else { return };
        due = time::now() + new_length;
        sleep.as_mut().reset(due);
    }
    sleep.await;
    assert!(time::now() >= due, "early by {:?}", due - time::now());
    assert!(time::now() <= due + plan.slack, "late by {:?}", time::now() - due);
}

#[test]
fn timers_end_within_their_slack_through_resets_and_cancellations() {
    for_all(300, (0..200_u32, collection::vec(plan(), 1..30)), |(years, plans)| {
        aged_runtime(years).block_on(async {
            let spawn = |(index, plan): (usize, Plan)| {
                Form::nth(index).spawn_with(at(Priority::new(plan.level).unwrap()), follow(plan))
            };
            join_all(plans.into_iter().enumerate().map(spawn).collect::<Vec<_>>()).await;
        });
    });
}

#[test]
fn timers_fire_in_order_however_far_the_clock_jumps() {
    let inputs = (0..200_u32, collection::vec(span(), 1..150), collection::vec(span(), 0..8));
    for_all(150, inputs, |(years, mut lengths, jumps)| {
        let (runtime, fired) = (aged_runtime(years), Log::new());
        runtime.block_on(async {
            for (index, &length) in lengths.iter().enumerate() {
                Form::nth(index).spawn(async move {
                    let due = time::now() + length + NS;
                    time::sleep_until(due).await;
                    assert!(time::now() >= due);
                    fired.push(length);
                });
            }
            onbeat::task::yield_now().await;
            for jump in jumps {
                // Armed and dropped among the others.
                poll_once(time::sleep(jump)).await;
                time::advance(jump);
                onbeat::task::yield_now().await;
            }
        });
        runtime.run();
        lengths.sort_unstable();
        assert_eq!(fired.take(), lengths);
    });
}
