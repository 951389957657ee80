//! Yielding, changing priority, task-local values and fiber stacks.

use std::cell::Cell;
use std::future::pending;
use std::hint::black_box;
use std::io;

use anyhow::ensure;
use onbeat::step::Step;
use onbeat::task::{self, Builder, LocalKey};
use onbeat::{fiber, time};

use crate::sweep::c;
use crate::sweep::row::{Row, row};
use crate::sweep::trial::Form::{self, CFiber, Fiber};
use crate::sweep::trial::{
    HOUR, MANY, Nanos, Stopwatch, Trial, TrialTask, level, plain, repeat, repeat_now, scattered,
};

pub fn rows() -> Vec<Row> {
    let yielding = |name: &str, options: fn(usize) -> Builder| {
        row(format!("yield/{name}"), 100, "tasks").rust(move |t| yields(t, options))
    };
    vec![
        yielding("plain", plain).c(c::yields),
        yielding("eight-levels", |index| Builder::new().priority(level(index))).c(c::yield_levels),
        yielding("deadlines", |index| Builder::new().deadline(HOUR + scattered(index))),
        row("yield/new-deadline", 1000, "tasks").rust(|t| {
            let start = time::now() + HOUR;
            t.time_concurrent(plain, async move |index| {
                task::set_deadline(Some(start + scattered(index)));
                task::yield_now().await;
            })
        }),
        row("yield/deep-stack", 100, "frames").on(&[Fiber], deep_stack),
        row("task/checkpoint", 10, "tasks")
            .rust(|t| t.time_concurrent(plain, async |_| task::checkpoint().await))
            .on(&[CFiber], c::checkpoint),
        row("task/set-priority", 1000, "tasks").rust(set_priority).c(c::set_priority),
        row("task/wake", 1000, "tasks").on(&[Form::Step], wake),
        row("task/local", 3, "keys").rust(|t| t.time_single(locals)),
        row("task/first-local", 1000, "tasks").rust(|t| {
            let watch = Stopwatch::start();
            let body = async |_| Ok(KEYS[0].with(|uses| assert_eq!(uses.replace(1), 0)));
            t.finish(t.spawn_each(plain, body)?)?;
            watch.each(t.size)
        }),
        row("fiber/shield", 10, "deep").on(&[Fiber], |t| t.time_single(shields)),
    ]
}

/// Each form yields in its own way.
fn yields(t: &Trial, options: fn(usize) -> Builder) -> Nanos {
    let turns = t.turns();
    let spawn = |index| -> io::Result<TrialTask> {
        let (options, mut left) = (options(index), turns);
        Ok(match t.form {
            Fiber => {
                options.spawn_fiber(move || (0..turns).try_for_each(|_| Ok(fiber::yield_now()?)))
            }
            Form::Step => options.spawn_step(move |_| {
                left -= 1;
                Ok(if left > 0 { Step::Yield } else { Step::Done })
            }),
            _ => options.spawn(async move {
                for _ in 0..turns {
                    task::yield_now().await;
                }
                Ok(())
            }),
        }?)
    };
    t.finish(t.runtime.enter(|| (0..t.size).map(spawn).collect::<io::Result<_>>())?)
}

/// Ten fibers yield from under frames of about 200 bytes.
fn deep_stack(t: &Trial) -> Nanos {
    #[inline(never)]
    fn descend(frames: usize) -> io::Result<()> {
        let frame = black_box([0_u8; 160]);
        match frames {
            0 => (0..MANY / 10).try_for_each(|_| Ok(fiber::yield_now()?)),
            _ => {
                descend(frames - 1)?;
                // Using the frame afterwards prevents a tail call.
                black_box(&frame);
                Ok(())
            }
        }
    }
    let frames = t.size;
    let spawn = |_| Builder::new().stack_size(1 << 20).spawn_fiber(move || descend(frames));
    let fibers = t.runtime.enter(|| (0..10).map(spawn).collect::<Result<_, _>>())?;
    let watch = Stopwatch::start();
    t.finish(fibers)?;
    watch.each(MANY)
}

fn set_priority(t: &Trial) -> Nanos {
    let tasks = t.spawn_each(plain, |_| pending())?;
    let nanos = t.runtime.enter(|| {
        repeat_now(MANY, |index| {
            let (task, priority) = (tasks[index % t.size].task(), level(index + index / t.size));
            task.set_priority(priority)?;
            Ok(task.priority()? == priority)
        })
    });
    t.runtime.cancel_all();
    t.runtime.run();
    nanos
}

fn wake(t: &Trial) -> Nanos {
    let step = |cx: &mut onbeat::step::Context<'_>| {
        Ok(if cx.was_woken() { Step::Done } else { Step::Wait })
    };
    let tasks = (0..t.size).map(|_| t.runtime.spawn_step(step)).collect::<Result<Vec<_>, _>>()?;
    t.runtime.run_until_idle();
    ensure!(t.runtime.counts().blocked == t.size);
    let watch = Stopwatch::start();
    t.runtime.enter(|| tasks.iter().try_for_each(|task| task.task().wake()))?;
    t.finish(tasks)?;
    watch.each(t.size)
}

static KEYS: [LocalKey<Cell<usize>>; 30] = [const { LocalKey::new(Cell::default) }; _];

async fn locals(keys: usize) -> Nanos {
    let keys = &KEYS[..keys];
    let mut round = keys.iter().cycle();
    let nanos = repeat(MANY, async |_| {
        Ok(round.next().map(|key| key.with(|uses| uses.update(|uses| uses + 1))).is_some())
    })
    .await;
    ensure!(keys.iter().map(|key| key.with(Cell::get)).sum::<usize>() == MANY);
    nanos
}

/// The operation is one shield, with a yield in the innermost.
async fn shields(depth: usize) -> Nanos {
    fn nest(depth: usize) -> bool {
        if depth == 0 { fiber::yield_now().is_ok() } else { fiber::shield(|| nest(depth - 1)) }
    }
    Ok(repeat_now(MANY / depth, |_| Ok(nest(black_box(depth))))? / depth as f64)
}
