//! Children that borrow from their parent.

use std::cell::Cell;
use std::mem::forget;

use futures_lite::future::poll_once;
use onbeat::fiber::{self, WaitError};
use onbeat::step::Step;
use onbeat::sync::{RecvError, channel};
use onbeat::task::{self, SpawnError};
use onbeat::{Priority, time};

use crate::support::*;

#[test]
fn the_children_of_an_async_scope_run_side_by_side_and_start_more() {
    on_virtual_clock(|_| async {
        let (start, mut parts, nested) = (time::now(), [1, 2, 3], Cell::new(false));
        let answer = task::scope(async |scope| {
            for part in &mut parts {
                scope.spawn(async move {
                    time::sleep(MS).await;
                    *part *= 10;
                });
            }
            let (inner, nested) = (scope.clone(), &nested);
            scope.spawn(async move { inner.spawn(async { nested.set(true) }).await }).await
        })
        .await;
        assert_eq!((answer, parts, nested.get()), (Ok(Ok(())), [10, 20, 30], true));
        assert_eq!(time::now() - start, MS);
    });
}

#[test]
fn an_async_scope_that_is_dropped_drops_its_children_and_one_that_is_forgotten_stops_them() {
    on_virtual_clock(|_| async {
        let log = Log::new();
        let start = |name| {
            Box::pin(task::scope(async move |scope| {
                scope.spawn(async move {
                    let _value = log.on_drop(name);
                    time::sleep(MS).await;
                    log.push("went on");
                });
            }))
        };
        let (mut dropped, mut forgotten) = (start("dropped"), start("forgotten"));
        assert!(poll_once(&mut dropped).await.or(poll_once(&mut forgotten).await).is_none());
        drop(dropped);
        forget(forgotten);
        time::sleep(HOUR).await;
        assert_eq!(log.take(), ["dropped"]);
    });
}

#[test]
fn an_async_scope_that_is_over_starts_nothing() {
    on_virtual_clock(|_| async {
        let escaped = task::scope(async |scope| scope).await;
        assert_eq!(escaped.spawn(async { 7 }).await, Err(RecvError));
    });
}

#[test]
fn busy_children_of_an_async_scope_let_other_tasks_run() {
    on_virtual_clock(|form| async move {
        let (other, (tx, rx)) = (form.spawn(async {}), channel(1));
        task::scope(async |scope| {
            scope.spawn(async { while tx.send(()).await.is_ok() {} });
            scope.spawn(async {
                for _ in 0..1000 {
                    rx.recv().await.unwrap();
                }
                assert!(other.is_finished());
                rx.close();
            });
        })
        .await;
    });
}

#[test]
fn a_fiber_scope_waits_for_tasks_of_every_form_even_if_their_handles_are_forgotten() {
    in_fiber(|| {
        let (mut parts, order) = ([0; 3], Log::new());
        let [a, b, c] = &mut parts;
        let scoped = fiber::scope(|scope| {
            forget(scope.spawn(async {
                time::sleep(MS).await;
                scope.spawn(async { *a = 1 }).unwrap();
            }));
            forget(scope.with(at(Priority::LOW)).spawn_fiber(|| {
                *b = 2;
                order.push("low");
            }));
            forget(scope.with(at(Priority::HIGH)).spawn_step(|_| {
                *c = 3;
                order.push("high");
                Ok(Step::Done)
            }));
        });
        assert_eq!((scoped, parts, order.take()), (Ok(()), [1, 2, 3], vec!["high", "low"]));
    });
}

#[test]
fn a_scoped_task_may_return_a_borrow() {
    in_fiber(|| {
        let text = String::from("borrowed");
        let word = fiber::scope(|scope| fiber::wait(scope.spawn(async { &text[..6] }).unwrap()));
        assert_eq!(word.unwrap().unwrap().unwrap(), "borrow");
    });
}

/// Starts a future, and a fiber that takes a millisecond to clean up.
fn start_lingerers<'scope>(scope: &'scope fiber::Scope<'scope, '_>, log: Log<&'static str>) {
    scope.spawn(hold(log.on_drop("future"))).unwrap();
    let linger = move || {
        fiber::wait(hold(())).unwrap_err();
        let _overridden = fiber::shield(|| fiber::wait(time::sleep(MS)));
        log.push("fiber");
    };
    scope.spawn_fiber(linger).unwrap();
    fiber::yield_now().unwrap();
}

#[test]
fn a_fiber_scope_that_times_out_is_cancelled_or_panics_outlasts_its_tasks() {
    in_fiber(|| {
        let log = Log::new();
        let timed = fiber::timeout(MS, || fiber::scope(|scope| start_lingerers(scope, log)));
        assert_eq!(timed.unwrap_err().0, Err(WaitError::TimedOut));
        assert_eq!(log.take(), ["future", "fiber"]);

        let panicking = || {
            fiber::scope(|scope| {
                start_lingerers(scope, log);
                panic!("boom")
            })
        };
        assert_eq!(
            (panic_message(panicking), log.take()),
            ("boom".into(), vec!["future", "fiber"])
        );

        let cancelled = fiber::scope(|scope| {
            start_lingerers(scope, log);
            task::current().unwrap().cancel().unwrap();
        });
        assert_eq!((cancelled, log.take()), (Err(WaitError::Cancelled), vec!["future", "fiber"]));
    });
}

#[test]
fn a_cancelled_fiber_scope_cancels_later_tasks_too_but_not_the_parent() {
    in_fiber(|| {
        let log = Log::new();
        let scoped = fiber::scope(|scope| {
            start_lingerers(scope, log);
            scope.cancel();
            scope.spawn_fiber(|| log.push("started")).unwrap();
        });
        assert_eq!((scoped, log.take()), (Ok(()), vec!["future", "fiber"]));
    });
}

#[test]
fn a_scoped_panic_goes_to_its_handle() {
    in_fiber(|| {
        let joined =
            fiber::scope(|scope| fiber::wait(scope.spawn_fiber(|| panic!("boom")).unwrap()));
        assert_mentions(joined.unwrap().unwrap().unwrap_err(), "boom");
    });
}

#[test]
fn dropping_the_runtime_ends_scoped_tasks_before_what_they_borrow() {
    let (runtime, log) = (real_runtime(), Log::new());
    let parent = runtime.spawn_fiber(move || {
        let _borrowed = log.on_drop("parent");
        fiber::scope(|scope| start_lingerers(scope, log))
    });
    runtime.run_until_idle();
    drop((parent, runtime));
    assert_eq!(log.take().last(), Some(&"parent"));
}

#[test]
fn a_parent_whose_scoped_fiber_never_ends_is_leaked_with_it() {
    in_child(|| {
        let (runtime, log) = (real_runtime(), Log::new());
        let stubborn = || {
            loop {
                let _ignored = fiber::wait(hold(()));
            }
        };
        let parent = runtime.spawn_fiber(move || {
            let _borrowed = log.on_drop("freed");
            fiber::scope(|scope| drop(scope.spawn_fiber(stubborn)))
        });
        runtime.run_until_idle();
        drop(runtime);
        assert!(parent.unwrap().is_finished() && log.take().is_empty());
    });
}

#[test]
fn a_fiber_scope_is_refused_where_it_could_not_wait() {
    assert_eq!(fiber::scope(|_| ()), Err(WaitError::NotInFiber));
    in_fiber(|| {
        let foreign = fiber::scope(|scope| real_runtime().enter(|| scope.spawn(async {}).err()));
        assert!(matches!(foreign, Ok(Some(SpawnError::NoRuntime))));
        let _guard = fiber::no_suspend();
        assert_eq!(fiber::scope(|_| ()), Err(WaitError::Forbidden));
    });
}
