//! Driving a `Runtime`.

use std::future::{pending, poll_fn};
use std::io::ErrorKind;
use std::task::Poll;
use std::time::{Duration, Instant};

use onbeat::task::{self, SpawnError};
use onbeat::{Runtime, fiber, step, time};

use crate::support::*;

fn live_ready_blocked(runtime: &Runtime) -> [usize; 3] {
    let counts = runtime.counts();
    [counts.live, counts.ready, counts.blocked]
}

#[test]
fn block_on_polls_a_borrowing_future_that_wakes_itself() {
    let mut polls = 0;
    let output = real_runtime().block_on(poll_fn(|cx| {
        polls += 1;
        cx.waker().wake_by_ref();
        if polls < 1000 { Poll::Pending } else { Poll::Ready("done") }
    }));
    assert_eq!((output, polls), ("done", 1000));
}

#[test]
fn with_no_tasks_every_way_of_driving_returns_at_once() {
    let runtime = real_runtime();
    runtime.run();
    runtime.run_until_idle();
    assert_eq!([runtime.turn(None), runtime.turn(Some(Duration::ZERO))], [0, 0]);
}

#[test]
fn run_waits_for_tasks_that_were_spawned_before_it_and_for_their_children() {
    each_form(|form| {
        let (runtime, log) = (real_runtime(), Log::new());
        form.spawn_on(&runtime, async move {
            log.push("parent");
            form.spawn(async move {
                time::sleep(MS).await;
                log.push("child");
            });
        });
        assert!(log.take().is_empty());
        runtime.run();
        assert_eq!(log.take(), ["parent", "child"]);
    });
}

#[test]
fn counts_follow_tasks_from_ready_through_blocked_to_their_end() {
    each_form(|form| {
        let runtime = real_runtime();
        let sleeper = form.spawn_on(&runtime, time::sleep(HOUR));
        let _unjoined = form.spawn_on(&runtime, task::yield_now());
        assert_eq!(live_ready_blocked(&runtime), [2, 2, 0]);
        runtime.run_until_idle();
        assert_eq!(live_ready_blocked(&runtime), [1, 0, 1]);
        assert_eq!(runtime.block_on(async { live_ready_blocked(&runtime) }), [1, 0, 1]);
        sleeper.cancel();
        assert_eq!(live_ready_blocked(&runtime), [1, 1, 0]);
        runtime.run_until_idle();
        assert_eq!(live_ready_blocked(&runtime), [0, 0, 0]);
    });
}

#[test]
fn tasks_that_outlive_block_on_go_on_when_next_driven() {
    each_form(|form| {
        let runtime = virtual_runtime();
        let sleeper = form.spawn_on(&runtime, async { time::sleep(HOUR).await });
        runtime.block_on(settle());
        assert!(!sleeper.is_finished());
        runtime.block_on(join(sleeper));
    });
}

#[test]
fn a_turn_waits_for_its_timeout_or_a_wake_whichever_is_first() {
    let runtime = virtual_runtime();
    let start = runtime.enter(time::now);
    let turn = |timeout| (runtime.turn(timeout), runtime.enter(time::now) - start);
    Form::Async.spawn_on(&runtime, async {
        for _ in 0..3 {
            time::sleep(10 * MS).await;
        }
    });
    assert_eq!(turn(None), (1, Duration::ZERO));
    assert_eq!(turn(Some(Duration::ZERO)), (0, Duration::ZERO));
    assert_eq!(turn(Some(4 * MS)), (0, 4 * MS));
    assert_eq!(turn(Some(HOUR)), (1, 10 * MS));
    assert_eq!(turn(None), (1, 20 * MS));
    assert_eq!(turn(Some(Duration::MAX)), (1, 30 * MS));
}

#[test]
fn an_empty_turn_lasts_its_whole_timeout() {
    let (runtime, start) = (real_runtime(), Instant::now());
    assert_eq!(runtime.turn(Some(5 * MS)), 0);
    assert!(start.elapsed() >= 5 * MS);
}

#[test]
fn a_turn_returns_although_a_timer_rearms_itself_with_no_delay() {
    each_form(|form| {
        let runtime = real_runtime();
        form.spawn_on(&runtime, async {
            loop {
                time::sleep(Duration::ZERO).await;
            }
        });
        let rearm = runtime.spawn_step(|cx| {
            cx.wait_for(Duration::ZERO);
            Ok(step::Step::Wait)
        });
        assert!((0..20).all(|_| runtime.turn(None) == 2));
        assert!(!rearm.unwrap().is_finished());
    });
}

#[test]
fn runtimes_on_one_thread_keep_their_tasks_apart() {
    let (first, second, log) = (real_runtime(), real_runtime(), Log::new());
    first.block_on(async {
        Form::Fiber.spawn_on(&second, async move { log.push("second") });
        join(Form::Fiber.spawn(async move { log.push("first") })).await;
    });
    assert_eq!(log.take(), ["first"]);
    second.run();
    assert_eq!(log.take(), ["second"]);
}

#[test]
fn driving_from_inside_a_task_names_the_mistake() {
    on_real_clock(|_| async {
        let inner = real_runtime();
        assert_mentions(panic_message(|| inner.block_on(async {})), "`block_on` was called from");
        assert_mentions(panic_message(|| inner.run()), "`run`");
        assert_mentions(panic_message(|| inner.run_until_idle()), "`run_until_idle`");
        assert_mentions(panic_message(|| inner.turn(None)), "`turn`");
        time::sleep(US).await;
    });
}

#[test]
fn a_handle_awaited_on_the_wrong_runtime_names_the_mistake() {
    let (home, other) = (real_runtime(), real_runtime());
    let handle = home.spawn(pending::<()>()).unwrap();
    assert_mentions(panic_message(|| other.block_on(handle)), "not its task's");
}

#[test]
fn calls_outside_a_runtime_name_the_mistake() {
    assert!(matches!(onbeat::spawn(async {}), Err(SpawnError::NoRuntime)));
    assert!(matches!(fiber::spawn(|| ()), Err(SpawnError::NoRuntime)));
    assert!(matches!(step::spawn(|_| Ok(step::Step::Done)), Err(SpawnError::NoRuntime)));
    assert_eq!(task::current(), None);
    let sleep = || futures_lite::future::block_on(time::sleep(MS));
    assert_mentions(panic_message(sleep), "needs an onbeat runtime");
    assert_mentions(panic_message(|| task::set_deadline(None)), "outside a task");
    assert_mentions(panic_message(|| real_runtime().enter(|| time::advance(MS))), "virtual_clock");
}

#[test]
fn a_starvation_share_above_the_whole_is_refused() {
    let error = settings().starvation_share(101).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn extreme_spans_are_valid_in_every_setting() {
    for span in [Duration::ZERO, Duration::MAX] {
        let spinning = settings().spin_before_timer(span).poll_before_sleep(span);
        let runtime = spinning.time_slice(span).starvation_patience(span).build().unwrap();
        let start = Instant::now();
        runtime.block_on(async {
            task::checkpoint().await;
            time::sleep(MS).await;
        });
        assert_eq!(runtime.turn(Some(MS)), 0);
        assert!(start.elapsed() >= 2 * MS);
    }
}
