//! Values of which each task has its own.

use std::any::Any;
use std::cell::Cell;

use onbeat::task::{self, AccessError};
use onbeat::{fiber, task_local};

use crate::support::*;

task_local! {
    static NUMBER: Cell<usize> = Cell::new(0);
    static TWIN: Cell<usize> = Cell::new(0);
    static KEPT: Cell<Option<Box<dyn Any>>> = Cell::new(None);
}

fn keep(value: impl Any) {
    KEPT.with(|kept| kept.set(Some(Box::new(value))));
}

#[test]
fn each_task_starts_afresh_and_keeps_its_own_across_waits() {
    on_virtual_clock(|_| async {
        NUMBER.with(|number| number.set(99));
        for _reusing_their_memory in 0..2 {
            let tasks = (1..=6).map(|index| {
                Form::nth(index).spawn(async move {
                    assert_eq!(NUMBER.with(|number| number.replace(index)), 0);
                    task::yield_now().await;
                    assert_eq!((NUMBER.with(Cell::get), TWIN.with(Cell::get)), (index, 0));
                })
            });
            join_all(Vec::from_iter(tasks)).await;
        }
        assert_eq!(NUMBER.with(Cell::get), 99);
    });
}

#[test]
fn a_fiber_may_suspend_while_it_uses_one() {
    in_fiber(|| {
        NUMBER.with(|number| {
            number.set(1);
            let other = fiber::spawn(|| NUMBER.with(|number| number.replace(2))).unwrap();
            assert_eq!((fiber::wait(other).unwrap().unwrap(), number.get()), (0, 1));
        });
    });
}

#[test]
fn values_are_dropped_before_the_handle_resolves_however_the_task_ends() {
    on_virtual_clock(|form| async move {
        let log = Log::new();
        join(form.spawn(async move { keep(log.on_drop("returned")) })).await;
        let cancelled = form.spawn(async move {
            keep(log.on_drop("cancelled"));
            hold(()).await
        });
        settle().await;
        cancelled.cancel();
        join_cancelled(cancelled).await;
        let panicked = form.spawn(async move {
            keep(log.on_drop("panicked"));
            panic!("boom")
        });
        assert!(panicked.await.is_err());
        assert_eq!(log.take(), ["returned", "cancelled", "panicked"]);
    });
}

#[test]
fn the_future_of_block_on_has_its_own_for_that_call() {
    let (runtime, log) = (virtual_runtime(), Log::new());
    runtime.block_on(async { keep(log.on_drop("dropped")) });
    assert_eq!(log.take(), ["dropped"]);
    assert_eq!(runtime.enter(|| NUMBER.try_with(Cell::get)), Err(AccessError::NoTask));
    assert_mentions(panic_message(|| NUMBER.with(Cell::get)), "outside a task");
}

#[test]
fn a_destructor_sees_older_values_may_spawn_and_may_panic() {
    each_form(|form| {
        let ((runtime, panics), log) = (hooked_runtime(), Log::new());
        run_as(form, &runtime, async move {
            NUMBER.with(|number| number.set(7));
            keep(on_drop(move || {
                log.push(NUMBER.try_with(Cell::get));
                log.push(TWIN.try_with(Cell::get));
                form.spawn(async move { log.push(NUMBER.try_with(Cell::get)) });
                panic!("boom");
            }));
        });
        runtime.run();
        assert_eq!(log.take(), [Ok(7), Err(AccessError::Destroyed), Ok(0)]);
        assert_eq!(panics.take(), ["task panicked: boom"]);
    });
}
