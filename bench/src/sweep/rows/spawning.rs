//! Spawning and joining. The operation is one task, from its spawn to its join.

use std::future::{pending, ready};
use std::hint::black_box;
use std::io;

use anyhow::ensure;
use onbeat::fiber;
use onbeat::runtime::{self, Capacity};
use onbeat::step::Step;
use onbeat::task::{self, Builder, CancelToken, Group};

use crate::sweep::c;
use crate::sweep::row::{Row, row};
use crate::sweep::trial::Form::{self, Async, Fiber};
use crate::sweep::trial::{
    HOUR, Nanos, Stopwatch, Trial, TrialTask, ensure_succeeded, level, plain, repeat, scattered,
    waiting_on,
};

const KIB: usize = 1024;

pub fn rows() -> Vec<Row> {
    let with = |name: &str, options: fn(usize) -> Builder| {
        row(format!("spawn/{name}"), 1000, "tasks").rust(move |t| batch(t, options))
    };
    vec![
        with("plain", plain).c(c::spawn),
        with("static-name", |_| Builder::new().name("worker")),
        with("string-name", |_| Builder::new().name("worker".to_owned())).c(c::spawn_named),
        with("eight-levels", |index| Builder::new().priority(level(index))),
        with("deadlines", |index| Builder::new().deadline(HOUR + scattered(index))),
        with("at-front", |_| Builder::new().at_front()),
        row("spawn/under-token", 1000, "tasks").rust(|t| {
            let token = CancelToken::new();
            batch(t, |_| Builder::new().cancel_on(&token))
        }),
        row("spawn/stack-sizes", 100, "sizes")
            .on(&[Fiber], |t| batch(t, |index| Builder::new().stack_size((16 + index) * 4 * KIB))),
        row("spawn/large-future", 1, "KiB").rust(large::<KIB, { 10 * KIB }>),
        row("spawn/huge-future", 100, "KiB").on(&[Async], large::<{ 100 * KIB }, { 1000 * KIB }>),
        row("spawn/when-room", 1000, "producers").runtime(fixed).rust(|t| when_room(t, 0)),
        row("spawn/when-room-mixed", 1000, "producers")
            .runtime(fixed)
            .rust(|t| when_room(t, t.size / 2)),
        row("group/join-all", 1000, "tasks").c(c::group_join).rust(|t| {
            group(t, async |mut group| group.try_join_all().await.map_or(0, |all| all.len()))
        }),
        row("group/join-next", 1000, "tasks").rust(|t| {
            group(t, async |mut group| {
                let mut joined = 0;
                while let Some(Ok(Ok(()))) = group.join_next().await {
                    joined += 1;
                }
                joined
            })
        }),
        row("group/first", 1000, "tasks").rust(|t| {
            group(t, async |mut group| {
                let members = group.len();
                members * usize::from(group.first().await.is_some() && group.is_empty())
            })
        }),
        row("group/bounded", 100, "places").rust(bounded),
        row("group/cancel-nested", 1000, "deep").on(&[Async], nested_groups),
        row("scope/children", 1000, "tasks").on(&[Async], async_scope).on(&[Fiber], fiber_scope),
    ]
}

/// A task that does nothing, in the shortest way that its form has.
fn empty(form: Form, options: Builder) -> io::Result<TrialTask> {
    match form {
        Form::Step => Ok(options.spawn_step(|_| Ok(Step::Done))?),
        _ => form.spawn(options, ready(Ok(()))),
    }
}

fn batch(t: &Trial, options: impl Fn(usize) -> Builder) -> Nanos {
    let mut tasks = Vec::with_capacity(t.size);
    t.runtime.block_on(async {
        let watch = Stopwatch::start();
        for index in 0..t.size {
            tasks.push(empty(t.form, options(index))?);
        }
        for task in tasks {
            task.await??;
        }
        watch.each(t.size)
    })
}

/// Keeps `BYTES` across a wait.
async fn holding<const BYTES: usize>() -> io::Result<()> {
    let buffer = [1_u8; BYTES];
    task::yield_now().await;
    assert_eq!(black_box(&buffer)[BYTES - 1], 1);
    Ok(())
}

fn large<const USUAL: usize, const LARGE: usize>(t: &Trial) -> Nanos {
    ensure!(
        [USUAL, LARGE].contains(&(t.size * KIB)),
        "a future's size is fixed when it is compiled"
    );
    #[inline(never)]
    fn spawn<const BYTES: usize>(form: Form) -> io::Result<TrialTask> {
        form.spawn(Builder::new(), holding::<BYTES>())
    }
    let spawn = if t.size * KIB == USUAL { spawn::<USUAL> } else { spawn::<LARGE> };
    t.runtime.block_on(repeat(50, async |_| Ok(spawn(t.form)?.await?.is_ok())))
}

/// A fixed capacity with four small task slots and one large one.
fn fixed() -> runtime::Builder {
    let capacity = Capacity::new().tasks(4, 512).tasks(1, 8 * KIB).scratch(8, 8 * KIB);
    runtime::Builder::new().capacity(capacity.stacks(5, 64 * KIB)).stack_size(64 * KIB)
}

/// The first `large` producers need the only large slot, which is occupied until the rest are done.
fn when_room(t: &Trial, large: usize) -> Nanos {
    async fn produce<const BYTES: usize>(form: Form) -> io::Result<()> {
        let (options, load) = (Builder::new(), [1_u8; BYTES]);
        let body = async move {
            holding::<1>().await?;
            black_box(&load);
            io::Result::Ok(())
        };
        match form {
            Async => options.spawn_when_room(body).await,
            Fiber => options.spawn_fiber_when_room(|| fiber::wait(body)?).await,
            _ => options.spawn_step_when_room(waiting_on(body)).await,
        }?
        .await?
    }
    t.runtime.block_on(task::scope(async |scope| {
        let padding = [0_u8; 4 * KIB];
        let blocker = onbeat::spawn(async move { black_box((pending::<()>().await, &padding)).0 })?;
        let watch = Stopwatch::start();
        let large: Vec<_> =
            (0..large).map(|_| scope.spawn(Box::pin(produce::<KIB>(t.form)))).collect();
        let small: Vec<_> =
            (large.len()..t.size).map(|_| scope.spawn(produce::<1>(t.form))).collect();
        for producer in small {
            producer.await??;
        }
        blocker.cancel();
        ensure!(blocker.await.is_err());
        for producer in large {
            producer.await??;
        }
        watch.each(t.size)
    }))
}

/// Times filling a group and joining it. `join` returns how many tasks it saw finish.
fn group(t: &Trial, join: impl AsyncFnOnce(Group<io::Result<()>>) -> usize) -> Nanos {
    t.runtime.block_on(async {
        let (watch, mut group) = (Stopwatch::start(), Group::new());
        for _ in 0..t.size {
            let member = empty(t.form, Builder::new())?;
            group.spawn_with(|| Ok(member))?;
        }
        ensure!(join(group).await == t.size);
        watch.each(t.size)
    })
}

fn bounded(t: &Trial) -> Nanos {
    let mut group = Group::bounded(t.size);
    t.runtime.block_on(repeat(10 * t.size, async |_| {
        group.room().await;
        let member = empty(t.form, Builder::new())?;
        group.spawn_with(|| Ok(member))?;
        Ok(group.try_join_next().is_none_or(|joined| joined.is_ok()))
    }))
}

/// Each task owns a group with the next. The first ends only after the last.
fn nested_groups(t: &Trial) -> Nanos {
    fn nest(depth: usize) -> futures_lite::future::BoxedLocal<io::Result<()>> {
        Box::pin(async move {
            let mut group = Group::new();
            if depth > 1 {
                group.spawn(nest(depth - 1))?;
            }
            pending().await
        })
    }
    let watch = Stopwatch::start();
    let first = t.runtime.spawn(nest(t.size))?;
    t.runtime.run_until_idle();
    ensure!(t.runtime.counts().live == t.size);
    first.cancel();
    ensure!(t.runtime.block_on(first).is_err() && t.runtime.counts().live == 0);
    watch.each(t.size)
}

fn async_scope(t: &Trial) -> Nanos {
    let mut marks = vec![false; t.size];
    let watch = Stopwatch::start();
    t.runtime.block_on(task::scope(async |scope| {
        for mark in &mut marks {
            _ = scope.spawn(async { *mark = true });
        }
    }));
    ensure!(!marks.contains(&false));
    watch.each(t.size)
}

fn fiber_scope(t: &Trial) -> Nanos {
    let mut marks = vec![false; t.size];
    let watch = Stopwatch::start();
    let parent = t.runtime.spawn_fiber(move || {
        fiber::scope(|scope| {
            marks.iter_mut().try_for_each(|mark| scope.spawn_fiber(|| *mark = true).map(drop))
        })??;
        assert!(!marks.contains(&false));
        Ok(())
    })?;
    t.runtime.run();
    ensure_succeeded(vec![parent])?;
    watch.each(t.size)
}
