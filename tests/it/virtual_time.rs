//! Driving the virtual clock, and shuffling by a seed.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use onbeat::{Priority, blocking, fs, task, time};

use crate::support::*;

#[test]
fn running_for_a_span_includes_its_end_and_stops_there() {
    each_form(|form| {
        let (runtime, ticks) = (virtual_runtime(), shared(0));
        let start = runtime.now();
        form.spawn_on(&runtime, async move {
            let mut beat = time::interval(HOUR);
            loop {
                beat.tick().await;
                ticks.update(|ticks| ticks + 1);
            }
        });
        for (span, expected) in [(Duration::ZERO, 1), (24 * HOUR, 25), (HOUR - NS, 25), (NS, 26)] {
            runtime.run_for(span);
            assert_eq!(ticks.get(), expected);
        }
        assert_eq!(runtime.now() - start, 25 * HOUR);
    });
    virtual_runtime().run_for(Duration::MAX);
}

#[test]
fn running_for_a_span_ends_beside_endless_work_and_with_none() {
    let runtime = virtual_runtime();
    let start = runtime.now();
    runtime.run_for(MS);
    let _endless = runtime.spawn(async {
        loop {
            time::advance(300 * US);
            task::yield_now().await;
        }
    });
    runtime.run_for(MS);
    assert_eq!(runtime.now() - start, MS + 1200 * US);

    let (runtime, start) = (real_runtime(), Instant::now());
    runtime.run_for(MS);
    let _endless = runtime.spawn(async {
        loop {
            task::checkpoint().await;
        }
    });
    runtime.run_for(MS);
    assert!(start.elapsed() >= 2 * MS);
}

#[test]
fn advancing_from_outside_runs_nothing_and_makes_timers_late() {
    let runtime = virtual_runtime();
    let mut late = runtime
        .spawn(async {
            let due = time::now() + MS;
            time::sleep_until(due).await;
            time::now() - due
        })
        .unwrap();
    runtime.run_until_idle();
    runtime.advance(5 * MS);
    assert!(!late.is_finished());
    runtime.run_until_idle();
    assert_eq!(late.try_join().unwrap().unwrap(), 4 * MS);
    assert_mentions(panic_message(|| real_runtime().advance(MS)), "virtual_clock");
}

#[test]
fn the_clock_stands_still_for_jobs_and_files() {
    on_virtual_clock(|_| async {
        let (start, folder) = (time::now(), tempfile::tempdir().unwrap());
        let work = async {
            blocking::spawn(|| std::thread::sleep(2 * MS)).unwrap().await.unwrap();
            let file = fs::File::create(folder.path().join("data")).await.unwrap();
            file.write_all_at(b"data", 0).await.and(file.sync_all().await).unwrap();
        };
        time::timeout(NS, work).await.unwrap();
        assert_eq!(time::now(), start);

        // One that nobody awaits wakes nobody, and must not stop the clock for good.
        drop(blocking::spawn(|| std::thread::sleep(2 * MS)));
        time::sleep(HOUR).await;
    });
}

/// The order of two turns of each of these tasks, which wait for one timer in between.
fn shuffled(seed: u64, options: &[task::Builder]) -> Vec<usize> {
    let runtime = settings().virtual_clock().shuffle(seed).build().unwrap();
    let log = Log::new();
    for (index, options) in options.iter().cloned().enumerate() {
        let work = async move {
            log.push(index);
            time::sleep(MS).await;
            log.push(index);
        };
        runtime.enter(|| Form::nth(index).spawn_with(options, work));
    }
    runtime.run();
    log.take()
}

#[test]
fn seeds_reach_every_order_of_equals_and_each_replays() {
    for options in [task::Builder::new(), task::Builder::new().deadline(MS)] {
        let equals = vec![options; 3];
        let orders: Vec<_> = (0..400).map(|seed| shuffled(seed, &equals)).collect();
        assert_eq!(orders.iter().collect::<HashSet<_>>().len(), 6 * 6);
        assert!((0..40).all(|seed| shuffled(seed, &equals) == orders[seed as usize]));
    }
}

#[test]
fn no_seed_upsets_priorities_or_deadlines() {
    let new = task::Builder::new;
    let ranks = [at(Priority::HIGH), new().deadline(US), new().deadline(2 * US), new()];
    let options: Vec<_> = (0..1200).map(|index| ranks[index % 4].clone()).collect();
    for seed in 0..3 {
        for turn in shuffled(seed, &options).chunks(1200) {
            assert!(turn.is_sorted_by_key(|index| index % 4));
            assert_eq!(turn.iter().collect::<HashSet<_>>().len(), 1200);
        }
    }
}

#[test]
fn a_crowd_of_timers_replays_whenever_the_runtime_starts() {
    let order = || {
        let (runtime, log) = (settings().virtual_clock().shuffle(7).build().unwrap(), Log::new());
        for index in 0..500 {
            Form::Async.spawn_on(&runtime, async move {
                time::sleep(index % 50 * 7 * US).await;
                task::yield_now().await;
                log.push(index);
                time::advance(20 * US);
            });
        }
        runtime.run();
        log.take()
    };
    let first = order();
    assert!((0..20).all(|_| order() == first));
}
