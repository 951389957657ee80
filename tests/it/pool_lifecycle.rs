//! How a pool starts and ends.

use std::cell::RefCell;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use onbeat::pool::{self, Pool};
use onbeat::runtime::{self, Refused, Spawner};
use onbeat::{fiber, task, time};
use proptest::prelude::*;

use crate::support::*;

#[test]
fn if_the_second_worker_fails_the_others_end_and_no_task_has_run() {
    for fault in ["settings", "init", "panic"] {
        let (value, (tell, ran)) = (Arc::new(()), mpsc::channel());
        let held = Arc::clone(&value);
        let commands = move |index| usize::from(index != 1 || fault != "settings");
        let init = move |index| {
            let [local, pooled] = [tell.clone(), tell.clone()];
            onbeat::spawn(async move { local.send(()) })?;
            thread::sleep(if index == 1 { Duration::ZERO } else { 5 * MS });
            pool::current().unwrap().call(move || pooled.send(()))?;
            pool::current().unwrap().workers()[1].post(|| ())?;
            match (index, fault) {
                (1, "init") => Err(ErrorKind::NotFound.into()),
                (1, "panic") => panic!("in init"),
                _ => Ok(Arc::clone(&held)),
            }
        };
        let pool = workers(3)
            .runtime(move |at| runtime::Builder::new().command_capacity(8 * commands(at)));
        assert_mentions(pool.build_with(init, |_| ()).unwrap_err(), "worker 1 ");
        assert_eq!(ran.try_recv(), Err(mpsc::TryRecvError::Disconnected));
        assert_eq!(Arc::strong_count(&value), 1);
    }
    assert_eq!(Pool::new(0).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[cfg(target_os = "linux")]
#[test]
fn a_refused_thread_or_descriptor_is_an_error_that_leaves_nothing_behind() {
    skip_under!(Qemu, sandbox::NO_SECCOMP);
    in_child(|| {
        let count = |what| std::fs::read_dir(format!("/proc/self/{what}")).unwrap().count();
        let (descriptors, threads) = (count("fd"), count("task"));
        limit_descriptors(descriptors as libc::rlim_t + 6);
        assert_mentions(Pool::new(4).unwrap_err(), "could not start");
        wait_until("descriptors and threads are released", || {
            (count("fd"), count("task")) == (descriptors, threads)
        });

        sandbox::refuse_threads();
        let error = Pool::new(2).unwrap_err();
        assert_mentions(&error, "thread");
        assert_ne!(error.kind(), ErrorKind::WouldBlock);
    });
}

#[test]
fn shutdown_stops_intake_cancels_drains_and_collects_each_workers_state() {
    type Journal = RefCell<Vec<&'static str>>;
    let pool = workers(2).build_with(|_| Ok(Journal::default()), Journal::take).unwrap();
    let (tell, started) = mpsc::channel();
    let tidy = move || {
        let note = |event| pool::state::<Journal>().unwrap().borrow_mut().push(event);
        tell.send(()).unwrap();
        fiber::wait(pending::<()>()).unwrap_err();
        note("cancelled");
        assert!(matches!(pool::spawn(async {}), Err(Refused::Closed(_))));
        fiber::shield(|| fiber::wait(time::sleep(MS))).unwrap();
        note("drained");
    };
    let tasks = pool.on_each(tidy, Spawner::spawn_fiber);
    assert_eq!(started.iter().take(2).count(), 2);
    let handle = pool.handle().clone();
    for report in pool.shutdown(Duration::MAX) {
        assert!(report.tasks.is_clean());
        assert_eq!(report.output, ["cancelled", "drained"]);
    }
    tasks.into_iter().for_each(|task| task.unwrap().join().unwrap());
    assert!(matches!(handle.post(|| ()), Err(Refused::Closed(_))));
}

#[test]
fn a_task_that_outlasts_the_grace_is_named_and_still_ends() {
    let (pool, (tell, started)) = (workers(1).build().unwrap(), mpsc::channel());
    let slow = move || fiber::shield(|| (tell.send(()), fiber::wait(time::sleep(HOUR))).1.is_err());
    let task = pool.with(task::Builder::new().name("slow")).spawn_fiber(slow).unwrap();
    started.recv().unwrap();
    assert_eq!(pool.shutdown(MS)[0].tasks.unfinished, [Some("slow".into())]);
    assert!(task.join().unwrap());
}

#[test]
fn a_worker_outlives_a_stop_and_a_panic() {
    let pool = workers(1).build().unwrap();
    pool.worker(0).unwrap().stop();
    assert!(pool.call(|| panic!("in a job")).unwrap().join().unwrap_err().is_panic());
    assert_eq!(pool.call(|| 1).unwrap().join().unwrap(), 1);
}

#[test]
fn its_own_worker_may_drop_a_pool_and_is_told_not_to_shut_it_down() {
    let [dropped, shut_down] = [(); 2].map(|()| workers(2).build().unwrap());
    let endless = dropped.on_each((), |worker, ()| Ok(worker.spawn(pending::<()>()).unwrap()));
    dropped.handle().clone().call(|| drop(dropped)).unwrap().join().unwrap();
    assert!(endless.into_iter().all(|task| task.unwrap().join().unwrap_err().is_cancelled()));

    let mistake = shut_down.handle().clone().call(|| shut_down.shutdown(MS)).unwrap();
    assert_mentions(mistake.join().unwrap_err(), "its own worker");
    assert_mentions(panic_message(|| pool::spawn(async {})), "outside a pool");
}

/// Sends the work that `plan` describes until it is refused, and sees every handle resolve.
fn race(there: &Spawner, plan: &[(u8, u8, bool)], value: &Arc<()>) {
    let mut tasks = Vec::new();
    for &(form, priority, is_cancelled) in plan {
        let (there, value) = (there.with_priority(level(priority)), Arc::clone(value));
        let sent: io::Result<_> = match form {
            0 => there.when_room_blocking(|| drop(value), Spawner::call).map_err(Into::into),
            1 => there.when_room_blocking(hold(value), Spawner::spawn).map_err(Into::into),
            _ => {
                let parent = || {
                    let child = pool::here().map(|here| here.spawn(hold(Arc::clone(&value))));
                    _ = fiber::wait(hold((value, child)));
                };
                there.when_room_blocking(parent, Spawner::spawn_fiber).map_err(Into::into)
            }
        };
        let Ok(task) = sent else { break };
        if is_cancelled {
            task.cancel();
        }
        tasks.push(task);
    }
    for outcome in tasks.into_iter().map(|task| task.join()) {
        assert!(outcome.as_ref().err().is_none_or(|error| error.is_cancelled()), "{outcome:?}");
    }
}

#[test]
fn a_shutdown_may_race_spawns_and_cancels() {
    let plan = prop::collection::vec((0..3_u8, 0..8_u8, any::<bool>()), 0..60);
    let cases = (prop::array::uniform3(plan), 0..600_u32, any::<[bool; 2]>());
    for_all(200, cases, |(plans, delay, [is_fixed, has_grace])| {
        let settings = move |_| match is_fixed {
            true => runtime::Builder::new().capacity(room_for(4).commands(2)),
            false => runtime::Builder::new().command_capacity(2),
        };
        let (pool, value) = (workers(2).runtime(settings).build().unwrap(), Arc::new(()));
        let places: [Spawner; 3] =
            [Spawner::clone(&pool), Spawner::clone(&pool), Spawner::clone(&pool.workers()[1])];
        thread::scope(|scope| {
            for (there, plan) in places.iter().zip(&plans) {
                scope.spawn(|| race(there, plan, &value));
            }
            thread::sleep(delay * US);
            match has_grace {
                true => assert!(pool.shutdown(HOUR).iter().all(|worker| worker.tasks.is_clean())),
                false => drop(pool),
            }
        });
        assert_eq!(Arc::strong_count(&value), 1);
    });
}
