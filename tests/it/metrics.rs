//! Metrics, on the virtual clock, where every figure is exact.

use std::future::pending;
use std::time::Duration;

use onbeat::runtime::Capacity;
use onbeat::{Priority, Runtime, diagnostics, sync, task, time};
use proptest::collection;

use crate::support::*;

fn measured() -> Runtime {
    settings().virtual_clock().starvation_share(0).metrics().build().unwrap()
}

#[test]
fn a_timers_task_waits_from_its_due_time_for_the_poll_that_is_under_way() {
    each_form(|form| {
        let runtime = measured();
        runtime.enter(|| {
            form.spawn_with(at(Priority::HIGH).name("control").deadline(2 * MS), async {
                time::sleep(MS).await;
                time::advance(100 * US);
            });
            form.spawn_with(at(Priority::LOW).name("bulk"), async { time::advance(5 * MS) });
        });
        runtime.run();

        let metrics = runtime.metrics();
        let (control, bulk) = (&metrics.names["control"], &metrics.names["bulk"]);
        assert_eq!((control.latency.min(), control.latency.max()), (Duration::ZERO, 4 * MS));
        assert_eq!((control.poll_time.count(), control.poll_time.sum()), (2, 100 * US));
        assert_eq!((control.deadline_misses, bulk.deadline_misses), (1, 0));
        assert_eq!(bulk.poll_time.quantile(0.5), 5 * MS);
        assert_eq!(
            metrics.priorities.keys().collect::<Vec<_>>(),
            [&Priority::LOW, &Priority::HIGH]
        );
        assert_eq!(&metrics.priorities[&Priority::HIGH], control);
    });
}

#[test]
fn a_woken_task_waits_from_the_wake_and_one_that_yields_from_then() {
    each_form(|form| {
        let (runtime, event) = (measured(), leak(sync::Event::auto_reset()));
        runtime.enter(|| {
            form.spawn_with(task::Builder::new().name("woken"), async {
                event.wait().await;
                time::advance(7 * MS);
            });
            form.spawn_with(task::Builder::new().name("waker"), async {
                time::advance(MS);
                event.set();
                time::advance(2 * MS);
                task::yield_now().await;
            });
        });
        runtime.run();
        let names = runtime.metrics().names;
        assert_eq!((names["woken"].latency.sum(), names["waker"].latency.sum()), (2 * MS, 7 * MS));
    });
}

#[test]
fn queue_depths_follow_spawns_priority_changes_and_cancels() {
    let runtime = measured();
    let spawn = |_| runtime.enter(|| task::Builder::new().name("idler").spawn(pending::<()>()));
    let tasks: Vec<_> = (0..5).map(spawn).map(Result::unwrap).collect();
    tasks[0].task().set_priority(Priority::HIGH).unwrap();
    let depths = || {
        let metrics = runtime.metrics();
        let (priorities, named) = (&metrics.priorities, &metrics.names["idler"]);
        [&priorities[&Priority::NORMAL], &priorities[&Priority::HIGH], named]
            .map(|stats| (stats.ready, stats.peak_ready))
    };
    assert_eq!(depths(), [(4, 5), (1, 1), (5, 5)]);
    runtime.run_until_idle();
    assert_eq!(depths(), [(0, 5), (0, 1), (0, 5)]);

    runtime.enter(|| tasks[1].cancel());
    runtime.enter(diagnostics::reset_metrics);
    assert_eq!(depths(), [(1, 1), (0, 0), (1, 1)]);
    assert_eq!(runtime.metrics().names["idler"].latency.count(), 0);
}

#[test]
fn names_past_the_limit_are_counted_together() {
    let runtime = measured();
    for number in (0..300).chain([0]) {
        runtime
            .enter(|| task::Builder::new().name(format!("job {number}")).spawn(async {}))
            .unwrap();
    }
    runtime.run();
    let metrics = runtime.metrics();
    assert_eq!((metrics.names.len(), metrics.names["job 0"].spawned), (256, 2));
    assert_eq!(metrics.other_names.unwrap().poll_time.count(), 44);
    assert_eq!(metrics.priorities[&Priority::NORMAL].spawned, 301);
}

#[test]
fn the_table_has_a_line_for_each_name_whatever_is_in_it_and_the_capacity() {
    let runtime = settings().metrics().capacity(Capacity::new().tasks(4, 256)).build().unwrap();
    let _task = runtime.enter(|| task::Builder::new().name("a\nb").spawn(pending::<()>())).unwrap();
    let table = runtime.metrics().to_string();
    let labels: Vec<_> = table.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(labels[..3], ["", "NORMAL", r#""a\nb""#]);
    assert_mentions(table, "tasks of 256 bytes: 1 in use, peak 1, limit 4");
}

#[test]
fn a_quantile_is_at_most_a_sixteenth_too_high() {
    let durations = (0..40_u32, 0..1024_u64);
    for_all(100, collection::vec(durations, 1..60), |durations| {
        let runtime = measured();
        let mut times: Vec<_> =
            durations.iter().map(|(bits, low)| Duration::from_nanos(low << bits >> 10)).collect();
        for &time in &times {
            runtime.spawn(async move { time::advance(time) }).unwrap();
        }
        runtime.run();
        times.sort();
        let polls = &runtime.metrics().priorities[&Priority::NORMAL].poll_time;
        for share in [0.0, 0.5, 0.75, 1.0] {
            let exact = times[((share * times.len() as f64).ceil() as usize).saturating_sub(1)];
            assert!((exact..=exact + exact / 16).contains(&polls.quantile(share)), "{polls:?}");
        }
        assert_eq!(polls.mean(), times.iter().sum::<Duration>() / times.len() as u32);
        assert_eq!(polls.buckets().map(|(_, count)| count).sum::<u64>(), times.len() as u64);
    });
}

#[test]
fn a_poll_of_years_is_counted_exactly() {
    let runtime = measured();
    runtime.block_on(async { time::advance(50_000 * HOUR) });
    let polls = &runtime.metrics().priorities[&Priority::NORMAL].poll_time;
    assert_eq!((polls.count(), polls.quantile(0.99)), (1, 50_000 * HOUR));
    assert_mentions(panic_message(|| polls.quantile(99.0)), "from 0 to 1");
}

#[test]
fn another_thread_reads_them_through_the_handle() {
    let runtime = measured();
    let handle = runtime.handle();
    let reader = std::thread::spawn(move || {
        let metrics = handle.call(diagnostics::metrics).unwrap().join().unwrap();
        handle.stop();
        metrics
    });
    runtime.run_until_stopped();
    assert_eq!(reader.join().unwrap().priorities[&Priority::NORMAL].latency.count(), 1);
}

#[test]
fn asking_a_runtime_that_keeps_none_names_the_setting() {
    assert_mentions(panic_message(|| real_runtime().metrics()), "Builder::metrics");
    assert_mentions(panic_message(|| real_runtime().trace()), "Builder::flight_recorder");
}
