//! Work that crosses threads. Only the calling thread's time counts.

use std::future::ready;

use anyhow::{Result, anyhow, ensure};
use onbeat::blocking;
use onbeat::pool::Pool;
use onbeat::runtime::{Builder, RemoteJoinHandle, Spawner};
use onbeat::step::Step;
use onbeat::sync::remote;

use crate::sweep::c;
use crate::sweep::row::{Row, row};
use crate::sweep::trial::Form::{self, Async, CFiber, CStep, Fiber};
use crate::sweep::trial::{MANY, Nanos, Stopwatch, Trial, repeat};

pub fn rows() -> Vec<Row> {
    let large_queue = || Builder::new().command_capacity(1024);
    vec![
        // The runtime's own thread sends these, so both sides count.
        row("handle/spawn-and-join", 100, "at once")
            .runtime(large_queue)
            .rust(|t| spawns(t, &t.runtime.handle())),
        row("handle/post", 100, "at once")
            .runtime(large_queue)
            .on(&[Async], posts)
            .on(&[CStep], c::post),
        row("pool/spawn-and-join", 10, "at once")
            .rust(|t| spawns(t, Pool::new(1)?.handle()))
            .on(&[CFiber], c::pool_run),
        row("blocking/spawn", 10, "at once")
            .rust(|t| t.time_single(jobs))
            .on(&[CFiber], c::run_blocking),
        row("remote-channel/stream", 100, "places").rust(|t| t.time_single(stream)),
    ]
}

fn send(form: Form, spawner: &Spawner) -> Result<RemoteJoinHandle<std::io::Result<()>>> {
    match form {
        Async => spawner.spawn(ready(Ok(()))).ok(),
        Fiber => spawner.spawn_fiber(|| Ok(())).ok(),
        _ => spawner.spawn_step(|_| Ok(Step::Done)).ok(),
    }
    .ok_or_else(|| anyhow!("the work was refused"))
}

fn spawns(t: &Trial, spawner: &Spawner) -> Nanos {
    let nanos = t.runtime.block_on(repeat(10, async |_| {
        for task in (0..t.size).map(|_| send(t.form, spawner)).collect::<Result<Vec<_>>>()? {
            task.await??;
        }
        Ok(true)
    }));
    Ok(nanos? / t.size as f64)
}

fn posts(t: &Trial) -> Nanos {
    thread_local!(static CALLS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
    let (handle, watch) = (t.runtime.handle(), Stopwatch::start());
    ensure!((0..t.size).all(|_| handle.post(|| CALLS.set(CALLS.get() + 1)).is_ok()));
    t.runtime.run_until_idle();
    ensure!(CALLS.take() == t.size);
    watch.each(t.size)
}

async fn jobs(count: usize) -> Nanos {
    let watch = Stopwatch::start();
    let jobs =
        (0..count).map(|index| blocking::spawn(move || index)).collect::<Result<Vec<_>, _>>()?;
    for (index, job) in jobs.into_iter().enumerate() {
        ensure!(job.await? == index);
    }
    watch.each(count)
}

async fn stream(capacity: usize) -> Nanos {
    let (tx, rx) = remote::channel(capacity);
    let sender =
        std::thread::spawn(move || (0..MANY).all(|number| tx.send_blocking(number).is_ok()));
    let nanos = repeat(MANY, async |number| Ok(rx.recv().await? == number)).await?;
    ensure!(sender.join().is_ok_and(|sent| sent));
    Ok(nanos)
}
