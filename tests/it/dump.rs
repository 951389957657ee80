//! The task dump.

use std::future::pending;
use std::pin::pin;

use futures_lite::future::poll_once;
use onbeat::diagnostics::{self, TaskState, Wait};
use onbeat::net::TcpListener;
use onbeat::sync::{self, Mutex};
use onbeat::task::{self, CancelToken};
use onbeat::{Priority, Runtime, blocking, io, time};

use crate::support::*;

fn detailed() -> Runtime {
    settings().virtual_clock().starvation_share(0).task_details().build().unwrap()
}

fn named(name: &'static str) -> task::Builder {
    task::Builder::new().name(name)
}

/// What a task of each form waits for, once `work` has blocked it.
#[track_caller]
fn assert_waits<F: Future + 'static>(wait: Wait, work: impl Fn() -> F) {
    each_form(|form| {
        let (runtime, work) = (detailed(), work());
        form.spawn_on(&runtime, async { drop(work.await) });
        runtime.run_until_idle();
        assert_eq!(runtime.dump().tasks[0].waits, [wait]);
    });
}

#[test]
fn any_runtime_lists_names_forms_priorities_and_states() {
    let runtime = virtual_runtime();
    let dump = runtime.block_on(async {
        Form::Fiber.spawn_with(named("blocked").priority(Priority::HIGH), pending());
        task::yield_now().await;
        Form::Step.spawn_with(at(Priority::LOW).deadline(MS), pending()).cancel();
        diagnostics::dump()
    });
    let states: Vec<_> = dump.tasks.iter().map(|task| task.state).collect();
    assert_eq!(states, [TaskState::Running, TaskState::Blocked, TaskState::Ready]);
    assert_eq!(
        dump.to_string(),
        "#1 (block_on, NORMAL): running\n\
         #2 \"blocked\" (fiber, HIGH): blocked\n\
         #3 (step task, LOW): cancelled, ready, deadline in 1.0ms\n\
         (`runtime::Builder::task_details` adds spawn sites and all waits)\n"
    );
}

#[test]
fn each_kind_of_wait_is_named() {
    let semaphore = leak(sync::Semaphore::new(0));
    assert_waits(Wait::Semaphore, || semaphore.acquire());
    let event = leak(sync::Event::auto_reset());
    assert_waits(Wait::Event, || event.wait());
    let (full, empty) = (leak(sync::channel(1)), leak(sync::channel::<()>(1)));
    full.0.try_send(()).unwrap();
    assert_waits(Wait::Room, || full.0.send(()));
    assert_waits(Wait::Message, || empty.1.recv());
    let remote = leak(sync::remote::channel::<()>(1));
    assert_waits(Wait::Message, || remote.1.recv());
    assert_waits(Wait::Message, || async {
        let (_sender, receiver) = sync::oneshot::channel::<()>();
        receiver.await
    });
    let token = leak(CancelToken::new());
    assert_waits(Wait::Token, || token.cancelled());
    let (stream, _) = leak(io::duplex(1));
    assert_waits(Wait::Duplex, || stream.write_all(b"too long"));
    assert_waits(Wait::Job, || async {
        let (_open, gate) = std::sync::mpsc::channel::<()>();
        blocking::spawn(move || gate.recv()).unwrap().await
    });
    assert_waits(Wait::Children, || async {
        let mut group = task::Group::new();
        group.spawn(pending::<()>()).unwrap();
        group.join_all().await
    });
}

#[test]
fn a_wait_with_a_timeout_shows_both_and_only_those_of_the_last_poll() {
    each_form(|form| {
        let (runtime, listener) = (detailed(), leak(TcpListener::bind("127.0.0.1:0").unwrap()));
        let server = runtime.enter(|| {
            form.spawn_with(named("server"), async {
                time::sleep(MS).await;
                drop(time::timeout(10 * MS, listener.accept()).await);
            })
        });
        runtime.spawn(join(server)).unwrap();
        runtime.run_for(3 * MS);

        let dump = runtime.dump();
        let server = dump.named("server").unwrap();
        assert!(matches!(server.waits[..], [Wait::Readable(_), Wait::Timer(_)]), "{dump}");
        assert_mentions(&dump, "blocked for 2.0ms; waits for input on descriptor ");
        assert_mentions(&dump, ", or a timer that is due in 8.0ms\n");
        assert_mentions(&dump, "blocked for 3.0ms; waits for task #1 \"server\"\n");
        assert_mentions(&dump, &format!("(async task, NORMAL, from {}:", file!()));
    });
}

#[test]
fn a_deadlock_shows_who_holds_each_mutex_without_any_setting() {
    each_form(|form| {
        let (runtime, locks) = (virtual_runtime(), leak([Mutex::new(()), Mutex::new(())]));
        for (name, first) in [("left", 0), ("right", 1)] {
            let work = async move {
                let _first = locks[first].lock().await;
                task::yield_now().await;
                let _second = locks[1 - first].lock().await;
            };
            runtime.enter(|| form.spawn_with(named(name), work));
        }
        runtime.run_until_idle();
        let dump = runtime.dump().to_string();
        let lines: Vec<_> = dump.lines().collect();
        assert_mentions(lines[0], "waits for a mutex held by task #2 \"right\"");
        assert_mentions(lines[1], "waits for a mutex held by task #1 \"left\"");
    });
}

#[test]
fn a_lock_future_that_is_queued_and_never_polled_shows_in_the_dump() {
    each_form(|form| {
        let (runtime, mutex) = (detailed(), leak(Mutex::new(())));
        let guard = mutex.try_lock().unwrap();
        let careless = runtime.enter(|| {
            form.spawn_with(named("careless"), async {
                let mut forgotten = pin!(mutex.lock());
                assert!(poll_once(&mut forgotten).await.is_none());
                pending().await
            })
        });
        runtime.enter(|| form.spawn_with(named("victim"), async { drop(mutex.lock().await) }));
        runtime.run_until_idle();
        assert!(matches!(runtime.dump().tasks[0].waits[..], [Wait::Mutex { .. }]));

        drop(guard);
        runtime.run_until_idle();
        let dump = runtime.dump();
        let granted = Wait::Mutex { holder: careless.task(), has_guard: false };
        assert_eq!(dump.named("victim").unwrap().waits, [granted]);
        assert_mentions(
            dump,
            "task #1 \"careless\", whose `lock` future has not been polled since",
        );
    });
}

#[test]
fn a_wait_for_very_many_mutexes_lists_each_holder_once_and_soon() {
    const HOLDERS: usize = 20_000;

    let (runtime, began) = (settings().build().unwrap(), std::time::Instant::now());
    let mutexes = leak([(); HOLDERS].iter().map(|()| [(); 2].map(Mutex::new)).collect::<Vec<_>>());
    for [first, second] in mutexes {
        let hold = async {
            let _guards = (first.lock().await, second.lock().await);
            pending::<()>().await;
        };
        runtime.spawn(hold).unwrap();
    }
    let mut locks: Vec<_> = mutexes.iter().flatten().map(|it| Box::pin(it.lock())).collect();
    let wait = std::future::poll_fn(move |cx| {
        assert!(locks.iter_mut().all(|lock| lock.as_mut().poll(cx).is_pending()));
        std::task::Poll::<()>::Pending
    });
    runtime.spawn(wait).unwrap();
    runtime.run_until_idle();

    let setting_up = began.elapsed();
    assert_eq!(runtime.dump().tasks[HOLDERS].waits.len(), HOLDERS);
    // Comparing each wait with all the others takes some hundred times as long.
    assert!(began.elapsed() < 20 * setting_up + 1000 * MS, "{:?}", began.elapsed());
}

#[test]
fn a_wait_that_has_timed_out_is_not_listed() {
    assert_waits(Wait::Event, || async {
        let (_sender, receiver) = sync::channel::<()>(1);
        time::timeout(std::time::Duration::ZERO, receiver.recv()).await.unwrap_err();
        sync::Event::manual().wait().await;
    });
}
