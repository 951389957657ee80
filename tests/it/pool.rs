//! Where a pool's work runs.

use std::future::pending;
use std::io::{Read, Write};
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::thread;

use onbeat::runtime::{self, Refused, Spawner};
use onbeat::task::{self, CancelToken, Group};
use onbeat::{Priority, fiber, pool};

use crate::support::*;

#[test]
fn work_goes_to_a_named_worker_or_to_each() {
    let pool = workers(3).thread_name("crew").build().unwrap();
    let name = || thread::current().name().unwrap().to_owned();
    let names = pool.on_each(name, Spawner::spawn_fiber).into_iter();
    assert!(names.map(|task| task.unwrap().join().unwrap()).eq(["crew-0", "crew-1", "crew-2"]));
    assert!(pool.worker(3).is_none());

    let named = pool.worker(1).unwrap();
    let busy = occupy(named);
    let stays = named.call(pool::worker_index).unwrap();
    thread::sleep(5 * MS);
    drop(busy);
    assert_eq!(stays.join().unwrap(), Some(1));
}

#[test]
fn work_goes_to_the_worker_with_the_fewest_tasks() {
    let pool = workers(3).build().unwrap();
    for loaded in [0, 2].map(|index| pool.worker(index).unwrap()) {
        (0..10).for_each(|_| drop(loaded.spawn(pending::<()>()).unwrap()));
        loaded.call(|| ()).unwrap().join().unwrap();
    }
    // Another worker may take what is placed on one that has yet to fall idle.
    wait_until("all work goes to the unloaded worker", || {
        (0..10).all(|_| {
            thread::sleep(MS);
            pool.call(pool::worker_index).unwrap().join().unwrap() == Some(1)
        })
    });
}

#[test]
fn an_idle_worker_takes_a_stuck_ones_work_most_urgent_first() {
    let pool = workers(2).build().unwrap();
    let [stuck, thief] = [0, 1].map(|index| occupy(pool.worker(index).unwrap()));
    let (tell, told) = mpsc::channel();
    let ((give, given), (_release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let holder = move || _ = (give.send(pool::here().unwrap()), released.recv());
    pool.worker(0).unwrap().post(holder).unwrap();
    drop(stuck);
    let on_stuck = given.recv().unwrap();
    for priority in [2, 7, 0, 5].map(level) {
        let tell = tell.clone();
        let work = move || tell.send((priority.level(), pool::worker_index().unwrap())).unwrap();
        on_stuck.with_priority(priority).post(work).unwrap();
    }
    drop((thief, tell));
    assert!(told.iter().eq([(7, 1), (5, 1), (2, 1), (0, 1)]));
}

#[test]
fn a_sleeping_worker_is_woken_for_what_a_busy_task_spawns() {
    let pool = workers(2).build().unwrap();
    for _ in 0..200 {
        let parent = pool.call(|| {
            let (tell, told) = mpsc::channel();
            drop(pool::spawn_fiber(move || tell.send(pool::worker_index())).unwrap());
            told.recv().unwrap() != pool::worker_index()
        });
        assert!(parent.unwrap().join().unwrap());
    }
}

#[test]
fn a_tree_of_tasks_adds_up_and_none_changes_thread() {
    fn leaves(depth: u32) -> Pin<Box<dyn Future<Output = u32> + Send>> {
        Box::pin(async move {
            let Some(below) = depth.checked_sub(1) else { return 1 };
            let home = pool::worker_index();
            let [left, right] = [(); 2].map(|()| pool::spawn(leaves(below)).unwrap());
            let sum = left.await.unwrap() + right.await.unwrap();
            assert_eq!(pool::worker_index(), home);
            sum
        })
    }
    assert_eq!(workers(3).build().unwrap().spawn(leaves(13)).unwrap().join().unwrap(), 1 << 13);
}

#[test]
fn a_wide_tree_does_not_fill_the_backlog() {
    fn leaves(depth: u32) -> Pin<Box<dyn Future<Output = u32> + Send>> {
        Box::pin(async move {
            let Some(below) = depth.checked_sub(1) else { return 1 };
            let mut sum = 0;
            for child in [(); 10].map(|()| pool::spawn(leaves(below)).unwrap()) {
                sum += child.await.unwrap();
            }
            sum
        })
    }
    let small = |_| runtime::Builder::new().command_capacity(256);
    let pool = workers(1).runtime(small).build().unwrap();
    assert_eq!(pool.spawn(leaves(5)).unwrap().join().unwrap(), 100_000);
}

/// A task that spawns its like and ends, until the pool closes.
fn chain() {
    let posted = pool::here().unwrap().post(chain);
    assert!(!matches!(posted, Err(Refused::Full(_))));
}

#[test]
fn endless_chains_of_spawns_do_not_starve_older_work() {
    // The backlog is short or long, and the worker has no other task or one that is always ready.
    for (older, is_busy) in [(5, false), (5, true), (100, false), (100, true)] {
        let small = |_| runtime::Builder::new().command_capacity(256);
        let pool = workers(1).runtime(small).build().unwrap();
        let ran = leak(AtomicUsize::new(0));
        let fill = move || {
            let here = pool::here().unwrap();
            // These are the oldest, and each leaves the backlog longer than it found it.
            (0..2).for_each(|_| here.post(|| (0..2).for_each(|_| chain())).unwrap());
            (0..older).for_each(|_| here.post(move || _ = ran.fetch_add(1, SeqCst)).unwrap());
            (0..2).for_each(|_| chain());
            let spin = async {
                loop {
                    task::yield_now().await;
                }
            };
            is_busy.then(|| onbeat::spawn(spin).unwrap());
        };
        pool.post(fill).unwrap();
        wait_until("the older work has run", || ran.load(SeqCst) == older);
        assert_eq!(pool.call(|| 7).unwrap().join().unwrap(), 7);
    }
}

#[test]
fn a_tree_that_nobody_joins_does_not_fill_the_backlog() {
    fn grow(depth: u32, leaves: mpsc::Sender<()>) {
        let Some(below) = depth.checked_sub(1) else { return leaves.send(()).unwrap() };
        for leaves in std::iter::repeat_n(leaves, 10) {
            pool::here().unwrap().post(move || grow(below, leaves)).unwrap();
        }
    }
    let small = |_| runtime::Builder::new().command_capacity(256);
    let (pool, (tell, leaves)) = (workers(1).runtime(small).build().unwrap(), mpsc::channel());
    pool.post(move || grow(5, tell)).unwrap();
    assert_eq!(leaves.iter().count(), 100_000);
}

#[test]
fn accepted_connections_are_served_by_fibers_on_every_worker() {
    let (pool, (listener, addr)) = (workers(2).build().unwrap(), listen());
    let acceptor = async move {
        while let Ok((stream, _)) = listener.accept().await {
            let serve = move || {
                let mut stream = fiber::Io::new(stream);
                while stream.read_exact(&mut [0]).is_ok() {
                    stream.write_all(&[pool::worker_index().unwrap() as u8]).unwrap();
                }
            };
            pool::current().unwrap().spawn_fiber(serve).unwrap();
        }
    };
    pool.spawn(acceptor).unwrap();
    let (mut clients, mut served) = (Vec::new(), [0; 2]);
    while served.iter().any(|&count| count < 5) {
        let (mut client, mut worker) = (std::net::TcpStream::connect(addr).unwrap(), [0]);
        client.write_all(&[0]).and_then(|()| client.read_exact(&mut worker)).unwrap();
        served[usize::from(worker[0])] += 1;
        clients.push(client);
        assert!(clients.len() < 200, "{served:?}");
    }
}

#[test]
fn a_group_and_a_token_reach_tasks_on_every_worker() {
    let (pool, alive) = (workers(2).build().unwrap(), leak(AtomicUsize::new(0)));
    let member = move || {
        alive.fetch_add(1, SeqCst);
        assert!(fiber::wait(pending::<()>()).is_err());
        thread::sleep(2 * MS);
        alive.fetch_sub(1, SeqCst);
    };
    each_form(|form| {
        let (runtime, pool) = (real_runtime(), pool.handle().clone());
        let parent = form.spawn_on(&runtime, async move {
            let mut group = Group::new();
            for task in pool.on_each(member, Spawner::spawn_fiber) {
                group.spawn_with(|| task.unwrap().into_local()).unwrap();
            }
            group.join_all().await;
        });
        runtime.run_until_idle();
        wait_until("two tasks are alive", || alive.load(SeqCst) == 2);
        parent.cancel();
        let _either_way = runtime.block_on(parent);
        assert_eq!(alive.load(SeqCst), 0);
    });

    let token = CancelToken::new();
    let options = task::Builder::new().cancel_on(&token);
    let tasks = pool.on_each(member, |worker, work| worker.with(options.clone()).spawn_fiber(work));
    wait_until("two tasks are alive", || alive.load(SeqCst) == 2);
    token.cancel();
    tasks.into_iter().for_each(|task| task.unwrap().join().unwrap());
}

#[test]
fn a_fixed_pool_holds_exactly_its_capacity_and_recovers() {
    let fixed = |_| runtime::Builder::new().capacity(room_for(2).commands(3));
    let (pool, started) = (workers(2).runtime(fixed).build().unwrap(), leak(AtomicUsize::new(0)));
    let (finish, finished) = onbeat::sync::remote::channel::<()>(1);
    let job = || {
        let finished = finished.clone();
        async move { (started.fetch_add(1, SeqCst), finished.recv().await).1.is_err() }
    };
    let send = |_| pool.when_room_blocking(job(), Spawner::spawn).unwrap();
    let tasks: Vec<_> = (0..2 * (2 + 3)).map(send).collect();
    wait_until("all four have started", || started.load(SeqCst) == 4);
    assert!(matches!(pool.spawn(job()), Err(Refused::Full(_))));
    let urgent = pool.with_priority(Priority::HIGH).spawn(job()).unwrap();
    drop(finish);
    assert!(tasks.into_iter().chain([urgent]).all(|task| task.join().unwrap()));
}

#[cfg(target_os = "linux")]
#[test]
fn idle_workers_never_wake_even_with_work_that_has_no_room() {
    /// The state of each worker, and how often it has left its CPU.
    fn activity() -> Vec<String> {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let statuses = threads.map(|thread| std::fs::read_to_string(thread.path().join("status")));
        let workers = statuses.flatten().filter(|status| status.contains("onbeat-"));
        let telling = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
        workers.map(|status| status.lines().filter(telling).collect()).collect()
    }

    in_child(|| {
        let fixed = |_| runtime::Builder::new().capacity(room_for(1));
        let pools = [workers(3), workers(3).runtime(fixed)].map(|pool| pool.build().unwrap());
        for pool in &pools {
            (0..5).for_each(|_| drop(pool.spawn(onbeat::time::sleep(HOUR)).unwrap()));
        }
        wait_until("every worker stays asleep", || {
            let before = activity();
            thread::sleep(200 * MS);
            before.len() == 6
                && before.iter().all(|worker| worker.contains("sleeping"))
                && activity() == before
        });
    });
}
