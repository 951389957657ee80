//! Dropping a runtime, and forgetting things instead.

use std::io::Read;
use std::mem::forget;

use futures_lite::future::poll_once;
use onbeat::task::{self, SpawnError};
use onbeat::{Priority, Runtime, fiber, time};

use crate::support::*;

/// Far more failed waits than shutdown allows one fiber.
const ENDLESS: usize = 2_000_000;

/// Starts an urgent fiber that ignores its cancellation. The flag says that it was never stopped.
fn start_stubborn_fiber(runtime: &Runtime) -> (task::JoinHandle<()>, impl Fn() -> bool + use<>) {
    let was_unstoppable = shared(false);
    let ignore_errors = move || {
        (0..ENDLESS).for_each(|_| _ = fiber::wait(hold(())));
        was_unstoppable.set(true);
    };
    let handle = runtime.enter(|| at(Priority::HIGH).name("mule").spawn_fiber(ignore_errors));
    runtime.run_until_idle();
    (handle.unwrap(), move || was_unstoppable.get())
}

#[test]
fn tasks_in_every_state_are_dropped_and_their_peers_see_the_close() {
    each_form(|form| {
        let (runtime, log, (stream, mut peer)) = (real_runtime(), Log::new(), with_std_peer());
        let spawn = |state, work: std::pin::Pin<Box<dyn Future<Output = ()>>>| {
            let value = log.on_drop(state);
            form.spawn_on(&runtime, async move {
                work.await;
                hold(value).await;
            })
        };
        let asleep = spawn("asleep", Box::pin(time::sleep(HOUR)));
        let joining = spawn("joining", Box::pin(async { drop(asleep.await) }));
        let reading = spawn("reading", Box::pin(async move { _ = read_byte(&stream).await }));
        let woken = spawn("woken", Box::pin(async {}));
        runtime.run_until_idle();
        woken.task().wake().unwrap();
        let new = spawn("new", Box::pin(async {}));
        drop(runtime);

        let mut dropped = log.take();
        dropped.sort_unstable();
        assert_eq!(dropped, ["asleep", "joining", "new", "reading", "woken"]);
        assert_eq!(peer.read(&mut [0]).unwrap(), 0);
        for handle in [joining, reading, woken, new] {
            futures_lite::future::block_on(join_cancelled(handle));
        }
    });
}

#[test]
fn a_destructor_that_spawns_at_shutdown_is_refused() {
    each_form(|form| {
        let (runtime, answers) = (real_runtime(), Log::new());
        form.spawn_on(&runtime, hold(on_drop(move || answers.push(onbeat::spawn(async {})))));
        runtime.run_until_idle();
        drop(runtime);
        assert!(matches!(answers.take()[..], [Err(SpawnError::ShuttingDown)]));
    });
}

#[test]
fn destructors_may_wake_and_cancel_each_others_tasks_at_shutdown() {
    each_form(|form| {
        let (runtime, log, tasks) =
            (real_runtime(), Log::new(), shared([None::<task::TaskRef>; 3]));
        let event = leak(onbeat::sync::Event::auto_reset());
        let handles = [0, 1, 2].map(|index| {
            let meddler = on_drop(move || {
                event.set();
                for task in tasks.get().into_iter().flatten() {
                    let _may_have_ended = task.wake().and(task.cancel());
                }
                log.push(index);
            });
            form.spawn_on(&runtime, async {
                event.wait().await;
                hold(meddler).await;
            })
        });
        tasks.set(handles.each_ref().map(|handle| Some(handle.task())));
        runtime.run_until_idle();
        drop(runtime);
        let mut dropped = log.take();
        dropped.sort_unstable();
        assert_eq!(dropped, [0, 1, 2]);
        handles.into_iter().map(join_cancelled).for_each(futures_lite::future::block_on);
    });
}

#[test]
fn a_fiber_destructor_that_waits_at_shutdown_fails_instead_of_hanging() {
    let (runtime, answers) = (real_runtime(), Log::new());
    let waits = on_drop(move || answers.push(fiber::wait(time::sleep(HOUR))));
    Form::Fiber.spawn_on(&runtime, hold(waits));
    runtime.run_until_idle();
    drop(runtime);
    assert_eq!(answers.take(), [Err(fiber::WaitError::Cancelled)]);
}

#[test]
fn a_fiber_that_ignores_cancellation_is_leaked_and_reported_and_others_still_end() {
    let stderr = in_child(|| {
        let (runtime, log) = (real_runtime(), Log::new());
        Form::Fiber.spawn_on(&runtime, hold(log.on_drop("dropped")));
        let (mut handle, was_unstoppable) = start_stubborn_fiber(&runtime);
        drop(runtime);
        assert!(!was_unstoppable());
        assert!(handle.try_join().unwrap().unwrap_err().is_cancelled());
        assert_eq!(log.take(), ["dropped"]);
    });
    assert_mentions(stderr, "\"mule\" ignored its cancellation");
}

#[test]
fn a_fiber_that_ignores_cancellation_cannot_hang_a_shutdown_during_a_panic() {
    in_child(|| {
        let runtime = real_runtime();
        let (_handle, was_unstoppable) = start_stubborn_fiber(&runtime);
        panic_message(move || runtime.block_on(async { panic!("the owner unwinds") }));
        assert!(!was_unstoppable(), "the fiber kept the thread for as long as it liked");
    });
}

#[test]
fn a_runtime_can_be_dropped_inside_a_task_of_another() {
    on_virtual_clock(|form| async move {
        let (inner, log, me) = (real_runtime(), Log::new(), task::current());
        form.spawn_on(&inner, hold(log.on_drop("dropped")));
        drop(inner);
        assert_eq!(log.take(), ["dropped"]);
        settle().await;
        assert_eq!(task::current(), me);
    });
}

#[test]
fn a_runtime_in_a_thread_local_shuts_down_as_its_thread_ends() {
    thread_local!(static RUNTIME: Runtime = Runtime::new().unwrap());
    each_form(|form| {
        let (alive, ended) = std::sync::mpsc::channel();
        let start = move |runtime: &Runtime| {
            form.spawn_on(runtime, hold(on_drop(move || alive.send("dropped").unwrap())));
            runtime.run_until_idle();
        };
        std::thread::spawn(move || RUNTIME.with(start)).join().unwrap();
        assert_eq!(ended.recv(), Ok("dropped"));
    });
}

#[test]
fn forgotten_waits_and_handles_disturb_nothing() {
    on_virtual_clock(|form| async move {
        let (stream, peer) = with_std_peer();
        let mut sleeps = [MS, HOUR].map(|span| Box::pin(time::sleep(span)));
        let mut read = Box::pin(read_byte(&stream));
        let mut child = form.spawn(time::sleep(MS));
        assert!(poll_once(&mut sleeps[0]).await.or(poll_once(&mut sleeps[1]).await).is_none());
        assert!(poll_once(&mut read).await.is_none() && poll_once(&mut child).await.is_none());
        forget((sleeps, read, child));

        deliver(&peer, &stream, &[7]);
        let start = time::now();
        time::sleep(2 * MS).await;
        assert_eq!((time::now() - start, read_byte(&stream).await), (2 * MS, 7));
    });
}

#[test]
fn a_forgotten_runtime_leaves_its_handles_safe_and_the_thread_usable() {
    each_form(|form| {
        let (forgotten, log) = (real_runtime(), Log::new());
        let mut handle = form.spawn_on(&forgotten, hold(log.on_drop("dropped")));
        forgotten.run_until_idle();
        forget(forgotten);
        handle.cancel();
        run_as(form, &real_runtime(), time::sleep(US));
        assert!(handle.try_join().is_none() && log.take().is_empty());
    });
}
