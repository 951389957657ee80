//! Shutting down with time to clean up.

use std::time::Duration;

use onbeat::sync::{Mutex, channel};
use onbeat::task::{Builder, Group};
use onbeat::{Priority, Runtime, fiber, time};

use crate::support::*;

/// Starts a fiber that runs `clean_up` behind a shield once it is cancelled.
fn on_cancel(runtime: &Runtime, options: Builder, clean_up: impl FnOnce() + 'static) {
    let fiber = || {
        fiber::wait(hold(())).unwrap_err();
        fiber::shield(clean_up);
    };
    runtime.enter(|| options.spawn_fiber(fiber)).unwrap();
    runtime.run_until_idle();
}

#[test]
fn tasks_that_only_have_to_be_dropped_need_no_grace() {
    each_form(|form| {
        let (runtime, lock, (tx, rx)) = (real_runtime(), leak(Mutex::new(())), channel::<()>(1));
        form.spawn_on(&runtime, async { hold(lock.lock().await).await });
        form.spawn_on(&runtime, async { hold(lock.lock().await).await });
        form.spawn_on(&runtime, async move { _ = rx.recv().await });
        form.spawn_on(&runtime, async move {
            let mut group = Group::new();
            group.spawn_with(|| Ok(form.spawn_with(at(Priority::LOW), hold(())))).unwrap();
            group.join_all().await;
        });
        runtime.run_until_idle();
        form.spawn_on(&runtime, hold(()));
        assert_eq!(runtime.shutdown(Duration::ZERO).unfinished, []);
        assert!(tx.is_closed() && lock.try_lock().is_some());
    });
}

#[test]
fn clean_up_may_wait_and_spawn_and_the_shutdown_ends_with_it() {
    for runtime in [real_runtime(), virtual_runtime()] {
        let log = Log::new();
        on_cancel(&runtime, Builder::new(), move || {
            log.push(fiber::wait(onbeat::spawn(time::sleep(MS)).unwrap()).unwrap().is_ok());
        });
        assert!(runtime.shutdown(Duration::MAX).is_clean());
        assert_eq!(log.take(), [true]);
    }
}

#[test]
fn what_outlasts_the_grace_is_named_and_then_ended() {
    let (runtime, log) = (virtual_runtime(), Log::new());
    let named = |name| Builder::new().name(name);
    for (options, takes) in [(named("quick"), MS), (named("slow"), HOUR), (Builder::new(), HOUR)] {
        on_cancel(&runtime, options, move || log.push(fiber::wait(time::sleep(takes)).is_ok()));
    }
    let mut report = runtime.shutdown(2 * MS);
    report.unfinished.sort();
    assert_eq!((report.is_clean(), report.unfinished), (false, vec![None, Some("slow".into())]));
    assert_eq!(log.take(), [true, false, false]);
}

#[test]
fn clean_up_that_never_waits_for_long_cannot_outlast_the_grace() {
    let runtime = real_runtime();
    on_cancel(&runtime, Builder::new().name("busy"), || while fiber::yield_now().is_ok() {});
    assert_eq!(runtime.shutdown(5 * MS).unfinished, [Some("busy".into())]);
}

#[test]
fn urgent_clean_up_does_not_put_the_blame_on_tasks_that_only_have_to_be_dropped() {
    each_form(|form| {
        let runtime = settings().starvation_share(0).build().unwrap();
        form.spawn_on(&runtime, hold(()));
        let busy = || while fiber::yield_now().is_ok() {};
        on_cancel(&runtime, at(Priority::HIGH).name("busy"), busy);
        assert_eq!(runtime.shutdown(MS).unfinished, [Some("busy".into())]);
    });
}

#[test]
fn a_destructor_that_panics_during_the_grace_is_contained() {
    each_form(|form| {
        let (runtime, panics) = hooked_runtime();
        form.spawn_on(&runtime, hold(on_drop(|| panic!("boom"))));
        runtime.run_until_idle();
        assert!(runtime.shutdown(MS).is_clean());
        assert_eq!(panics.take(), ["task panicked: boom"]);
    });
}
