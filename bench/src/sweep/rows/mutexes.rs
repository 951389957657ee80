//! Mutexes with priority inheritance.

use std::rc::Rc;

use anyhow::ensure;
use onbeat::Priority;
use onbeat::sync::{Event, Mutex};
use onbeat::task::{self, Builder};

use crate::sweep::row::{Row, row};
use crate::sweep::trial::{
    FEW, HOUR, Nanos, Order, Stopwatch, Trial, ensure_succeeded, level, plain, repeat_now,
    scattered,
};

pub fn rows() -> Vec<Row> {
    let contended = |name: &str, options: fn(usize) -> Builder| {
        row(format!("mutex/{name}"), 100, "tasks").rust(move |t| hand_offs(t, options))
    };
    let mut rows = vec![
        contended("hand-off", plain),
        contended("eight-levels", |index| Builder::new().priority(level(index))),
        contended("deadlines", |index| Builder::new().deadline(HOUR + scattered(index))),
        row("mutex/chain-link", 100, "links").rust(chain),
    ];
    rows.extend(Order::NAMED.map(|(order, name)| {
        row(format!("mutex/hold-many-unlock-{name}"), 100, "locks")
            .rust(move |t| hold_many(t, order))
    }));
    rows
}

fn hand_offs(t: &Trial, options: fn(usize) -> Builder) -> Nanos {
    let mutex = Rc::new(Mutex::new(0));
    t.time_concurrent(options, async move |index| {
        let mut guard = mutex.lock().await;
        *guard = index;
        task::yield_now().await;
        assert_eq!(*guard, index);
    })
}

fn mutexes(count: usize) -> Rc<[Mutex<()>]> {
    (0..count).map(|_| Mutex::new(())).collect()
}

/// Each task holds a mutex and waits for the previous task's. The operation is the propagation of a
/// priority change through one link of that chain.
fn chain(t: &Trial) -> Nanos {
    let (locks, gate) = (mutexes(t.size), Rc::new(Event::manual()));
    let tasks = t.spawn_each(plain, |index| {
        let (locks, gate) = (Rc::clone(&locks), Rc::clone(&gate));
        async move {
            let _own = locks[index].lock().await;
            match index.checked_sub(1) {
                Some(before) => drop(locks[before].lock().await),
                None => gate.wait().await,
            }
            Ok(())
        }
    })?;
    t.runtime.run_until_idle();
    let nanos = repeat_now(FEW / 10, |turn| {
        let priority = [Priority::HIGH, Priority::NORMAL][turn % 2];
        t.runtime.enter(|| tasks[t.size - 1].task().set_priority(priority))?;
        // Inheriting a higher priority wakes a task, so the ready count shows how far the change
        // has propagated.
        let has_propagated = t.runtime.counts().ready == t.size || priority == Priority::NORMAL;
        t.runtime.run_until_idle();
        Ok(has_propagated)
    })?;
    gate.set();
    t.runtime.run();
    ensure_succeeded(tasks).and(Ok(nanos / t.size as f64))
}

/// One task holds all the mutexes, and each has a more urgent waiter.
fn hold_many(t: &Trial, order: Order) -> Nanos {
    let (locks, gate) = (mutexes(t.size), Rc::new(Event::manual()));
    let (held, opened) = (Rc::clone(&locks), Rc::clone(&gate));
    let holder = t.runtime.spawn(async move {
        let mut guards: Vec<_> = held.iter().filter_map(Mutex::try_lock).collect();
        order.arrange(&mut guards);
        opened.wait().await;
        Ok(())
    })?;
    t.runtime.run_until_idle();
    let urgent = |_| Builder::new().priority(Priority::HIGH);
    let mut tasks = t.spawn_each(urgent, |index| {
        let locks = Rc::clone(&locks);
        async move { Ok(drop(locks[index].lock().await)) }
    })?;
    tasks.push(holder);
    let watch = Stopwatch::start();
    t.runtime.run_until_idle();
    ensure!(t.runtime.counts().blocked == tasks.len());
    gate.set();
    t.finish(tasks)?;
    watch.each(t.size)
}
