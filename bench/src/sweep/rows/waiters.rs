//! Thousands of tasks that wait on one object. The operation is two polls of one task: the first,
//! in which it begins to wait, and the last, after it is released or cancelled.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use anyhow::{Result, ensure};
use futures_lite::AsyncReadExt;
use onbeat::net::UnixStream;
use onbeat::sync::{self, Counter, Event, Mutex, Semaphore, remote, watch};
use onbeat::task::{Builder, CancelToken};

use crate::sweep::c;
use crate::sweep::row::{Row, row};
use crate::sweep::trial::Form::{Async, Fiber, Step};
use crate::sweep::trial::{
    HOUR, Nanos, Order, Stopwatch, Trial, ensure_succeeded, plain, scattered,
};

const WAITERS: usize = 500;

pub fn rows() -> Vec<Row> {
    let semaphore = |_| Ok(Semaphore::new(0));
    let consume = async |semaphore: &Semaphore| Ok(semaphore.consume(1).await);
    let signal = |semaphore: &Semaphore, count| Ok(semaphore.signal(count));
    let with_deadline = |index| Builder::new().deadline(HOUR + scattered(index));
    let pair = |_| UnixStream::pair();
    let fill =
        |(_, far): &(_, UnixStream), count| Ok(assert_eq!(far.try_write(&vec![1; count])?, count));

    let [release, oldest, newest, shuffled] =
        waiter_rows("semaphore", plain, semaphore, consume, signal);
    let mut rows = vec![
        row("waiters/semaphore-each-destroyed", WAITERS, "tasks").c(c::semaphore_destroy),
        release.c(c::semaphore_release),
        oldest.c(c::cancel_oldest),
        newest.c(c::cancel_newest),
        shuffled.c(c::cancel_shuffled),
    ];
    let others = [
        waiter_rows("semaphore-deadlines", with_deadline, semaphore, consume, signal),
        waiter_rows(
            "mutex",
            plain,
            // A guard borrows its mutex, so that is leaked.
            |_| {
                let mutex: &Mutex<()> = Box::leak(Box::default());
                Ok((mutex, Cell::new(mutex.try_lock())))
            },
            async |(mutex, _)| Ok(drop(mutex.lock().await)),
            |(_, guard), _| Ok(drop(guard.take())),
        ),
        waiter_rows(
            "event",
            plain,
            |_| Ok(Event::manual()),
            async |event| Ok(event.wait().await),
            |event, _| Ok(event.set()),
        ),
        waiter_rows(
            "counter",
            plain,
            |_| Ok(Counter::new(1)),
            async |counter| Ok(counter.wait_zero().await),
            |counter, _| Ok(counter.sub(1)),
        ),
        waiter_rows(
            "watch",
            plain,
            |_| Ok(watch::channel(0)),
            async |(_, rx)| Ok(rx.clone().changed().await?),
            |(tx, _), _| Ok(tx.send(1)?),
        ),
        waiter_rows(
            "channel-recv",
            plain,
            |count| Ok(sync::channel(count)),
            async |(_, rx)| Ok(rx.recv().await?),
            |(tx, _), count| (0..count).try_for_each(|_| Ok(tx.try_send(())?)),
        ),
        waiter_rows(
            "channel-send",
            plain,
            |_| Ok(sync::channel(1)).and_then(|(tx, rx)| Ok(tx.try_send(()).map(|()| (tx, rx))?)),
            async |(tx, rx)| {
                tx.send(()).await?;
                Ok(rx.try_recv()?)
            },
            |(_, rx), _| Ok(rx.try_recv()?),
        ),
        waiter_rows(
            "remote-recv",
            plain,
            |count| Ok(remote::channel(count)),
            async |(_, rx)| Ok(rx.recv().await?),
            |(tx, _), count| (0..count).try_for_each(|_| Ok(tx.try_send(())?)),
        ),
        waiter_rows(
            "token",
            plain,
            |_| Ok(CancelToken::new()),
            async |token| Ok(token.cancelled().await),
            |token, _| Ok(token.cancel()),
        ),
        waiter_rows(
            "socket-read",
            plain,
            pair,
            async |(near, _)| near.read_exact(&mut [0]).await,
            fill,
        ),
        waiter_rows(
            "socket-poll-read",
            plain,
            pair,
            async |(near, _)| AsyncReadExt::read_exact(&mut &*near, &mut [0]).await,
            fill,
        ),
        waiter_rows(
            "borrowed-descriptor",
            plain,
            pair,
            async |(near, _)| onbeat::io::readable(near).await,
            fill,
        ),
    ];
    rows.extend(others.into_iter().flatten());
    rows
}

/// The rows of one kind of object. `make` and `release` are given the number of waiters.
fn waiter_rows<S: 'static>(
    name: &str,
    options: fn(usize) -> Builder,
    make: fn(usize) -> io::Result<S>,
    wait: impl AsyncFn(&S) -> io::Result<()> + Copy + 'static,
    release: fn(&S, usize) -> io::Result<()>,
) -> [Row; 4] {
    let workload = move |t: &Trial, cancel: Option<Order>| -> Nanos {
        let object = Rc::new(t.runtime.enter(|| make(t.size))?);
        let mut tasks = t.spawn_each(options, |_| {
            let object = Rc::clone(&object);
            async move { wait(&object).await }
        })?;
        if let Some(order) = cancel {
            order.arrange(&mut tasks);
        }
        let watch = Stopwatch::start();
        t.runtime.run_until_idle();
        ensure!(t.runtime.counts().blocked == t.size);
        t.runtime.enter(|| match cancel {
            Some(_) => {
                for task in &tasks {
                    task.cancel();
                }
                Ok(())
            }
            None => release(&object, t.size),
        })?;
        t.runtime.run();
        let nanos = watch.each(t.size);
        if cancel.is_some() { ensure_cancelled(tasks) } else { ensure_succeeded(tasks) }.and(nanos)
    };
    let named = |end: String| row(format!("waiters/{name}-{end}"), WAITERS, "tasks");
    let [oldest, newest, shuffled] = Order::NAMED.map(|(order, word)| {
        // The cancellation order affects the object and not the task form, so only one order is run
        // in every form.
        let forms = if let Order::Shuffled = order { &[Async, Fiber, Step][..] } else { &[Async] };
        named(format!("cancel-{word}")).on(forms, move |t| workload(t, Some(order)))
    });
    [named("release".into()).rust(move |t| workload(t, None)), oldest, newest, shuffled]
}

fn ensure_cancelled(tasks: Vec<crate::sweep::trial::TrialTask>) -> Result<()> {
    for mut task in tasks {
        ensure!(match task.try_join() {
            Some(Ok(Err(error))) => onbeat::io::is_cancelled(&error),
            Some(Err(error)) => error.is_cancelled(),
            _ => false,
        });
    }
    Ok(())
}
