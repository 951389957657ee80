//! Using a runtime, or a pool, from another thread.

use std::future::pending;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use onbeat::runtime::{self, Refused, RemoteJoinHandle, Spawner};
use onbeat::step::Step;
use onbeat::task::{self, CancelToken, TaskError};
use onbeat::{Priority, fiber, time};

use crate::support::*;

/// Starts a task that owns `value` and waits for ever, and returns once it has been polled.
fn start_holding(
    there: &Spawner,
    form: Form,
    value: impl Send + 'static,
) -> RemoteJoinHandle<io::Result<()>> {
    let (tell, has_started) = mpsc::channel();
    let begin = move || _ = (&value, tell.send(()));
    let task = match form {
        Form::Async => there.spawn(async move { (begin(), pending().await).1 }).unwrap(),
        Form::Fiber => there.spawn_fiber(move || (begin(), fiber::wait(pending())?).1).unwrap(),
        Form::Step => there.spawn_step(move |_| (begin(), Ok(Step::Wait)).1).unwrap(),
    };
    has_started.recv().unwrap();
    task
}

#[test]
fn every_form_runs_on_the_other_thread_and_gives_its_result() {
    each_destination(
        |settings| settings,
        |there| {
            let id = || thread::current().id();
            let home = there.call(id).unwrap().join().unwrap();
            assert_ne!(home, id());
            let not_send = move || async move { (Rc::new(()), task::yield_now().await, id()).2 };
            let tasks = [
                there.spawn(async move { (time::sleep(MS).await, id()).1 }).unwrap(),
                there.spawn_local(not_send).unwrap(),
                there.spawn_fiber(move || fiber::yield_now().map(|()| id()).unwrap()).unwrap(),
            ];
            assert_eq!(tasks.map(|task| task.join().unwrap()), [home; 3]);
            let step = there.spawn_step(|_| Err(io::Error::other("its own"))).unwrap();
            assert_mentions(step.join().unwrap().unwrap_err(), "its own");
        },
    );
}

#[test]
fn a_task_of_any_form_waits_for_a_result_and_lends_its_priority() {
    each_destination(
        |settings| settings,
        |there| {
            each_form(|form| {
                let (runtime, there) = (real_runtime(), there.clone());
                let asker = async move {
                    let priority = || task::current().unwrap().priority().unwrap();
                    assert_eq!(there.call(priority).unwrap().await.unwrap(), level(6));
                    let low = there.with_priority(Priority::LOW);
                    assert_eq!(low.call(priority).unwrap().await.unwrap(), Priority::LOW);
                    let named = low.with(task::Builder::new().name("named"));
                    assert_eq!(named.call(priority).unwrap().await.unwrap(), Priority::LOW);
                };
                runtime.block_on(join(runtime.enter(|| form.spawn_with(at(level(6)), asker))));
            });
        },
    );
}

#[test]
fn a_cancelled_task_is_dropped_on_its_own_thread_before_its_handle_resolves() {
    each_destination(
        |settings| settings,
        |there| {
            let home = there.call(|| thread::current().id()).unwrap().join().unwrap();
            each_form(|form| {
                let (tell, dropped) = mpsc::channel();
                let value = on_drop(move || tell.send(thread::current().id()).unwrap());
                let task = start_holding(there, form, value);
                task.cancel();
                let error = task.join().unwrap_or_else(|error| Err(error.into())).unwrap_err();
                assert!(onbeat::io::is_cancelled(&error));
                assert_eq!(dropped.try_recv(), Ok(home));
            });
        },
    );
}

#[test]
fn work_that_is_cancelled_while_queued_never_starts() {
    each_destination(
        |settings| settings,
        |there| {
            let (busy, token, value) = (occupy(there), CancelToken::new(), Arc::new(()));
            let work = || {
                let value = Arc::clone(&value);
                move || unreachable!("{value:?} was cancelled")
            };
            let under_token = there.with(task::Builder::new().cancel_on(&token));
            let tasks: [RemoteJoinHandle<()>; 3] = [
                there.call(work()).unwrap(),
                there.spawn_fiber(work()).unwrap(),
                under_token.call(work()).unwrap(),
            ];
            tasks[..2].iter().for_each(RemoteJoinHandle::cancel);
            token.cancel();
            drop(busy);
            assert!(tasks.into_iter().all(|task| task.join().unwrap_err().is_cancelled()));
            assert_eq!(Arc::strong_count(&value), 1);
        },
    );
}

#[test]
fn a_panic_goes_to_the_handle_with_the_name_or_else_to_the_hook() {
    let (runtime, panics) = hooked_runtime();
    let named = runtime.handle().with(task::Builder::new().name("sent"));
    let mut joined = named.call(|| panic!("heard")).unwrap();
    drop(named.call(|| panic!("detached")).unwrap());
    named.post(|| panic!("posted")).unwrap();
    runtime.run();
    assert_eq!(joined.try_join().unwrap().unwrap_err().task_name(), Some("sent"));
    let expected = ["detached", "posted"].map(|text| format!("task \"sent\" panicked: {text}"));
    assert_eq!(panics.take(), expected);
    assert_eq!(joined.wake(), Err(TaskError::NotFound));
}

#[test]
fn a_stop_ends_one_run_and_leaves_the_tasks() {
    let runtime = real_runtime();
    let (handle, polls) = (runtime.handle(), shared(0));
    let stopper = handle.clone();
    let _endless = runtime.spawn(async move {
        loop {
            if polls.replace(polls.get() + 1) % 10 == 9 {
                stopper.stop();
            }
            task::yield_now().await;
        }
    });
    handle.stop();
    runtime.run();
    assert_eq!(polls.get(), 0);
    runtime.run_until_stopped();
    assert!((10..=11).contains(&polls.get()));
    runtime.run();
    assert!((20..=21).contains(&polls.get()));
}

#[test]
fn cancel_all_reaches_what_was_sent_before_it_and_nothing_later() {
    let runtime = real_runtime();
    let handle = runtime.handle();
    let mut running = handle.spawn(pending::<()>()).unwrap();
    runtime.run_until_idle();
    let queued: Vec<_> = (0..100).map(|_| handle.call(|| ()).unwrap()).collect();
    handle.cancel_all();
    let mut later = handle.with_priority(Priority::HIGH).spawn(task::yield_now()).unwrap();
    runtime.run();
    assert!(running.try_join().unwrap().unwrap_err().is_cancelled());
    assert!(queued.into_iter().all(|task| task.join().unwrap_err().is_cancelled()));
    later.try_join().unwrap().unwrap();
}

#[test]
fn a_runtime_that_ends_cancels_its_queue_and_gives_later_work_back() {
    let (runtime, panics) = hooked_runtime();
    let handle = runtime.enter(runtime::Handle::current).unwrap();
    let (again, value) = (handle.clone(), Arc::new(()));
    let sends_when_dropped = on_drop(move || assert!(again.post(|| ()).is_err()));
    let queued = [
        handle.spawn(hold(on_drop(|| panic!("in a destructor")))).unwrap(),
        handle.spawn(hold((sends_when_dropped, Arc::clone(&value)))).unwrap(),
    ];
    assert!(!handle.is_closed());
    drop(runtime);
    assert!(queued.into_iter().all(|task| task.join().unwrap_err().is_cancelled()));
    assert_eq!((Arc::strong_count(&value), panics.take().len()), (1, 1));

    // The next runtime may reuse this one's memory, and must not hear its handle.
    let next = real_runtime();
    let mut survivor = next.spawn(task::yield_now()).unwrap();
    assert!(handle.is_closed() && runtime::Handle::current().is_none());
    let Err(Refused::Closed(work)) = handle.call(|| 7) else { panic!("it was taken") };
    assert_eq!(work(), 7);
    handle.stop();
    handle.cancel_all();
    next.run();
    survivor.try_join().unwrap().unwrap();
}

#[test]
fn blocking_inside_a_task_names_the_mistake() {
    let runtime = settings().command_capacity(1).build().unwrap();
    let handle = runtime.handle();
    runtime.block_on(async {
        let queued = handle.call(|| ()).unwrap();
        let message = panic_message(|| handle.when_room_blocking(|| (), Spawner::post));
        assert_mentions(message, "`when_room_blocking` would block");
        assert_mentions(panic_message(|| queued.join()), "`RemoteJoinHandle::join` would block");
    });
}
