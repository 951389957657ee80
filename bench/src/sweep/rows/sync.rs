//! The synchronisation primitives in steady use.

use std::hint::black_box;
use std::rc::Rc;

use anyhow::ensure;
use onbeat::step::Step;
use onbeat::sync::{self, Counter, Event, Semaphore, oneshot, remote, watch};
use onbeat::task::{self, Builder, CancelToken};

use crate::sweep::c;
use crate::sweep::row::{Row, row};
use crate::sweep::trial::Form::{self, CFiber};
use crate::sweep::trial::{MANY, Nanos, Stopwatch, Trial, level, plain, repeat};

/// A row in which one task cycles through objects that no other task uses.
fn uncontended<S: 'static>(
    name: &str,
    make: fn() -> S,
    operation: impl AsyncFn(&mut S, usize) -> anyhow::Result<bool> + Copy + 'static,
) -> Row {
    row(format!("uncontended/{name}"), 100, "objects").rust(move |t| {
        t.time_single(|size| async move {
            let (mut objects, mut next) = ((0..size).map(|_| make()).collect::<Vec<_>>(), 0);
            repeat(MANY, async |index| {
                next = if next + 1 == size { 0 } else { next + 1 };
                operation(&mut objects[next], index).await
            })
            .await
        })
    })
}

pub fn rows() -> Vec<Row> {
    vec![
        uncontended("mutex", sync::Mutex::<usize>::default, async |mutex, _| {
            let _guard = mutex.lock().await;
            Ok(mutex.try_lock().is_none())
        }),
        uncontended(
            "semaphore",
            || Semaphore::new(0),
            async |semaphore, _| {
                semaphore.signal(1);
                Ok(semaphore.try_consume(1))
            },
        )
        .on(&[CFiber], c::semaphore_try),
        uncontended(
            "channel",
            || sync::channel(1),
            async |(tx, rx), index| {
                tx.send(index).await?;
                Ok(rx.recv().await? == index)
            },
        ),
        uncontended(
            "channel-reserve",
            || sync::channel(1),
            async |(tx, rx), index| {
                tx.reserve().await?.send(index)?;
                Ok(rx.try_recv()? == index)
            },
        ),
        uncontended(
            "remote-channel",
            || remote::channel(1),
            async |(tx, rx), index| {
                tx.send(index).await?;
                Ok(rx.recv().await? == index)
            },
        ),
        uncontended(
            "watch",
            || watch::channel(0),
            async |(tx, rx), index| {
                tx.send(index)?;
                rx.changed().await?;
                Ok(*rx.borrow() == index)
            },
        ),
        uncontended("event", Event::auto_reset, async |event, _| {
            event.set();
            event.wait().await;
            Ok(!event.is_set())
        }),
        uncontended("counter", Counter::default, async |counter, _| {
            drop(black_box(counter.guard()));
            counter.wait_zero().await;
            Ok(counter.value() == 0)
        }),
        uncontended(
            "new-oneshot",
            || (),
            async |(), index| {
                let (tx, rx) = black_box(oneshot::channel());
                tx.send(index)?;
                Ok(rx.await? == index)
            },
        ),
        uncontended(
            "new-channel",
            || (),
            async |(), _| Ok(black_box(sync::channel::<usize>(16)).0.is_empty()),
        ),
        uncontended("child-token", CancelToken::new, async |token, _| {
            let child = token.child();
            Ok(child.run_until_cancelled(async {}).await.is_some())
        }),
        row("contended/channel-round-trip", 1, "pairs").rust(round_trips),
        row("contended/semaphore", 100, "tasks")
            .rust(|t| hand_offs(t, plain))
            .on(&[Form::Step], step_hand_offs)
            .c(c::semaphore_hand_off),
        row("contended/semaphore-eight-levels", 100, "tasks")
            .rust(|t| hand_offs(t, |index| Builder::new().priority(level(index)))),
        row("token/cancel-chain", 1000, "deep").on(&[Form::Async], token_chain),
    ]
}

fn round_trips(t: &Trial) -> Nanos {
    let turns = t.turns();
    t.finish(t.spawn_each(plain, |_| {
        let ((request_tx, request_rx), (reply_tx, reply_rx)) = (sync::channel(1), sync::channel(1));
        let echo = t.form.spawn(Builder::new(), async move {
            while let Ok(number) = request_rx.recv().await {
                reply_tx.send(number).await?;
            }
            Ok(())
        });
        async move {
            for turn in 0..turns {
                request_tx.send(turn).await?;
                assert_eq!(reply_rx.recv().await?, turn);
            }
            drop(request_tx);
            echo?.await?
        }
    })?)
}

/// The holder yields, so all the others wait.
fn hand_offs(t: &Trial, options: fn(usize) -> Builder) -> Nanos {
    let semaphore = Rc::new(Semaphore::new(1));
    t.time_concurrent(options, async move |_| {
        let _permit = semaphore.acquire().await;
        task::yield_now().await;
        assert_eq!(semaphore.value(), 0);
    })
}

fn step_hand_offs(t: &Trial) -> Nanos {
    let semaphore = Rc::new(Semaphore::new(1));
    let spawn = |_| {
        let (semaphore, mut held, mut left) = (Rc::clone(&semaphore), None, t.turns());
        t.runtime.spawn_step(move |cx| {
            drop(held.take());
            held = cx.permit();
            if held.is_some() {
                left -= 1;
                return Ok(if left == 0 { Step::Done } else { Step::Yield });
            }
            Ok(cx.wait_semaphore(&semaphore, 1).map(|()| Step::Wait)?)
        })
    };
    t.finish((0..t.size).map(spawn).collect::<Result<_, _>>()?)
}

fn token_chain(t: &Trial) -> Nanos {
    let (watch, root) = (Stopwatch::start(), CancelToken::new());
    let leaf = (0..t.size).fold(root.clone(), |token, _| token.child());
    root.cancel();
    ensure!(leaf.is_cancelled());
    drop(leaf);
    watch.each(t.size)
}
