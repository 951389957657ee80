//! Cancelling through tokens, and cancelling everything.

use std::thread;

use onbeat::task::{self, Builder, CancelToken};
use onbeat::time;

use crate::support::*;

fn under(token: &CancelToken) -> Builder {
    Builder::new().cancel_on(token)
}

#[test]
fn a_token_cancels_its_descendants_but_not_its_parent_or_siblings() {
    on_virtual_clock(|form| async move {
        let root = CancelToken::new();
        let (branch, sibling) = (root.child(), root.child());
        let leaf = branch.child().child();
        let tasks =
            [&root, &sibling, &branch, &leaf].map(|it| form.spawn_with(under(it), hold(())));
        settle().await;
        branch.cancel();
        settle().await;
        assert_eq!(tasks.each_ref().map(Handle::is_finished), [false, false, true, true]);
        assert!(leaf.is_cancelled() && branch.child().is_cancelled() && !root.is_cancelled());
        drop(sibling);
        root.cancel();
        for task in tasks {
            join_cancelled(task).await;
        }
    });
}

#[test]
fn a_task_under_a_cancelled_token_never_starts() {
    on_virtual_clock(|form| async move {
        let token = CancelToken::new();
        token.cancel();
        join_cancelled(form.spawn_with(under(&token), async { panic!("it started") })).await;
        assert_eq!(token.run_until_cancelled(async { 7 }).await, None);
    });
}

#[test]
fn a_token_does_not_reach_the_task_that_took_the_place_of_its_own() {
    on_virtual_clock(|form| async move {
        let token = CancelToken::new();
        join(form.spawn_with(under(&token), async {})).await;
        let next = form.spawn(time::sleep(MS));
        token.cancel();
        join(next).await;
    });
}

#[test]
fn another_thread_cancels_tasks_whose_values_are_dropped_on_their_own() {
    on_real_clock(|form| async move {
        let (token, log) = (CancelToken::new(), Log::new());
        let value = on_drop(move || log.push(thread::current().id()));
        let (task, waited) = (form.spawn_with(under(&token.child()), hold(value)), token.clone());
        task::yield_now().await;
        let canceller = thread::spawn(move || token.cancel());
        waited.cancelled().await;
        join_cancelled(task).await;
        canceller.join().unwrap();
        assert_eq!(log.take(), [thread::current().id()]);
    });
}

#[test]
fn a_cancel_that_races_spawns_and_new_children_misses_none() {
    let runtime = real_runtime();
    for _ in 0..100 {
        let token = CancelToken::new();
        thread::scope(|threads| {
            threads.spawn(|| token.cancel());
            threads.spawn(|| futures_lite::future::block_on(token.child().cancelled()));
            for index in 0..30 {
                runtime.enter(|| Form::nth(index).spawn_with(under(&token.child()), hold(())));
            }
            runtime.run();
        });
        assert_eq!(runtime.counts().live, 0);
    }
}

#[test]
fn completion_beats_the_token() {
    on_virtual_clock(|form| async move {
        let (token, (tx, rx)) = (leak(CancelToken::new()), onbeat::sync::oneshot::channel());
        let stopped =
            form.spawn(async { assert!(token.run_until_cancelled(hold(())).await.is_none()) });
        form.spawn(async {
            token.cancel();
            tx.send(7).unwrap();
        });
        assert_eq!(token.run_until_cancelled(rx).await, Some(Ok(7)));
        join(stopped).await;
    });
}

#[test]
fn a_family_deeper_than_any_stack_is_cancelled_and_dropped() {
    let root = CancelToken::new();
    let leaf = (0..200_000).fold(root.clone(), |parent, _| parent.child());
    root.cancel();
    assert!(leaf.is_cancelled());
}

#[test]
fn the_runtime_works_as_before_after_everything_is_cancelled() {
    each_form(|form| {
        let runtime = virtual_runtime();
        let started = form.spawn_on(&runtime, hold(()));
        runtime.run_until_idle();
        let new = form.spawn_on(&runtime, hold(()));
        runtime.cancel_all();
        let later = form.spawn_on(&runtime, time::sleep(MS));
        runtime.block_on(async {
            join_cancelled(started).await;
            join_cancelled(new).await;
            join(later).await;
        });
    });
}

#[test]
fn a_task_that_cancels_all_goes_too_but_the_root_stays() {
    each_form(|form| {
        virtual_runtime().block_on(async {
            let other = form.spawn(hold(()));
            join_cancelled(form.spawn(async {
                task::cancel_all();
                hold(()).await;
            }))
            .await;
            join_cancelled(other).await;
        });
    });
    assert_mentions(panic_message(task::cancel_all), "cancel_all");
}
