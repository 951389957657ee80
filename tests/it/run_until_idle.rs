//! `run_until_idle` beside timers that are due again as soon as their tasks have run.

use std::future::poll_fn;
use std::pin::pin;
use std::thread;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use onbeat::sync::remote;
use onbeat::{Priority, fiber, sync, task, time};

use crate::support::*;

/// Has each poll of `future` take longer than the periods in these tests.
async fn slowed(future: impl Future) {
    let mut future = pin!(future);
    poll_fn(|cx| {
        let (polled, start) = (future.as_mut().poll(cx), Instant::now());
        while start.elapsed() < 5 * US {}
        polled
    })
    .await;
}

async fn sleep_for_ever() {
    loop {
        time::sleep(US).await;
    }
}

#[test]
fn it_returns_while_a_realtime_channel_is_awaited() {
    each_form(|form| {
        let (runtime, (sender, receiver)) = (real_runtime(), remote::channel(1));
        let sender = sender.into_realtime(US);
        let task = form.spawn_on(&runtime, slowed(async move { receiver.recv().await }));
        runtime.run_until_idle();
        assert!(!task.is_finished());
        sender.try_send(()).unwrap();
        runtime.run_until_idle();
        assert!(task.is_finished());
    });
}

#[test]
fn it_returns_although_timers_never_let_the_run_queue_empty() {
    let runtime = real_runtime();
    for index in 0..600 {
        Form::nth(index).spawn_on(&runtime, slowed(sleep_for_ever()));
    }
    runtime.run_until_idle();
    assert_eq!(runtime.counts().live, 600);
}

#[test]
fn it_returns_although_each_timer_makes_work_for_another_task() {
    let runtime = real_runtime();
    for _ in 0..300 {
        let (sender, receiver) = sync::channel(1);
        let ticks = async move {
            while sender.send(()).await.is_ok() {
                time::sleep(US).await;
            }
        };
        runtime.spawn(slowed(ticks)).unwrap();
        runtime.spawn(slowed(async move { while receiver.recv().await.is_ok() {} })).unwrap();
    }
    runtime.run_until_idle();
    assert_eq!(runtime.counts().live, 600);
}

#[test]
fn it_returns_if_the_timer_wakes_its_task_through_another_crate() {
    let runtime = real_runtime();
    let nested = FuturesUnordered::from_iter([sleep_for_ever(), sleep_for_ever()]);
    runtime.spawn(slowed(nested.into_future())).unwrap();
    runtime.run_until_idle();
    assert_eq!(runtime.counts().live, 1);
}

#[test]
fn other_work_ends_before_it_returns() {
    for priority in [Priority::LOW, Priority::NORMAL, Priority::HIGH] {
        let runtime = settings().starvation_patience(MS).build().unwrap();
        runtime.enter(|| at(priority).spawn(slowed(sleep_for_ever()))).unwrap();
        let work = runtime.spawn(async {
            for _ in 0..100 {
                task::yield_now().await;
            }
        });
        runtime.run_until_idle();
        assert!(work.unwrap().is_finished(), "beside a {priority:?} timer");
    }
}

#[test]
fn timers_fire_for_as_long_as_other_work_goes_on() {
    let runtime = real_runtime();
    let sleeper = runtime.spawn(async {
        for _ in 0..100 {
            time::sleep(10 * US).await;
        }
    });
    let sleeper = sleeper.unwrap().task();
    let spinner = runtime.spawn(async move {
        while sleeper.is_alive() {
            task::yield_now().await;
        }
    });
    runtime.run_until_idle();
    assert!(spinner.unwrap().is_finished());
}

#[test]
fn a_timer_that_comes_due_during_the_last_poll_still_fires() {
    let runtime = real_runtime();
    let sleeper = runtime.spawn(async { time::sleep(MS).await }).unwrap();
    runtime.spawn(async { thread::sleep(2 * MS) }).unwrap();
    runtime.run_until_idle();
    assert!(sleeper.is_finished());
}

#[test]
fn on_a_virtual_clock_every_timer_that_tasks_make_due_fires() {
    let runtime = virtual_runtime();
    let task = runtime.spawn(async {
        for _ in 0..100 {
            let mut sleep = pin!(time::sleep(MS));
            poll_fn(|cx| (sleep.as_mut().poll(cx), time::advance(MS)).0).await;
        }
    });
    runtime.run_until_idle();
    assert!(task.unwrap().is_finished());
}

#[test]
fn it_returns_beside_a_periodic_task_that_overruns_and_so_never_waits() {
    let runtime = real_runtime();
    let overruns = async {
        let mut beat = time::interval(US);
        loop {
            beat.tick().await;
            task::yield_now().await;
        }
    };
    runtime.spawn(slowed(overruns)).unwrap();
    let times_out = || while fiber::timeout(US, || while fiber::yield_now().is_ok() {}).is_err() {};
    runtime.enter(|| fiber::spawn(times_out)).unwrap();
    runtime.run_until_idle();
    assert_eq!(runtime.counts().live, 2);
}

#[test]
fn it_returns_on_a_virtual_clock_beside_a_job_that_takes_its_whole_period() {
    let runtime = virtual_runtime();
    let task = runtime.spawn(async {
        let mut beat = time::interval(MS);
        loop {
            beat.tick().await;
            time::advance(MS);
        }
    });
    runtime.run_until_idle();
    assert!(!task.unwrap().is_finished());
}

#[test]
fn it_returns_although_a_timer_starves_other_work_for_good() {
    let runtime = settings().starvation_share(0).build().unwrap();
    runtime.enter(|| at(Priority::HIGH).spawn(slowed(sleep_for_ever()))).unwrap();
    runtime.spawn(async {}).unwrap();
    runtime.run_until_idle();
    assert!(runtime.counts().live >= 1);
}
