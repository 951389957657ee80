//! Creating, driving and shutting down runtimes.

use std::future::{pending, ready};
use std::time::Duration;

use anyhow::ensure;
use onbeat::Runtime;
use onbeat::runtime::{Capacity, HostWait};

use crate::sweep::c;
use crate::sweep::row::{Row, row};
use crate::sweep::trial::Form::{Async, CStep};
use crate::sweep::trial::{FEW, HOUR, Nanos, Stopwatch, Trial, plain, repeat_now};

pub fn rows() -> Vec<Row> {
    let ending = |name: &str, end: fn(Runtime)| {
        row(format!("runtime/{name}"), 500, "tasks").rust(move |t| ends(t, end))
    };
    let among = |name: &str, call: fn(&Runtime) -> bool| {
        row(format!("runtime/{name}"), 1000, "blocked")
            .on(&[Async], move |t| among_blocked(t, call))
    };
    vec![
        row("runtime/create-and-drop", 3, "at once").rust(creates).on(&[CStep], c::loop_create),
        row("runtime/fixed-capacity-place", 1000, "places").on(&[Async], |t| {
            let (watch, capacity) = (Stopwatch::start(), Capacity::new().tasks(t.size, 256));
            let runtime = Runtime::builder().capacity(capacity).build()?;
            ensure!(runtime.usage().tasks[0].1.limit == Some(t.size));
            watch.each(t.size)
        }),
        ending("drop", drop),
        ending("shutdown", |runtime| assert!(runtime.shutdown(HOUR).is_clean())).c(c::loop_destroy),
        row("runtime/cancel-all", 500, "tasks").rust(|t| {
            let _tasks = t.spawn_each(plain, |_| pending())?;
            t.runtime.run_until_idle();
            let watch = Stopwatch::start();
            t.runtime.cancel_all();
            t.runtime.run();
            ensure!(t.runtime.counts().live == 0);
            watch.each(t.size)
        }),
        among("block-on", |runtime| runtime.block_on(ready(true))),
        among("enter", |runtime| runtime.enter(|| onbeat::runtime::Handle::current().is_some())),
        among("idle-turn", |runtime| runtime.turn(Some(Duration::ZERO)) == 0),
        among("host-turn", |runtime| {
            runtime.prepare_wait() != HostWait::Ready && runtime.turn_within(HOUR) == 0
        }),
        among("counts", |runtime| runtime.counts().ready == 0),
        among("usage", |runtime| !runtime.usage().tasks.is_empty()),
    ]
}

/// Each runtime runs one task.
fn creates(t: &Trial) -> Nanos {
    let watch = Stopwatch::start();
    for runtime in (0..t.size).map(|_| Runtime::new()).collect::<Result<Vec<_>, _>>()? {
        runtime.block_on(runtime.enter(|| t.form.spawn(plain(0), ready(Ok(()))))?)??;
    }
    watch.each(t.size)
}

/// The operation is the end of one blocked task.
fn ends(t: &Trial, end: fn(Runtime)) -> Nanos {
    let own = Trial { runtime: Runtime::new()?, ..*t };
    let tasks = own.spawn_each(plain, |_| pending())?;
    own.runtime.run_until_idle();
    let watch = Stopwatch::start();
    end(own.runtime);
    ensure!(tasks.iter().all(|task| task.is_finished()));
    watch.each(t.size)
}

fn among_blocked(t: &Trial, call: fn(&Runtime) -> bool) -> Nanos {
    if t.runtime.counts().live == 0 {
        t.spawn_each(plain, |_| pending())?;
        t.runtime.run_until_idle();
    }
    repeat_now(FEW, |_| Ok(call(&t.runtime)))
}
