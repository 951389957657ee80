//! A job counts from when its event happened, and a miss is counted when its deadline passes.

use std::future::pending;
use std::net::UdpSocket as StdSocket;
use std::thread;
use std::time::Instant;

use onbeat::net::UdpSocket;
use onbeat::runtime::Handle;
use onbeat::sync::remote;
use onbeat::{Priority, Runtime, diagnostics, task, time};

use crate::support::*;

fn urgent() -> task::Builder {
    at(Priority::HIGH).name("urgent").deadline(20 * MS)
}

/// Starts an urgent task that waits for `source`, and returns what wakes it from another thread.
async fn waiting_for(source: &'static str, form: Form) -> impl FnOnce() + Send + use<> {
    let (socket, (sender, receiver)) =
        (UdpSocket::bind("127.0.0.1:0").unwrap(), remote::channel(1));
    let (address, commands) =
        (socket.local_addr().unwrap(), Handle::current().unwrap().with(urgent()));
    match source {
        "socket" => drop(form.spawn_with(urgent(), async move { _ = socket.recv(&mut [0]).await })),
        "channel" => drop(form.spawn_with(urgent(), async move { _ = receiver.recv().await })),
        _ => {}
    }
    task::yield_now().await;
    diagnostics::reset_metrics();
    move || match source {
        "socket" => drop(StdSocket::bind("127.0.0.1:0").unwrap().send_to(b"x", address)),
        "channel" => sender.try_send(()).unwrap(),
        _ => commands.post(|| ()).unwrap(),
    }
}

/// What the urgent task's metrics say once it has run.
async fn urgent_stats() -> diagnostics::Stats {
    loop {
        time::sleep(MS).await;
        let stats = diagnostics::metrics().names.remove("urgent");
        if let Some(stats) = stats.filter(|stats| stats.poll_time.count() > 0) {
            return stats;
        }
    }
}

#[test]
fn a_wait_for_a_long_poll_is_a_miss_whatever_woke_the_task() {
    for source in ["socket", "channel", "command"] {
        each_form(|form| {
            settings().metrics().build().unwrap().block_on(async {
                thread::spawn(waiting_for(source, form).await).join().unwrap();
                thread::sleep(30 * MS);
                let stats = urgent_stats().await;
                assert_eq!(stats.deadline_misses, 1, "from a {source}");
                assert!(stats.latency.max() >= 30 * MS, "from a {source}: {stats:?}");
            });
        });
    }
}

#[test]
fn neither_an_idle_time_nor_a_poll_before_a_stamped_wake_counts_as_waiting() {
    for source in ["socket", "channel", "command"] {
        settings().metrics().build().unwrap().block_on(async {
            let (wake, (woken, is_woken)) =
                (waiting_for(source, Form::Async).await, remote::channel(1));
            let start = Instant::now();
            let thread = thread::spawn(move || {
                thread::sleep(300 * MS);
                wake();
                woken.try_send(()).unwrap();
            });
            // A socket's events have no stamp, so the loop must be asleep to know when they came.
            if source == "socket" {
                is_woken.recv().await.unwrap()
            } else {
                thread.join().unwrap()
            }
            let latency = urgent_stats().await.latency.max();
            assert!(latency + 100 * MS < start.elapsed(), "{latency:?} from a {source}");
        });
    }
}

fn watched() -> (Runtime, Log<Instant>) {
    let calls = Log::new();
    let settings = settings().virtual_clock().metrics().starvation_share(0);
    (settings.on_deadline_miss(move |_| calls.push(time::now())).build().unwrap(), calls)
}

#[test]
fn a_stuck_job_is_counted_once_and_as_its_deadline_passes() {
    each_form(|form| {
        for has_interval in [false, true] {
            let (runtime, calls) = watched();
            let due = runtime.now() + 20 * MS;
            let options = if has_interval { urgent() } else { urgent().deadline_at(due) };
            let stuck = async move {
                let mut beat = has_interval.then(|| time::interval(HOUR));
                if let Some(beat) = &mut beat {
                    beat.tick().await;
                }
                pending().await
            };
            let task = runtime.enter(|| form.spawn_with(options, stuck));
            runtime.run_for(20 * MS);
            assert_eq!(task.task().deadline_misses(), Ok(0));
            runtime.run_for(1000 * MS);
            task.cancel();
            runtime.run();
            assert_eq!(calls.take(), [due + NS]);
            assert_eq!(runtime.metrics().names["urgent"].deadline_misses, 1);
        }
    });
}

#[test]
fn a_starved_job_is_counted_while_it_still_waits_and_not_again() {
    each_form(|form| {
        let (runtime, calls) = watched();
        let ticks = async {
            let mut beat = time::interval(100 * MS);
            beat.tick().await;
            beat.tick().await;
        };
        let starved = runtime.enter(|| form.spawn_with(urgent(), ticks)).task();
        let hog = async move {
            time::sleep(90 * MS).await;
            for _ in 0..50 {
                time::advance(MS);
                task::yield_now().await;
            }
            assert_eq!((calls.take().len(), starved.deadline_misses()), (1, Ok(1)));
        };
        let hog = runtime.enter(|| form.spawn_with(at(Priority::HIGHEST), hog));
        runtime.run();
        runtime.block_on(join(hog));
        assert_eq!(runtime.metrics().names["urgent"].deadline_misses, 1);
    });
}

#[test]
fn a_task_between_jobs_misses_nothing_and_a_stuck_one_counts_without_diagnostics() {
    on_virtual_clock(|form| async move {
        let idle = form.spawn_with(urgent(), pending());
        let stuck = form.spawn_with(urgent().deadline_at(time::now() + MS), pending());
        time::sleep(HOUR).await;
        // This gives it a spurious poll.
        idle.task().set_priority(Priority::HIGHEST).unwrap();
        settle().await;
        assert_eq!([idle, stuck].map(|it| it.task().deadline_misses()), [Ok(0), Ok(1)]);
    });
}
