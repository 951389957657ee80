//! `JoinHandle` and `TaskRef`: outputs, detaching and cancellation.

use std::future::pending;
use std::rc::Rc;

use futures_lite::future::poll_once;
use onbeat::task::{self, TaskError};
use onbeat::{Priority, fiber, time};

use crate::support::*;

#[test]
fn outputs_of_any_size_and_alignment_arrive_intact() {
    #[repr(align(4096))]
    struct Aligned(u8);

    real_runtime().block_on(async {
        assert_eq!(*onbeat::spawn(async { Rc::new(7) }).unwrap().await.unwrap(), 7);
        assert!(onbeat::spawn(async { [7_u8; 20_000] }).unwrap().await.unwrap() == [7; 20_000]);
        let aligned = onbeat::spawn(async {
            let value = Aligned(7);
            task::yield_now().await;
            ((&raw const value).addr() % 4096, value)
        });
        assert!(matches!(aligned.unwrap().await, Ok((0, Aligned(7)))));
    });
}

#[test]
fn try_join_gives_the_outcome_once_even_after_the_runtime_is_gone() {
    let runtime = real_runtime();
    let mut handle = runtime.spawn_fiber(|| "kept".to_owned()).unwrap();
    assert!(handle.try_join().is_none());
    runtime.run();
    drop(runtime);
    real_runtime().block_on(async { fiber::spawn(|| "other".to_owned()).unwrap().await.unwrap() });
    assert_eq!(handle.try_join().unwrap().unwrap(), "kept");
    assert!(handle.try_join().is_none() && handle.is_finished());
}

#[test]
fn an_output_that_nobody_takes_is_dropped_once() {
    let (runtime, log) = (real_runtime(), Log::new());
    drop(runtime.spawn(async move { log.on_drop("detached") }));
    let unread = runtime.spawn(async move { log.on_drop("unread") });
    runtime.run();
    assert_eq!(log.take(), ["detached"]);
    drop((unread, runtime));
    assert_eq!(log.take(), ["unread"]);
}

#[test]
fn a_task_cancelled_before_its_first_turn_never_runs() {
    on_virtual_clock(|form| async move {
        let log = Log::new();
        let value = log.on_drop("dropped");
        let handle = form.spawn(async move {
            log.push("ran");
            hold(value).await;
        });
        handle.cancel();
        assert!(handle.await.unwrap_err().is_cancelled());
        assert_eq!(log.take(), ["dropped"]);
    });
}

#[test]
fn a_cancelled_task_drops_its_values_before_its_handle_resolves() {
    on_virtual_clock(|form| async move {
        let log = Log::new();
        let handle = form.spawn(hold(log.on_drop("dropped")));
        settle().await;
        handle.cancel();
        handle.cancel();
        assert!(log.take().is_empty());
        join_cancelled(handle).await;
        assert_eq!(log.take(), ["dropped"]);
    });
}

#[test]
fn a_task_can_cancel_itself() {
    on_virtual_clock(|form| async move {
        let handle = form.spawn(async {
            task::current().unwrap().cancel().unwrap();
            pending().await
        });
        join_cancelled(handle).await;
    });
}

#[test]
fn cancelling_a_finished_task_keeps_its_output() {
    on_virtual_clock(|form| async move {
        let handle = form.spawn(async {});
        settle().await;
        handle.cancel();
        assert!(matches!(handle.await, Ok(Ok(()))));
    });
}

#[test]
fn a_join_that_is_given_up_can_be_taken_over_by_another_task() {
    on_virtual_clock(|form| async move {
        let mut handle = form.spawn(time::sleep(HOUR));
        assert!(time::timeout(MS, &mut handle).await.is_err());
        assert!(poll_once(&mut handle).await.is_none());
        join(form.spawn(join(handle))).await;
    });
}

#[test]
fn a_stale_reference_is_not_found_and_never_reaches_a_later_task() {
    on_virtual_clock(|form| async move {
        let first = form.spawn(async {});
        let stale = first.task();
        join(first).await;

        let heirs: Vec<_> = (0..100).map(|_| form.spawn(time::sleep(MS))).collect();
        assert!(!stale.is_alive() && heirs.iter().all(|heir| heir.task() != stale));
        let answers = [stale.wake(), stale.cancel(), stale.set_priority(Priority::HIGH)];
        assert_eq!(answers, [Err(TaskError::NotFound); 3]);
        assert_eq!(stale.name(), Err(TaskError::NotFound));
        join_all(heirs).await;
    });
}

#[test]
fn a_task_and_its_handle_agree_on_its_identity_and_name() {
    on_virtual_clock(|form| async move {
        let seen = shared(None);
        let named = task::Builder::new().name(format!("{form:?}"));
        let handle = form.spawn_with(named, async move { seen.set(task::current()) });
        let task = handle.task();
        assert_eq!(task.name().unwrap().unwrap(), format!("{form:?}"));
        join(handle).await;
        assert_eq!(seen.get(), Some(task));
        assert_eq!(form.spawn(async {}).task().name(), Ok(None));
    });
}

#[test]
fn the_future_of_block_on_cannot_be_cancelled() {
    let answer = real_runtime().block_on(async { task::current().unwrap().cancel() });
    assert_eq!(answer, Err(TaskError::Root));
}

#[test]
fn when_a_timeout_a_message_and_a_cancel_land_together_one_wins() {
    for cancels in [false, true] {
        on_virtual_clock(|form| async move {
            let ((stream, peer), outcomes) = (with_std_peer(), Log::new());
            let stream = Rc::new(stream);
            let reader = Rc::clone(&stream);
            let waiter = form.spawn(async move {
                outcomes.push(time::timeout(MS, read_byte(&reader)).await);
            });
            settle().await;
            deliver(&peer, &stream, &[7]);
            time::advance(MS);
            if cancels {
                waiter.cancel();
            }
            // Only a fiber is polled once more after it is cancelled.
            if cancels && form != Form::Fiber {
                join_cancelled(waiter).await;
                outcomes.push(Ok(read_byte(&stream).await));
            } else {
                join(waiter).await;
            }
            assert_eq!(outcomes.take(), [Ok(7)]);
        });
    }
}
