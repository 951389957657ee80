//! `Sleep` and `Timeout`.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_lite::future::poll_once;
use onbeat::time;

use crate::support::*;

#[test]
fn a_real_sleep_is_never_early_in_any_waiting_mode() {
    let modes = [(0, 0), (200, 0), (0, 200), (50, 50)];
    for (spin, poll) in modes.map(|(spin, poll)| (spin * US, poll * US)) {
        each_form(|form| {
            let runtime = settings().spin_before_timer(spin).poll_before_sleep(poll).build();
            run_as(form, &runtime.unwrap(), async {
                for span in [0, 1, 999, 30_000, 199_000, 201_000, 1_100_000].map(|ns| ns * NS) {
                    let start = Instant::now();
                    time::sleep(span).await;
                    assert!(start.elapsed() >= span);
                }
            });
        });
    }
}

#[test]
fn io_is_served_while_the_loop_spins() {
    for spinning in [settings().spin_before_timer(2 * HOUR), settings().poll_before_sleep(HOUR)] {
        let (stream, mut peer) = with_std_peer();
        let writer = std::thread::spawn(move || {
            std::thread::sleep(5 * MS);
            io::Write::write_all(&mut peer, &[7])
        });
        let read = time::timeout(HOUR, read_byte(&stream));
        assert_eq!(spinning.build().unwrap().block_on(read), Ok(7));
        writer.join().unwrap().unwrap();
    }
}

#[test]
fn a_short_real_sleep_ends_after_a_long_one_has_set_the_alarm() {
    let runtime = real_runtime();
    let long = Form::Async.spawn_on(&runtime, time::sleep(HOUR));
    let (stream, peer) = with_std_peer();
    std::thread::spawn(move || {
        std::thread::sleep(5 * MS);
        drop(peer);
    });
    runtime.block_on(async {
        stream.readable().await.unwrap();
        time::sleep(MS).await;
    });
    assert!(!long.is_finished());
}

#[test]
fn a_sleep_counts_from_its_call_to_the_nanosecond() {
    on_virtual_clock(|_| async {
        let (start, sleep) = (time::now(), time::sleep(HOUR + NS));
        assert_eq!(sleep.deadline(), start + HOUR + NS);
        time::advance(MS);
        sleep.await;
        assert_eq!(time::now() - start, HOUR + NS);
    });
}

#[test]
fn zero_now_and_the_past_end_without_time_passing() {
    on_virtual_clock(|_| async {
        let past = time::now();
        time::advance(HOUR);
        let now = time::now();
        time::sleep(Duration::ZERO).await;
        assert!(time::timeout(Duration::ZERO, hold(())).await.is_err());
        for instant in [now, past] {
            time::sleep_until(instant).await;
            assert!(time::timeout_at(instant, hold(())).await.is_err());
        }
        assert_eq!(time::now(), now);
    });
}

async fn assert_the_longest_spans_never_end(patience: Duration) {
    let endless = time::sleep(Duration::MAX);
    let deadline = endless.deadline();
    for sleep in
        [endless, time::sleep_until(deadline), time::sleep(Duration::MAX).with_slack(Duration::MAX)]
    {
        assert!(time::timeout(patience, sleep).await.is_err());
    }
    assert_eq!(time::timeout(Duration::MAX, time::sleep(patience)).await, Ok(()));
}

#[test]
fn the_longest_duration_never_ends() {
    on_real_clock(|_| assert_the_longest_spans_never_end(MS));
    on_virtual_clock(|_| assert_the_longest_spans_never_end(24 * 365 * 20 * HOUR));
}

#[test]
fn a_reset_moves_a_sleep_later_earlier_or_back_to_life() {
    on_virtual_clock(|_| async {
        let (start, mut sleep) = (time::now(), pin!(time::sleep(MS)));
        for (first, second) in [(1, 5), (20, 10), (11, 12)] {
            sleep.as_mut().reset(start + first * MS);
            assert!(poll_once(&mut sleep).await.is_none());
            sleep.as_mut().reset(start + second * MS);
            sleep.as_mut().await;
            assert_eq!(time::now() - start, second * MS);
        }
    });
}

#[test]
fn a_reset_forgets_an_expiry_that_was_not_yet_seen() {
    on_virtual_clock(|_| async {
        let mut sleep = pin!(time::sleep(MS));
        assert!(poll_once(&mut sleep).await.is_none());
        time::sleep(2 * MS).await;
        sleep.as_mut().reset(time::now() + MS);
        assert!(poll_once(&mut sleep).await.is_none());
    });
}

#[test]
fn a_sleep_wakes_the_task_that_polled_it_last() {
    on_virtual_clock(|form| async move {
        let mut sleep = Box::pin(time::sleep(MS));
        let due = sleep.deadline();
        assert!(poll_once(&mut sleep).await.is_none());
        join(form.spawn_with(at(onbeat::Priority::LOW), sleep)).await;
        assert_eq!(time::now(), due);
    });
}

#[test]
fn timers_with_slack_share_wake_ups() {
    on_virtual_clock(|form| async move {
        let ends = Log::new();
        let sleepers = (1..=100).map(|index| {
            form.spawn(async move {
                let _elapsed = time::timeout(index * 10 * US, hold(())).with_slack(4 * MS).await;
                ends.push(time::now());
            })
        });
        join_all(sleepers.collect::<Vec<_>>()).await;
        let mut ends = ends.take();
        ends.dedup();
        assert!((1..=2).contains(&ends.len()));
    });
}

#[test]
fn completion_beats_a_timeout_however_late() {
    on_virtual_clock(|_| async {
        assert_eq!(time::timeout(MS, time::sleep(MS)).await, Ok(()));
        let late = time::timeout(MS, async { 7 });
        time::advance(HOUR);
        assert_eq!(late.await, Ok(7));
    });
}

#[test]
fn an_elapsed_timeout_drops_its_future_and_converts_to_timed_out() {
    on_virtual_clock(|_| async {
        let (start, log) = (time::now(), Log::new());
        let elapsed = time::timeout(MS, hold(log.on_drop("dropped"))).await.unwrap_err();
        assert_eq!((time::now() - start, log.take()), (MS, vec!["dropped"]));
        assert_eq!(io::Error::from(elapsed).kind(), ErrorKind::TimedOut);
        assert_eq!(time::timeout(MS, async { 7 }).into_inner().await, 7);
    });
}

/// Load can make any one sleep long, so this asks only for one short one among many.
#[test]
fn a_sleep_can_be_much_shorter_than_the_tick_of_windows() {
    real_runtime().block_on(async {
        loop {
            let began = std::time::Instant::now();
            for _ in 0..2 {
                time::sleep(MS).await;
            }
            if began.elapsed() < 10 * MS {
                return;
            }
        }
    });
}

#[test]
fn sleeps_until_the_same_time_end_in_the_order_in_which_they_began() {
    let (runtime, log) = (virtual_runtime(), Log::new());
    let start = runtime.enter(time::now) + Duration::from_secs(5);
    for id in 0..200_u32 {
        let sleeper = async move {
            time::sleep_until(start + Duration::from_nanos((id % 20).into())).await;
            log.push((id % 20, id));
        };
        runtime.spawn(sleeper).unwrap();
    }
    runtime.run();
    let ended = log.take();
    assert!(ended.len() == 200 && ended.is_sorted(), "{ended:?}");
}
