//! The hooks for long polls and missed deadlines, and the watchdog.

use std::future::pending;
use std::io::ErrorKind;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use onbeat::diagnostics::{DeadlineMiss, LongPoll};
use onbeat::step::Step;
use onbeat::{Priority, Runtime, diagnostics, fiber, task, time};

use crate::support::*;

fn watching_polls() -> (Runtime, Log<LongPoll>) {
    let polls = Log::new();
    let settings = settings().virtual_clock().time_slice(HOUR);
    (settings.on_long_poll(MS, move |poll| polls.push(poll.clone())).build().unwrap(), polls)
}

fn watching_deadlines() -> (Runtime, Log<DeadlineMiss>) {
    let misses = Log::new();
    let settings = settings().virtual_clock().starvation_share(0);
    (settings.on_deadline_miss(move |miss| misses.push(miss.clone())).build().unwrap(), misses)
}

#[test]
fn a_long_poll_is_reported_with_its_tasks_name() {
    each_form(|form| {
        let (runtime, polls) = watching_polls();
        let work = async {
            for span in [MS, 3 * MS, MS + NS] {
                task::yield_now().await;
                time::advance(span);
            }
        };
        runtime.enter(|| form.spawn_with(at(Priority::LOW).name(String::from("parser")), work));
        runtime.run();
        let polls = polls.take();
        assert_eq!(polls.iter().map(|poll| poll.duration).collect::<Vec<_>>(), [3 * MS, MS + NS]);
        assert_eq!(format!("{:?}", polls[1].task.form), format!("{form:?}"));
        assert_mentions(&polls[1], "task #1 \"parser\" (");
        assert_mentions(&polls[0], ") held the thread for 3.0ms");
    });
}

#[test]
fn every_way_to_spawn_gives_the_callers_line() {
    let (runtime, polls) = watching_polls();
    let work = || time::advance(2 * MS);
    let step = move |_: &mut onbeat::step::Context<'_>| {
        work();
        Ok(Step::Done)
    };
    let (handle, mut group, mut lines) = (runtime.handle(), task::Group::new(), Vec::new());
    let mut on = |line, is_spawned: bool| lines.extend(is_spawned.then_some(line));

    on(line!(), runtime.spawn(async move { work() }).is_ok());
    on(line!(), runtime.spawn_fiber(work).is_ok());
    on(line!(), runtime.spawn_step(step).is_ok());
    runtime.enter(|| {
        on(line!(), onbeat::spawn(async move { work() }).is_ok());
        on(line!(), fiber::spawn(work).is_ok());
        on(line!(), onbeat::step::spawn(step).is_ok());
        on(line!(), task::Builder::default().spawn_fiber(work).is_ok());
        on(line!(), group.spawn(async move { work() }).is_ok());
        on(line!(), group.spawn_fiber(work).is_ok());
    });
    on(line!(), handle.post(work).is_ok());
    on(line!(), handle.call(work).is_ok());
    on(line!(), handle.spawn(async move { work() }).is_ok());
    on(line!(), handle.with(task::Builder::new().name("far")).spawn_fiber(work).is_ok());
    let scoped = move || fiber::scope(|scope| scope.spawn_fiber(work).is_ok());
    on(line!() - 1, runtime.spawn_fiber(scoped).is_ok());
    runtime.run();
    runtime.block_on(async { work() });
    on(line!() - 1, true);

    let sites: Vec<_> = polls.take().iter().map(|poll| poll.task.spawned_at.unwrap()).collect();
    assert!(sites.iter().all(|site| site.file() == file!()), "{sites:?}");
    let mut reported: Vec<_> = sites.iter().map(|site| site.line()).collect();
    reported.sort_unstable();
    assert_eq!(reported, lines);
}

#[test]
fn only_the_longest_stretch_between_checkpoints_counts() {
    each_form(|form| {
        let (runtime, polls) = watching_polls();
        let compute = async |spans: [Duration; 4]| {
            for span in spans {
                time::advance(span);
                task::checkpoint().await;
            }
        };
        run_as(form, &runtime, compute([MS; 4]));
        assert_eq!(polls.take(), []);
        run_as(form, &runtime, compute([MS, 3 * MS, 2 * MS, MS]));
        assert_eq!(polls.take().iter().map(|poll| poll.duration).collect::<Vec<_>>(), [3 * MS]);
    });
}

#[test]
fn a_miss_gives_its_jobs_times_also_if_that_was_the_tasks_last() {
    each_form(|form| {
        let (runtime, misses) = watching_deadlines();
        let start = runtime.now();
        let work = async {
            for span in [2 * MS, 2 * MS + NS, 5 * MS] {
                time::sleep(10 * MS).await;
                time::advance(span);
            }
        };
        runtime.enter(|| form.spawn_with(task::Builder::new().deadline(2 * MS), work));
        runtime.run();
        let times = |miss: &DeadlineMiss| (miss.released - start, miss.due - start, miss.late);
        let misses: Vec<_> = misses.take().iter().map(times).collect();
        assert_eq!(misses, [(22 * MS, 24 * MS, NS), (34 * MS + NS, 36 * MS + NS, 3 * MS)]);
    });
}

#[test]
fn ticks_that_one_long_poll_skipped_are_one_report() {
    each_form(|form| {
        let (runtime, misses) = watching_deadlines();
        let control = runtime.enter(|| {
            form.spawn(async { time::advance(4 * MS + 700 * US) });
            form.spawn_with(at(Priority::HIGH).name("control").deadline(500 * US), async {
                let mut beat = time::interval(MS);
                loop {
                    beat.tick().await;
                }
            })
        });
        runtime.run_for(10 * MS);
        let [miss] = &misses.take()[..] else { panic!("not one report") };
        assert_eq!((miss.jobs, miss.late), (4, 3 * MS + 200 * US));
        assert_eq!(control.task().deadline_misses(), Ok(4));
        assert_mentions(miss, "missed its deadline by 3.2ms, and 3 more after it");
    });
}

#[test]
fn a_hook_may_inspect_spawn_cancel_and_panic() {
    let (panics, seen) = (Log::new(), Log::new());
    let runtime = settings()
        .virtual_clock()
        .metrics()
        .flight_recorder(16)
        .on_panic(move |panic| panics.push(panic.to_string()))
        .on_long_poll(MS, move |poll| {
            seen.push((task::current(), diagnostics::dump().tasks.len()));
            drop((diagnostics::metrics(), diagnostics::trace(), onbeat::spawn(async {})));
            let _may_be_the_root = poll.task.task.cancel();
            panic!("from the hook");
        })
        .build()
        .unwrap();
    runtime.block_on(async {
        let slow = onbeat::spawn(async { (time::advance(2 * MS), pending::<()>().await) });
        assert!(slow.unwrap().await.unwrap_err().is_cancelled());
        time::advance(2 * MS);
    });
    assert_eq!(seen.take(), [(None, 2), (None, 1)]);
    assert_eq!(panics.take(), ["task panicked: from the hook"; 2]);
}

#[test]
fn the_watchdog_names_a_task_that_is_still_stuck_each_time() {
    each_form(|form| {
        let (alarm, alarms) = mpsc::channel();
        let watched = settings().watchdog(2 * MS, move |poll| _ = alarm.send(poll.clone()));
        let (runtime, alarms) = (watched.build().unwrap(), leak(alarms));
        // The second is after the watchdog has gone to sleep, and has a name that must be cut.
        for (name, shown) in [("stuck".to_owned(), 5), ("€".repeat(100), 255)] {
            let wanted = name[..shown].to_owned();
            let stuck = async move {
                // On a busy machine, other polls can be reported too.
                let is_mine = |poll: &LongPoll| poll.task.name.as_deref() == Some(&wanted);
                let poll = alarms.iter().find(is_mine).unwrap();
                assert!(poll.is_ongoing && poll.duration >= 2 * MS);
                assert_eq!(Some(poll.task.task), task::current());
                assert_mentions(&poll, "has held the thread");
                std::thread::sleep(10 * MS);
                assert!(!alarms.try_iter().any(|poll| is_mine(&poll)), "reported twice");
            };
            let options = task::Builder::new().name(name);
            runtime.block_on(join(runtime.enter(|| form.spawn_with(options, stuck))));
            runtime.run_for(10 * MS);
        }
    });
}

#[test]
fn a_checkpoint_after_the_roots_last_poll_raises_no_alarm() {
    struct Flush;

    impl Drop for Flush {
        fn drop(&mut self) {
            futures_lite::future::block_on(task::checkpoint());
        }
    }

    onbeat::task_local!(
        static FLUSH: Flush = Flush;
    );

    let (limit, (alarm, alarms)) = (20 * MS, mpsc::channel());
    let watched = settings().watchdog(limit, move |poll| _ = alarm.send(poll.clone()));
    let (runtime, began) = (watched.build().unwrap(), Instant::now());
    runtime.block_on(async { FLUSH.with(|_| ()) });
    // On a busy machine, the poll itself can be that long.
    let was_short = began.elapsed() < limit;
    assert_eq!(alarms.recv_timeout(5 * limit).ok().filter(|_| was_short), None);
}

#[cfg(target_os = "linux")]
#[test]
fn the_watchdog_of_an_idle_runtime_never_wakes_and_ends_with_it() {
    let (alarm, alarms) = mpsc::channel();
    let watched = settings().watchdog(MS, move |_| {
        _ = alarm.send(std::fs::canonicalize("/proc/thread-self/status").unwrap());
    });
    let runtime = watched.build().unwrap();
    let status = runtime.block_on(async { alarms.recv().unwrap() });
    let switches = || {
        let status = std::fs::read_to_string(&status).unwrap();
        status.lines().find(|line| line.starts_with("voluntary_ctxt")).unwrap().to_owned()
    };
    // One that woke every millisecond would never pass.
    wait_until("the watchdog stays asleep", || {
        switches() == (runtime.run_for(100 * MS), switches()).1
    });
    drop(runtime);
    assert_eq!(alarms.iter().count(), 0);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let refused = [
        (settings().watchdog(Duration::ZERO, |_| ()), ErrorKind::InvalidInput, "at least 100"),
        (settings().flight_recorder(0), ErrorKind::InvalidInput, "at least one event"),
        (settings().flight_recorder(usize::MAX), ErrorKind::OutOfMemory, "flight recorder of"),
    ];
    for (settings, kind, words) in refused {
        let error = settings.build().unwrap_err();
        assert_eq!(error.kind(), kind);
        assert_mentions(error, words);
    }
    let patient = settings().watchdog(Duration::MAX, |_| ()).on_long_poll(Duration::MAX, |_| ());
    patient.build().unwrap().block_on(task::yield_now());
}

#[test]
fn checkpoints_that_an_inner_executor_swallows_do_not_hide_a_long_poll() {
    let polls = Log::new();
    let settings = settings().virtual_clock().time_slice(MS);
    let runtime = settings.on_long_poll(5 * MS, move |poll| polls.push(poll.duration)).build();
    runtime.unwrap().block_on(async {
        futures_lite::future::block_on(async {
            for _ in 0..10 {
                task::checkpoint().await;
                time::advance(MS);
            }
        });
    });
    assert_eq!(polls.take(), [10 * MS]);
}
