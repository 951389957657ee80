//! An urgent task does not wait for a lazy one that a busy task keeps from running. `inheritance`
//! has the mutex.

use std::future::pending;
use std::sync::mpsc;

use onbeat::sync::{self, Event, Semaphore, oneshot, remote};
use onbeat::task::{CancelToken, Group};
use onbeat::{Priority, blocking, fiber, task, time};

use crate::support::*;

/// Runs `urgent` at `HIGH` beside a busy `NORMAL` task, which must not delay it.
async fn assert_prompt(form: Form, urgent: impl Future<Output = ()> + 'static) {
    let busy = Form::Async.spawn_with(at(Priority::NORMAL), async {
        loop {
            time::advance(100 * US);
            task::checkpoint().await;
        }
    });
    let start = time::now();
    join(form.spawn_with(at(Priority::HIGH), urgent)).await;
    assert!(time::now() - start < 1500 * US, "it took {:?}", time::now() - start);
    busy.cancel();
}

fn lazy(form: Form, work: impl Future<Output = ()> + 'static) -> Handle {
    form.spawn_with(at(Priority::LOW), work)
}

fn priority_of(task: &Handle) -> Priority {
    task.task().priority().unwrap()
}

/// Lets the caller act while no `LOW` task runs, and resume at once after an urgent one.
fn rise() {
    task::current().unwrap().set_priority(Priority::HIGHEST).unwrap();
}

#[test]
fn the_holder_of_a_permit_or_a_reserved_place_inherits() {
    on_virtual_clock(|form| async move {
        let (semaphore, (sender, _receiver)) = (leak(Semaphore::new(1)), leak(sync::channel(1)));
        let go = leak(Event::manual());
        lazy(form, async { drop((semaphore.acquire().await, go.wait().await)) });
        lazy(form, async { drop((sender.reserve().await, go.wait().await)) });
        settle().await;
        rise();
        go.set();
        assert_prompt(form, async { drop(semaphore.acquire().await) }).await;
        assert_prompt(form, async { sender.send(()).await.unwrap() }).await;
    });
}

#[test]
fn every_holder_inherits_for_exactly_as_long_as_a_task_waits() {
    on_virtual_clock(|form| async move {
        let semaphore = leak(Semaphore::new(300));
        let holds = || lazy(Form::Async, async { hold(semaphore.acquire().await).await });
        let holders = Vec::from_iter((0..300).map(|_| holds()));
        let assert_all = async |priority| {
            settle().await;
            assert!(holders.iter().all(|holder| priority_of(holder) == priority));
        };
        assert_all(Priority::LOW).await;
        let waiter = form.spawn(async { drop(semaphore.acquire().await) });
        assert_all(Priority::NORMAL).await;
        waiter.task().set_priority(Priority::HIGH).unwrap();
        assert_all(Priority::HIGH).await;
        waiter.cancel();
        assert_all(Priority::LOW).await;
    });
}

#[test]
fn a_donation_passes_through_a_permit_and_then_a_mutex() {
    on_virtual_clock(|form| async move {
        let (semaphore, mutex) = (leak(Semaphore::new(1)), leak(sync::Mutex::new(())));
        let last = lazy(form, async { hold(mutex.lock().await).await });
        lazy(form, async { drop((semaphore.acquire().await, mutex.lock().await)) });
        settle().await;
        form.spawn_with(at(Priority::HIGH), async { drop(semaphore.acquire().await) });
        settle().await;
        assert_eq!(priority_of(&last), Priority::HIGH);
    });
}

#[test]
fn a_task_that_adopts_a_permit_inherits_in_place_of_the_one_that_took_it() {
    on_virtual_clock(|form| async move {
        let semaphore = leak(Semaphore::new(1));
        let mut permit = semaphore.acquire_owned().await;
        let holder = lazy(form, async move {
            permit.adopt();
            hold(permit).await;
        });
        form.spawn_with(at(Priority::HIGH), async { drop(semaphore.acquire().await) });
        settle().await;
        assert_eq!(priority_of(&holder), Priority::HIGH);
        assert_eq!(task::current().unwrap().priority(), Ok(Priority::NORMAL));
    });
}

#[test]
fn what_was_granted_to_a_lazy_task_that_has_not_run_is_overtaken() {
    on_virtual_clock(|form| async move {
        let semaphore = leak(Semaphore::new(0));
        let ((to_full, full), (to_empty, empty)) = (leak(sync::channel(1)), leak(sync::channel(1)));
        to_full.try_send("first").unwrap();
        let waiters = [
            lazy(form, semaphore.consume(1)),
            lazy(form, async { to_full.send("lazy").await.unwrap() }),
            lazy(form, async { assert_eq!(empty.recv().await, Ok("for the lazy")) }),
        ];
        settle().await;
        rise();
        semaphore.signal(1);
        assert_eq!(full.try_recv(), Ok("first"));
        to_empty.try_send("for the urgent").unwrap();
        let urgent = async {
            semaphore.consume(1).await;
            to_full.try_send("urgent").unwrap();
            assert_eq!(empty.recv().await, Ok("for the urgent"));
        };
        assert_prompt(form, urgent).await;

        settle().await;
        assert!(waiters.iter().all(|waiter| !waiter.is_finished()));
        semaphore.signal(1);
        to_empty.try_send("for the lazy").unwrap();
        assert_eq!([full.recv().await, full.recv().await], [Ok("urgent"), Ok("lazy")]);
        join_all(waiters).await;
    });
}

#[test]
fn an_overtaken_waiter_keeps_its_place_and_an_equal_cannot_overtake() {
    on_virtual_clock(|form| async move {
        let (semaphore, log) = (leak(Semaphore::new(0)), Log::new());
        for name in ["a", "b", "c"] {
            form.spawn(async move { log.push((semaphore.consume(2).await, name).1) });
        }
        settle().await;
        semaphore.signal(4);
        assert!(!semaphore.try_consume(1));
        rise();
        assert!(!semaphore.try_consume(5) && semaphore.try_consume(3));
        for (more, expected) in [(0, &[][..]), (1, &["a"]), (2, &["b"]), (2, &["c"])] {
            semaphore.signal(more);
            settle().await;
            assert_eq!(log.take(), expected);
        }
        assert_eq!(semaphore.value(), 0);
    });
}

#[test]
fn a_waiter_that_rises_overtakes_too() {
    on_virtual_clock(|form| async move {
        let semaphore = leak(Semaphore::new(0));
        let [first, second] = [(); 2].map(|()| lazy(form, semaphore.consume(1)));
        settle().await;
        semaphore.signal(1);
        second.task().set_priority(Priority::HIGH).unwrap();
        task::yield_now().await;
        assert!(second.is_finished());
        settle().await;
        assert!(!first.is_finished());
    });
}

#[test]
fn a_remote_message_goes_to_the_most_urgent_waiter() {
    on_virtual_clock(|form| async move {
        let (sender, receiver) = leak(remote::channel(1));
        lazy(form, async { _ = receiver.recv().await });
        settle().await;
        rise();
        let urgent = async {
            Form::Async.spawn(async { sender.try_send(()).unwrap() });
            receiver.recv().await.unwrap();
        };
        assert_prompt(form, urgent).await;
    });
}

#[test]
fn a_cancelled_task_inherits_from_whoever_waits_for_its_end() {
    on_virtual_clock(|form| async move {
        rise();
        let in_group = move |options: task::Builder| {
            let mut group = Group::new();
            for _ in 0..300 {
                group
                    .spawn_with(|| Ok(Form::Async.spawn_with(options.clone(), pending())))
                    .unwrap();
            }
            group
        };
        let parent = lazy(form, async move { hold(in_group(at(Priority::LOW))).await });
        settle().await;
        assert_prompt(form, async move {
            parent.cancel();
            join_cancelled(parent).await;
        })
        .await;

        assert_prompt(form, async move { in_group(at(Priority::LOW)).shutdown().await }).await;
        assert_prompt(form, async move { drop(in_group(at(Priority::LOW))) }).await;

        // By a token: before the wait, and during it.
        for delay in [None, Some(MS)] {
            assert_prompt(form, async move {
                let token = CancelToken::new();
                let options = at(Priority::LOW).cancel_on(&token);
                let (mut group, alone) =
                    (in_group(options.clone()), form.spawn_with(options, pending()));
                match delay {
                    Some(delay) => drop(
                        Form::Async
                            .spawn(async move { (time::sleep(delay).await, token.cancel()).1 }),
                    ),
                    None => token.cancel(),
                }
                futures_lite::future::zip(group.join_all(), join_cancelled(alone)).await;
            })
            .await;
        }
    });
}

#[test]
fn the_children_that_a_fibers_scope_cancels_inherit_from_it() {
    on_virtual_clock(|_| async {
        let ended = shared(None);
        let parent = at(Priority::HIGH).spawn_fiber(move || {
            fiber::scope(|scope| {
                let child = async {
                    let _notes = on_drop(|| ended.set(task::current().unwrap().priority().ok()));
                    pending::<()>().await;
                };
                scope.with(at(Priority::LOW)).spawn(child).unwrap();
            })
        });
        let parent = parent.unwrap();
        settle().await;
        parent.cancel();
        let _cancelled = parent.await;
        assert_eq!(ended.get(), Some(Priority::HIGH));
    });
}

#[test]
fn waiting_for_a_result_lends_only_on_request_and_only_meanwhile() {
    on_virtual_clock(|form| async move {
        let (reply, replied) = oneshot::channel();
        let go = leak(Event::manual());
        let mut server = lazy(form, async move { hold((go.wait().await, reply.send(()))).await });
        assert!(time::timeout(MS, &mut server).await.is_err());
        let server = server.task();

        let client = form.spawn(async move { server.lend_while(replied).await.unwrap() });
        assert_eq!(server.priority(), Ok(Priority::LOW));
        for priority in [Priority::NORMAL, Priority::HIGHEST, Priority::HIGH] {
            client.task().set_priority(priority).unwrap();
            settle().await;
            assert_eq!(server.priority(), Ok(priority));
        }
        rise();
        go.set();
        assert_prompt(form, join(client)).await;
        assert_eq!(server.priority(), Ok(Priority::LOW));
    });
}

#[test]
fn an_urgent_job_does_not_queue_behind_lazy_ones_that_have_every_thread() {
    on_real_clock(|form| async move {
        let ((started, starts), mut gates) = (remote::channel(32), Vec::new());
        for _ in 0..20 {
            let ((gate, opened), started) = (mpsc::channel::<()>(), started.clone());
            gates.push(gate);
            let job = move || _ = (started.try_send(()), opened.recv());
            lazy(Form::Async, async { blocking::run(job).await.unwrap() });
        }
        for _ in 0..16 {
            starts.recv().await.unwrap();
        }
        join(form.spawn(async { blocking::run(|| ()).await.unwrap() })).await;
        assert!(starts.is_empty(), "more than 16 jobs of one priority ran");
    });
}

#[test]
fn a_queued_job_moves_up_when_its_task_inherits() {
    each_form(|form| {
        settings().blocking_threads(1).build().unwrap().block_on(async {
            let ((gate, _job), (log, order)) = (occupy_blocking_thread(), mpsc::channel());
            let mutex = leak(sync::Mutex::new(()));
            let job = |name| {
                let log = log.clone();
                async move { blocking::run(move || log.send(name).unwrap()).await.unwrap() }
            };
            let holders_job = job("holder");
            let holder = lazy(form, async { drop((mutex.lock().await, holders_job.await)) });
            let other = form.spawn(job("other"));
            settle_in_real_time().await;
            let urgent = form.spawn_with(at(Priority::HIGH), async { drop(mutex.lock().await) });
            settle_in_real_time().await;
            drop(gate);
            join_all([holder, other, urgent]).await;
            assert!(order.try_iter().eq(["holder", "other"]));
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn cancelled_opens_of_a_fifo_neither_use_up_threads_nor_lose_its_writer() {
    use onbeat::fs::{self, File};

    in_child(|| {
        let dir = scratch();
        let fifo = fifo_at(dir.path().join("fifo"));
        settings().file_threads(1).build().unwrap().block_on(async {
            for _ in 0..40 {
                assert!(time::timeout(2 * MS, File::open(&fifo)).await.is_err());
            }
            fs::metadata(&fifo).await.unwrap();
            assert!(threads_named("onbeat-file").len() <= 2);

            let mut open = Box::pin(File::open(&fifo));
            assert!(time::timeout(MS, &mut open).await.is_err());
            // The one thread that counts has then made that call's job.
            fs::metadata(&fifo).await.unwrap();
            std::fs::write(&fifo, "sent").unwrap();
            let mut received = [0; 4];
            open.await.unwrap().read_exact(&mut received).await.unwrap();
            assert_eq!(&received, b"sent");
        });
    });
}

#[test]
fn a_holder_that_waits_for_another_permit_does_not_keep_itself_or_others_urgent() {
    on_virtual_clock(|form| async move {
        for bystanders in [1, 200] {
            let semaphore = leak(Semaphore::new(bystanders + 2));
            let holds = || lazy(Form::Async, async { hold(semaphore.acquire().await).await });
            let mut holders = Vec::from_iter((0..bystanders).map(|_| holds()));
            for _ in 0..2 {
                holders.push(lazy(form, async {
                    let _first = semaphore.acquire().await;
                    task::yield_now().await;
                    drop(semaphore.acquire().await);
                }));
            }
            settle().await;
            let assert_all = async |priority| {
                settle().await;
                assert!(holders.iter().all(|holder| priority_of(holder) == priority));
            };
            let wait =
                |options| form.spawn_with(options, async { drop(semaphore.acquire().await) });
            let (normal, high) = (wait(at(Priority::NORMAL)), wait(at(Priority::HIGH)));
            assert_all(Priority::HIGH).await;
            high.cancel();
            assert_all(Priority::NORMAL).await;
            normal.task().set_priority(Priority::LOW).unwrap();
            assert_all(Priority::LOW).await;

            let waiting_holder = holders[bystanders].task();
            let lender = form.spawn_with(at(Priority::HIGH), waiting_holder.lend_while(pending()));
            assert_all(Priority::HIGH).await;
            lender.cancel();
            assert_all(Priority::LOW).await;
        }
    });
}

#[test]
fn a_remote_waiter_moves_up_when_it_rises() {
    on_virtual_clock(|form| async move {
        let (sender, receiver) = leak(remote::channel(1));
        let [first, second] = [(); 2].map(|()| lazy(form, async { _ = receiver.recv().await }));
        settle().await;
        second.task().set_priority(Priority::HIGH).unwrap();
        settle().await;
        sender.try_send(()).unwrap();
        settle().await;
        assert!(second.is_finished() && !first.is_finished());
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_writer_that_comes_between_two_opens_of_a_fifo_is_heard_and_the_clock_goes_on() {
    use onbeat::fs::File;

    let dir = scratch();
    let fifo = fifo_at(dir.path().join("fifo"));
    virtual_runtime().block_on(async {
        let mut open = Box::pin(File::open(&fifo));
        assert!(futures_lite::future::poll_once(&mut open).await.is_none());
        // A writer that does not wait gets in only while that open does.
        let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NONBLOCK;
        std::thread::sleep(50 * MS);
        drop(open);
        time::sleep(HOUR).await;
        if let Ok(writer) = rustix::fs::open(&fifo, flags, rustix::fs::Mode::empty()) {
            rustix::io::write(writer, b"x").unwrap();
            assert_eq!(File::open(&fifo).await.unwrap().read(&mut [0]).await.unwrap(), 1);
        }
    });
}

#[test]
fn a_waiter_that_an_event_has_woken_is_not_overtaken() {
    on_virtual_clock(|form| async move {
        let event = leak(Event::auto_reset());
        let waiter = lazy(form, event.wait());
        settle().await;
        event.set();
        assert!(!event.try_wait() && time::timeout(MS, event.wait()).await.is_err());
        assert!(waiter.is_finished());
    });
}

#[test]
fn an_urgent_member_of_a_token_is_not_left_behind_a_descendants_crowd() {
    on_virtual_clock(|form| async move {
        let root = CancelToken::new();
        let middle = root.child();
        let leaf = middle.child();
        let member =
            |priority, token| Form::Async.spawn_with(at(priority).cancel_on(token), pending());
        member(Priority::HIGH, &leaf);
        for _ in 0..2000 {
            member(Priority::LOW, &leaf);
        }
        let urgent = member(Priority::HIGH, &middle);
        settle().await;
        task::current().unwrap().set_priority(Priority::LOW).unwrap();
        root.cancel();
        join(form.spawn_with(at(Priority::NORMAL), async move { assert!(urgent.is_finished()) }))
            .await;
    });
}
