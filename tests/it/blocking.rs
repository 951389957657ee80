//! The pool for blocking work.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use onbeat::step::{self, Step};
use onbeat::sync::Mutex;
use onbeat::task::{self, SpawnError};
use onbeat::{Priority, Runtime, blocking, fs, time};

use crate::support::*;

fn one_thread() -> Runtime {
    settings().blocking_threads(1).build().unwrap()
}

#[test]
fn a_job_runs_on_another_thread_while_the_loop_goes_on() {
    on_real_clock(|_| async {
        let (send, receive) = mpsc::channel();
        let job = blocking::spawn(move || (receive.recv(), thread::current().id())).unwrap();
        time::sleep(MS).await;
        send.send(7).unwrap();
        let (received, thread) = job.await.unwrap();
        assert_eq!(received, Ok(7));
        assert_ne!(thread, thread::current().id());
    });
}

#[test]
fn a_step_task_waits_on_a_job() {
    let answer = shared(0);
    real_runtime().block_on(async {
        let task = step::spawn(move |cx| {
            if let Some(output) = cx.output::<std::io::Result<i32>>() {
                answer.set(output?);
                return Ok(Step::Done);
            }
            cx.wait_on(blocking::run(|| 42))?;
            Ok(Step::Wait)
        });
        join(task.unwrap()).await;
    });
    assert_eq!(answer.get(), 42);
}

#[test]
fn queued_jobs_start_by_priority_then_deadline_then_arrival() {
    one_thread().block_on(async {
        let (release, _) = occupy_blocking_thread();
        let (log, started) = mpsc::channel();
        let tasks = [
            ("low", at(Priority::LOW)),
            ("first", at(Priority::NORMAL)),
            ("late", at(Priority::NORMAL).deadline(2 * HOUR)),
            ("second", at(Priority::NORMAL)),
            ("soon", at(Priority::NORMAL).deadline(HOUR)),
            ("high", at(Priority::HIGH)),
        ];
        for (name, options) in tasks {
            let log = log.clone();
            let submit = async move { blocking::spawn(move || log.send(name)).map(drop) };
            options.spawn(submit).unwrap().await.unwrap().unwrap();
        }
        drop((release, log));
        assert_eq!(Vec::from_iter(started), ["high", "soon", "late", "first", "second", "low"]);
    });
}

#[test]
fn a_job_is_as_urgent_as_the_deadline_that_its_task_inherits() {
    one_thread().block_on(async {
        let (release, _) = occupy_blocking_thread();
        let (log, started) = mpsc::channel();
        let submit = |name| {
            let log = log.clone();
            blocking::spawn(move || log.send(name)).map(drop).unwrap();
        };
        submit("plain");

        let lock = leak(Mutex::new(()));
        let guard = lock.lock().await;
        let waiter = at(Priority::NORMAL).deadline(HOUR).spawn(async { drop(lock.lock().await) });
        task::yield_now().await;
        submit("inherited");
        drop(guard);
        waiter.unwrap().await.unwrap();

        drop((release, log));
        assert_eq!(Vec::from_iter(started), ["inherited", "plain"]);
    });
}

#[test]
fn as_many_jobs_run_at_once_as_the_limit_and_no_more() {
    settings().blocking_threads(3).build().unwrap().block_on(async {
        let together = Arc::new(Barrier::new(3));
        let jobs = Vec::from_iter((0..30).map(|_| {
            let together = Arc::clone(&together);
            blocking::spawn(move || (together.wait(), thread::current().id()).1).unwrap()
        }));
        let mut threads = std::collections::HashSet::new();
        for job in jobs {
            threads.insert(job.await.unwrap());
        }
        assert_eq!(threads.len(), 3);
    });
}

#[test]
fn a_job_is_cancelled_only_before_it_starts() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    one_thread().block_on(async {
        let (release, mut running) = occupy_blocking_thread();
        let queued = blocking::spawn(|| RUNS.fetch_add(1, SeqCst)).unwrap();
        assert!(time::timeout(MS, blocking::run(|| RUNS.fetch_add(1, SeqCst))).await.is_err());
        assert!(queued.cancel() && !running.cancel());
        assert!(queued.await.unwrap_err().is_cancelled());
        assert!(time::timeout(MS, &mut running).await.is_err() && running.try_join().is_none());
        drop(release);
        running.await.unwrap();
        assert_eq!(blocking::run(|| RUNS.load(SeqCst)).await.unwrap(), 0);
    });
}

#[test]
fn panics_in_jobs_and_their_destructors_are_contained() {
    one_thread().block_on(async {
        let panic = blocking::spawn(|| panic!("boom")).unwrap().await.unwrap_err();
        assert!(panic.is_panic());
        assert_mentions(panic, "boom");

        let (release, _) = occupy_blocking_thread();
        drop(blocking::spawn(|| on_drop(|| panic!("in an unread output"))));
        let bomb = on_drop(|| panic!("in a cancelled job"));
        let cancelled = blocking::spawn(move || drop(bomb)).unwrap();
        assert!(cancelled.cancel());
        assert!(cancelled.await.unwrap_err().is_cancelled());
        drop(release);
        assert_eq!(blocking::run(|| 1).await.unwrap(), 1);
    });
}

#[test]
fn dropping_the_runtime_cancels_queued_jobs_and_does_not_wait_for_a_stuck_one() {
    let runtime = one_thread();
    let (release, stuck) = runtime.enter(occupy_blocking_thread);
    let mut queued = runtime.enter(|| blocking::spawn(|| ())).unwrap();
    drop(runtime);
    assert!(queued.try_join().unwrap().unwrap_err().is_cancelled());
    assert!(!stuck.is_finished());
    drop(release);
    real_runtime().block_on(stuck).unwrap();
}

#[test]
fn stuck_jobs_hold_up_neither_files_nor_lookups() {
    one_thread().block_on(async {
        let _stuck = occupy_blocking_thread();
        assert!(fs::metadata(".").await.unwrap().is_dir());
        assert!(onbeat::net::lookup_host("localhost:1").await.is_ok());
    });
}

#[test]
fn mistakes_are_named() {
    assert!(matches!(blocking::spawn(|| ()), Err(SpawnError::NoRuntime)));
    assert_mentions(settings().blocking_threads(0).build().unwrap_err(), "blocking_threads");
    assert_mentions(settings().ring_entries(0).build().unwrap_err(), "ring_entries");
}

#[cfg(target_os = "linux")]
#[test]
fn threads_start_when_asked_take_no_signals_rest_and_end_with_the_runtime() {
    /// A thread takes its name, and leaves `/proc`, a moment after it starts or is joined.
    fn until_sleeping(count: usize) -> Vec<String> {
        loop {
            let threads = threads_named("onbeat-");
            if threads.len() == count && threads.iter().all(|status| status.contains("sleeping")) {
                return threads;
            }
            thread::sleep(MS);
        }
    }
    fn field(status: &str, name: &str) -> String {
        status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
    }
    in_child(|| {
        let lazy = real_runtime();
        lazy.block_on(time::sleep(MS));
        until_sleeping(0);

        let limits = settings().blocking_threads(2).lookup_threads(1).file_threads(2);
        let eager = limits.start_helpers_up_front().build().unwrap();
        for status in until_sleeping(5) {
            let blocked = u64::from_str_radix(&field(&status, "SigBlk:"), 16).unwrap();
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGCHLD, libc::SIGXFSZ] {
                assert_ne!(blocked & 1 << (signal - 1), 0);
            }
        }
        eager.block_on(blocking::run(|| ())).unwrap();
        let switches = || {
            thread::sleep(100 * MS);
            Vec::from_iter(
                until_sleeping(5).iter().map(|status| field(status, "voluntary_ctxt_switches:")),
            )
        };
        assert!((0..5).any(|_| switches() == switches()));
        drop(eager);
        until_sleeping(0);
    });
}
