//! Panics are contained and never silent, and destructors may do anything.

use std::panic::panic_any;

use onbeat::{Priority, task, time};

use crate::support::*;

fn bomb() -> impl Sized {
    on_drop(|| panic!("bomb"))
}

#[test]
fn a_panic_reaches_the_handle_with_the_name_and_the_message() {
    on_virtual_clock(|form| async move {
        let handle = form.spawn_with(task::Builder::new().name("pump"), async {
            task::yield_now().await;
            panic!("ran dry");
        });
        let error = handle.await.unwrap_err();
        assert!(error.is_panic() && !error.is_cancelled());
        assert_eq!(error.task_name(), Some("pump"));
        assert_mentions(error, "ran dry");

        let error = form.spawn(async { panic_any(7_u8) }).await.unwrap_err();
        assert_eq!(error.try_into_panic().unwrap().downcast_ref(), Some(&7_u8));
    });
}

#[test]
fn the_hook_hears_exactly_the_panics_that_no_handle_delivers() {
    each_form(|form| {
        let (runtime, panics) = hooked_runtime();
        let spawn = |message| form.spawn_on(&runtime, async move { panic_any::<&str>(message) });
        drop(spawn("detached"));
        let (unread, mut read) = (spawn("unread"), spawn("read"));
        runtime.run();
        assert!(read.try_join().unwrap().is_err());
        drop((read, unread));
        assert_eq!(panics.take(), ["task panicked: detached", "task panicked: unread"]);
    });
}

#[test]
fn without_a_hook_a_detached_panic_goes_to_stderr() {
    let stderr = in_child(|| {
        std::panic::set_hook(Box::new(|_| ()));
        on_virtual_clock(|form| async move {
            form.spawn(async move { panic!("lost {form:?}") });
            settle().await;
        });
    });
    each_form(|form| assert_mentions(&stderr, &format!("lost {form:?}")));
}

#[test]
fn a_hook_may_spawn_and_may_panic() {
    let log = Log::new();
    let hooked = settings().on_panic(move |_| {
        Form::Async.spawn(async move { log.push("restarted") });
        panic!("the hook too");
    });
    let runtime = hooked.build().unwrap();
    Form::Async.spawn_on(&runtime, async { panic!("first") });
    runtime.run();
    assert_eq!(log.take(), ["restarted"]);
}

#[test]
fn a_panic_comes_out_of_block_on_and_leaves_the_runtime_usable() {
    let runtime = virtual_runtime();
    let sleeper = Form::Fiber.spawn_on(&runtime, async { time::sleep(HOUR).await });
    let root = async {
        settle().await;
        task::current().unwrap().wake().unwrap();
        panic!("root");
    };
    assert_eq!(panic_message(|| runtime.block_on(root)), "root");
    runtime.block_on(join(sleeper));
    assert_eq!(runtime.counts().live, 0);
}

#[test]
fn a_destructor_that_panics_at_completion_resolves_the_handle() {
    // Unlike an async block, this keeps what it owns until it is dropped.
    let work = || {
        let bomb = bomb();
        std::future::poll_fn(move |_| {
            let _owned = &bomb;
            std::task::Poll::Ready(())
        })
    };
    let runtime = real_runtime();
    assert_mentions(runtime.block_on(runtime.spawn(work()).unwrap()).unwrap_err(), "bomb");
    each_form(|form| {
        assert_mentions(runtime.block_on(form.spawn_on(&runtime, work())).unwrap_err(), "bomb");
    });
}

#[test]
fn a_destructor_that_panics_at_cancellation_resolves_the_handle() {
    for has_started in [false, true] {
        on_virtual_clock(|form| async move {
            let handle = form.spawn(hold(bomb()));
            if has_started {
                settle().await;
            }
            handle.cancel();
            assert_mentions(handle.await.unwrap_err(), "bomb");
        });
    }
}

#[test]
fn destructors_that_panic_at_shutdown_or_in_a_detached_output_are_reported() {
    each_form(|form| {
        let (runtime, panics) = hooked_runtime();
        drop(runtime.spawn(async { bomb() }));
        drop(form.spawn_on(&runtime, hold(bomb())));
        let mut joined = form.spawn_on(&runtime, hold(bomb()));
        runtime.run_until_idle();
        drop(runtime);
        assert_eq!(panics.take(), ["task panicked: bomb"; 2]);
        assert_mentions(joined.try_join().unwrap().unwrap_err(), "bomb");
    });
}

#[test]
fn a_destructor_may_spawn_wake_cancel_and_reprioritise() {
    for is_cancelled in [false, true] {
        on_virtual_clock(|form| async move {
            let (victim, children) = (form.spawn(hold(())), Log::new());
            let (target, parent) = (victim.task(), task::current().unwrap());
            let busy = on_drop(move || {
                children.push(form.spawn(time::sleep(MS)));
                parent.wake().unwrap();
                target.set_priority(Priority::HIGH).unwrap();
                target.cancel().unwrap();
            });
            let owner = form.spawn(async move { _ = time::timeout(MS, hold(busy)).await });
            settle().await;
            if is_cancelled {
                owner.cancel();
            }
            join_cancelled(victim).await;
            assert!(!owner.await.is_err_and(|error| error.is_panic()));
            join(children.take().pop().unwrap()).await;
        });
    }
}

#[test]
fn a_waker_may_use_the_runtime_when_it_is_woken_or_dropped() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::task::{Context, Wake, Waker};

    /// Takes the locks of the timers and of the descriptors, and spawns.
    struct Meddler(Arc<AtomicUsize>);
    impl Wake for Meddler {
        fn wake(self: Arc<Self>) {}
    }
    impl Drop for Meddler {
        fn drop(&mut self) {
            let (stream, _peer) = with_std_peer();
            poll_with(Waker::noop().clone(), Box::pin(time::sleep(HOUR)));
            poll_with(Waker::noop().clone(), Box::pin(stream.readable()));
            Form::Async.spawn(async {});
            self.0.fetch_add(1, Relaxed);
        }
    }
    fn poll_with(waker: Waker, future: impl Future + Unpin) {
        assert!(std::pin::pin!(future).poll(&mut Context::from_waker(&waker)).is_pending());
    }

    on_virtual_clock(|form| async move {
        let (drops, (stream, peer)) = (Arc::default(), with_std_peer());
        let meddler = || Waker::from(Arc::new(Meddler(Arc::clone(&drops))));
        let (mut sleep, mut read) = (Box::pin(time::sleep(MS)), Box::pin(stream.readable()));
        let mut child = form.spawn(time::sleep(MS));
        // The second round's wakers replace the first's, and are dropped as they fire.
        for _ in 0..2 {
            poll_with(meddler(), &mut sleep);
            poll_with(meddler(), &mut read);
            poll_with(meddler(), &mut child);
        }
        poll_with(meddler(), Box::pin(time::sleep(HOUR)));
        poll_with(meddler(), Box::pin(stream.readable()));
        deliver(&peer, &stream, &[1]);
        time::sleep(2 * MS).await;
        assert_eq!(drops.load(Relaxed), 8);
    });
}
