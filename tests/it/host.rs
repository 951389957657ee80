//! A runtime inside another event loop.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use onbeat::runtime::HostWait;
use onbeat::{Priority, Runtime, blocking, sync, task, time};
use rustix::event::{PollFd, PollFlags, poll};

use crate::support::*;

fn is_readable(runtime: &Runtime, timeout: Option<Duration>) -> bool {
    let timeout = timeout.map(|timeout| timeout.try_into().unwrap());
    poll(&mut [PollFd::new(runtime, PollFlags::IN)], timeout.as_ref()).unwrap() == 1
}

/// Makes turns until the host is told to wait, and gives the timeout.
fn come_to_rest(runtime: &Runtime) -> Option<Duration> {
    loop {
        match runtime.prepare_wait() {
            HostWait::Ready => _ = runtime.turn_within(MS),
            HostWait::Idle { timeout } => return timeout,
        }
    }
}

/// Hosts the runtime until it has no task. The descriptor alone must be enough.
fn host(runtime: &Runtime) {
    loop {
        come_to_rest(runtime);
        if runtime.counts().live == 0 {
            return;
        }
        is_readable(runtime, None);
        runtime.turn_within(MS);
    }
}

#[test]
fn timers_sockets_files_and_helper_threads_all_reach_the_host() {
    each_form(|form| {
        let (runtime, (stream, mut peer), dir) = (real_runtime(), with_std_peer(), scratch());
        let mut task = form.spawn_on(&runtime, async move {
            let start = Instant::now();
            time::sleep(3 * MS).await;
            assert!(start.elapsed() >= 3 * MS);
            thread::spawn(move || (thread::sleep(2 * MS), peer.write_all(&[7])));
            assert_eq!(read_byte(&stream).await, 7);
            file_with(&dir.path().join("file"), b"data").await.sync_all().await.unwrap();
            blocking::run(|| thread::sleep(2 * MS)).await.unwrap();
        });
        host(&runtime);
        task.try_join().unwrap().unwrap().unwrap();
    });
}

#[test]
fn the_descriptor_is_silent_until_the_host_or_another_thread_does_something() {
    let runtime = real_runtime();
    let (handle, (tx, rx)) = (runtime.handle(), sync::channel(1));
    let listener = runtime.spawn(async move { while rx.recv().await.is_ok() {} }).unwrap();
    let task = listener.task();
    let elsewhere = |work: &(dyn Fn() + Sync)| thread::scope(|scope| _ = scope.spawn(work));
    let leave_a_task = || runtime.block_on(async { drop(onbeat::spawn(async {})) });
    let causes: [(&str, &dyn Fn()); 9] = [
        ("a spawn", &|| drop(runtime.spawn(async {}))),
        ("a message", &|| tx.try_send(()).unwrap()),
        ("a message inside `enter`", &|| runtime.enter(|| tx.try_send(()).unwrap())),
        ("a command", &|| elsewhere(&|| handle.post(|| ()).unwrap())),
        ("a wake", &|| elsewhere(&|| task.wake().unwrap())),
        ("`block_on`", &leave_a_task),
        ("`block_on` after a spawn", &|| _ = (runtime.spawn(async {}), leave_a_task())),
        ("a second `block_on`", &|| _ = (leave_a_task(), leave_a_task())),
        ("a cancel", &|| listener.cancel()),
    ];
    for (name, cause) in causes {
        // A waker that is left over from another test's runtime can ring once.
        wait_until("the runtime is at rest", || {
            come_to_rest(&runtime).is_none() && !is_readable(&runtime, Some(MS))
        });
        cause();
        assert!(is_readable(&runtime, Some(Duration::ZERO)), "{name} was silent");
        assert!(runtime.turn_within(HOUR) > 0, "{name} made nothing ready");
    }
}

#[test]
fn the_host_is_told_of_ready_work_and_of_the_next_timer() {
    let runtime = real_runtime();
    runtime.spawn(time::sleep(HOUR)).unwrap();
    assert_eq!(runtime.prepare_wait(), HostWait::Ready);
    assert!((HOUR / 2..=HOUR).contains(&come_to_rest(&runtime).unwrap()));
}

#[test]
fn a_turn_keeps_to_its_budget_and_starts_with_the_most_urgent() {
    for runtime in [settings().starvation_share(0).build().unwrap(), virtual_runtime()] {
        let log = Log::new();
        for priority in [Priority::LOW, Priority::HIGH] {
            let endless = async move {
                loop {
                    log.push(priority);
                    thread::sleep(MS);
                    task::yield_now().await;
                }
            };
            runtime.enter(|| at(priority).spawn(endless)).unwrap();
        }
        assert_eq!((runtime.turn_within(Duration::ZERO), log.take()), (1, vec![Priority::HIGH]));
        let start = Instant::now();
        assert!((1..=5).contains(&runtime.turn_within(5 * MS)));
        assert!(start.elapsed() >= 5 * MS);
        runtime.cancel_all();
        assert_eq!(runtime.turn_within(Duration::MAX), 2);
    }
}

#[test]
fn hosting_from_inside_the_runtime_names_the_mistake() {
    let runtime = real_runtime();
    runtime.block_on(async {
        assert_mentions(panic_message(|| runtime.prepare_wait()), "`prepare_wait` was called");
        assert_mentions(panic_message(|| runtime.turn_within(MS)), "`turn_within` was called");
    });
    assert_mentions(panic_message(|| runtime.enter(|| runtime.prepare_wait())), "`enter`");
}
