//! Timers, all with different deadlines.

use std::future::{pending, ready};
use std::pin::Pin;
use std::time::Duration;

use anyhow::ensure;
use futures_lite::future::poll_once;
use onbeat::runtime::Builder;
use onbeat::step::Step;
use onbeat::time::{self, Sleep};
use onbeat::{fiber, task};

use crate::sweep::c;
use crate::sweep::row::{Row, row};
use crate::sweep::trial::Form::{self, CStep, Fiber};
use crate::sweep::trial::{
    HOUR, MANY, Nanos, Stopwatch, Trial, TrialTask, ensure_succeeded, plain, repeat, scattered,
};

const SECOND: Duration = Duration::from_secs(1);

pub fn rows() -> Vec<Row> {
    let sleepers =
        |name: &str, size| row(name, size, "tasks").runtime(|| Builder::new().virtual_clock());
    vec![
        sleepers("timer/sleep", 1000).rust(sleeps).on(&[Form::Step], step_sleeps).c(c::sleep),
        sleepers("timer/sleep-multitude", 30_000).on(&[Form::Async], sleeps),
        sleepers("timer/timeout-expires", 1000).rust(|t| {
            let body = async |index| {
                Ok(assert!(time::timeout(scattered(index), pending::<()>()).await.is_err()))
            };
            seconds(t, 1, t.spawn_each(plain, body)?)
        }),
        sleepers("timer/interval", 1000).rust(intervals).on(&[Form::Step], step_intervals),
        row("timer/timeout-unused", 100, "tasks").rust(|t| {
            t.time_concurrent(plain, async |_| {
                assert!(time::timeout(HOUR, ready(())).await.is_ok())
            })
        }),
        row("timer/timeout-armed", 100, "tasks")
            .rust(|t| {
                t.time_concurrent(plain, async |index| {
                    assert!(
                        time::timeout(HOUR + scattered(index), task::yield_now()).await.is_ok()
                    );
                })
            })
            .on(&[Fiber], |t| {
                t.time_concurrent(plain, async |index| {
                    assert_eq!(
                        fiber::timeout(HOUR + scattered(index), fiber::yield_now),
                        Ok(Ok(()))
                    );
                })
            }),
        row("timer/restart", 1000, "timers")
            .rust(|t| t.time_single(restarts))
            .on(&[CStep], c::timer_restart),
        row("timer/create", 1000, "timers").on(&[CStep], c::timer_create).rust(|t| {
            t.time_single(async |size| {
                let watch = Stopwatch::start();
                drop(armed(size).await?);
                watch.each(size)
            })
        }),
    ]
}

/// Lets `count` seconds pass, in each of which every task wakes once.
fn seconds(t: &Trial, count: usize, tasks: Vec<TrialTask>) -> Nanos {
    let watch = Stopwatch::start();
    t.runtime.run_until_idle();
    for _ in 0..count {
        ensure!(t.runtime.counts().blocked == t.size);
        t.runtime.enter(|| time::advance(SECOND));
        t.runtime.run_until_idle();
    }
    let nanos = watch.each(count * t.size);
    ensure_succeeded(tasks).and(nanos)
}

fn sleeps(t: &Trial) -> Nanos {
    let body = async |index| {
        time::sleep(scattered(index)).await;
        Ok(())
    };
    seconds(t, 1, t.spawn_each(plain, body)?)
}

fn step_sleeps(t: &Trial) -> Nanos {
    let spawn = |index| {
        t.runtime.spawn_step(move |cx| {
            cx.wait_for(scattered(index));
            Ok(if cx.timed_out() { Step::Done } else { Step::Wait })
        })
    };
    seconds(t, 1, (0..t.size).map(spawn).collect::<Result<_, _>>()?)
}

const TICKS: usize = 4;

fn intervals(t: &Trial) -> Nanos {
    let body = async |index| {
        let mut interval = time::interval_at(time::now() + scattered(index), SECOND);
        for _ in 0..TICKS {
            assert_eq!(interval.tick().await.missed(), 0);
        }
        Ok(())
    };
    seconds(t, TICKS, t.spawn_each(plain, body)?)
}

fn step_intervals(t: &Trial) -> Nanos {
    let spawn = |index| {
        let mut ticks = 0;
        t.runtime.spawn_step(move |cx| {
            cx.every(SECOND - scattered(index) / 10);
            ticks += usize::from(cx.tick().is_some());
            Ok(if ticks == TICKS { Step::Done } else { Step::Wait })
        })
    };
    seconds(t, TICKS, (0..t.size).map(spawn).collect::<Result<_, _>>()?)
}

async fn armed(count: usize) -> anyhow::Result<Vec<Pin<Box<Sleep>>>> {
    let mut timers: Vec<_> =
        (0..count).map(|index| Box::pin(time::sleep(HOUR + scattered(index)))).collect();
    for timer in &mut timers {
        ensure!(poll_once(timer).await.is_none());
    }
    Ok(timers)
}

async fn restarts(count: usize) -> Nanos {
    let mut timers = armed(count).await?;
    repeat(MANY, async |index| {
        let timer = &mut timers[index % count];
        timer.as_mut().reset(time::now() + HOUR + scattered(index));
        Ok(poll_once(timer).await.is_none())
    })
    .await
}
