//! Calls and events that concern very many tasks: an urgent task runs in between, and nobody else
//! can tell that they were served in portions.

use std::cell::Cell;
use std::future::pending;
use std::net::UdpSocket as StdSocket;
use std::pin::pin;
use std::rc::Rc;

use futures_lite::future::poll_once;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use onbeat::net::UdpSocket;
use onbeat::sync::{self, Event, Semaphore, remote, watch};
use onbeat::task::{CancelToken, Group};
use onbeat::{Priority, diagnostics, task, time};

use crate::support::*;

const CROWD: usize = 2000;

/// Spawns a crowd of `LOW` tasks of all forms, which count themselves once `wait` ends.
async fn crowd<F: Future + 'static>(mut wait: impl FnMut() -> F) -> &'static Cell<usize> {
    let ended = shared(0);
    for index in 0..CROWD {
        let (wait, counts) = (wait(), on_drop(move || ended.update(|ended| ended + 1)));
        // Not every system has the address space for so many stacks.
        let form = if index % 64 == 1 { Form::Fiber } else { Form::nth(index % 2 * 2) };
        form.spawn_with(at(Priority::LOW), async move { drop((wait.await, counts)) });
    }
    settle().await;
    ended
}

async fn assert_in_portions(ended: &Cell<usize>, call: impl FnOnce()) {
    call();
    let ready = at(Priority::HIGH).spawn(async { ready_tasks() }).unwrap().await.unwrap();
    assert!((1..CROWD / 2).contains(&ready), "{ready} were woken before the urgent task ran");
    settle().await;
    assert_eq!(ended.get(), CROWD);
}

#[test]
fn an_urgent_task_runs_before_a_whole_crowd_has_been_woken() {
    on_virtual_clock(|_| async {
        let event = leak(Event::manual());
        assert_in_portions(crowd(|| event.wait()).await, || event.set()).await;

        let semaphore = leak(Semaphore::new(0));
        assert_in_portions(crowd(|| semaphore.consume(1)).await, || semaphore.signal(CROWD)).await;

        let (sender, receiver) = leak(sync::channel::<()>(1));
        assert_in_portions(crowd(|| receiver.recv()).await, || sender.close()).await;

        let (sender, receiver) = leak(remote::channel::<()>(1));
        assert_in_portions(crowd(|| receiver.recv()).await, || sender.close()).await;

        let (sender, receiver) = watch::channel(0);
        let changed = || {
            let mut receiver = receiver.clone();
            async move { receiver.changed().await }
        };
        assert_in_portions(crowd(changed).await, || _ = sender.send(1)).await;

        let token = CancelToken::new();
        let cancelled = || {
            let child = token.child();
            async move { child.cancelled().await }
        };
        assert_in_portions(crowd(cancelled).await, || token.cancel()).await;
    });
}

#[test]
fn a_crowd_runs_in_order_and_before_what_became_ready_after_the_call() {
    on_virtual_clock(|form| async move {
        let (event, log) = (leak(Event::manual()), Log::new());
        for index in 0..CROWD {
            Form::Async.spawn(async move { log.push((event.wait().await, index).1) });
        }
        settle().await;
        event.set();
        form.spawn(async move { log.push(CROWD) });
        task::yield_now().await;
        assert!(log.take().into_iter().eq(0..=CROWD));
    });
}

#[test]
fn a_set_ends_exactly_the_waits_that_came_before_it() {
    on_virtual_clock(|form| async move {
        let event = leak(Event::manual());
        let ended = crowd(|| event.wait()).await;
        let mut last = pin!(event.wait());
        task::current().unwrap().set_priority(Priority::LOWEST).unwrap();
        assert!(poll_once(&mut last).await.is_none());
        event.set();
        assert!(poll_once(&mut last).await.is_some(), "its wait was over, though it was not woken");
        event.reset();
        let late = form.spawn_with(at(Priority::HIGH), event.wait());
        settle().await;
        assert_eq!((ended.get(), late.is_finished()), (CROWD, false));
    });
}

#[test]
fn a_semaphore_shows_what_is_left_once_the_crowd_has_been_served() {
    on_virtual_clock(|_| async {
        let semaphore = leak(Semaphore::new(0));
        let ended = crowd(|| semaphore.consume(1)).await;
        task::current().unwrap().set_priority(Priority::LOW).unwrap();
        semaphore.signal(CROWD + 2);
        assert!(semaphore.try_consume(1));
        assert_eq!(semaphore.value(), 1);
        settle().await;
        assert_eq!(ended.get(), CROWD);
    });
}

#[test]
fn no_member_of_a_cancelled_crowd_is_polled_again() {
    on_virtual_clock(|_| async {
        let (token, mut group, polls) = (CancelToken::new(), Group::new(), shared(0));
        let spin = move || async move {
            loop {
                polls.update(|polls| polls + 1);
                task::yield_now().await;
            }
        };
        let children = Vec::from_iter((0..CROWD).map(|_| token.child()));
        let spawn = |child| at(Priority::LOW).cancel_on(child).spawn(spin()).unwrap().task();
        let mut tasks = Vec::from_iter(children.iter().map(spawn));
        for _ in 0..CROWD {
            tasks.push(group.spawn_with(|| at(Priority::LOW).spawn(spin())).unwrap());
        }
        token.cancel();
        group.cancel();
        assert!(children.iter().all(CancelToken::is_cancelled));
        // These now outrank the rest of the cancel.
        for index in [CROWD - 1, 2 * CROWD - 1] {
            tasks[index].set_priority(Priority::HIGH).unwrap();
        }
        let newcomer = group.spawn(async { pending().await }).unwrap();
        settle().await;
        assert_eq!((polls.get(), tasks.iter().filter(|task| task.is_alive()).count()), (0, 0));
        assert!(newcomer.is_alive());
        group.shutdown().await;
        assert!(group.is_empty() && !newcomer.is_alive());
    });
}

#[test]
fn a_crowd_is_served_although_the_call_is_the_last_of_block_on() {
    let (caller, other) = (virtual_runtime(), virtual_runtime());
    let event = leak(Event::manual());
    let ended = other.block_on(crowd(|| event.wait()));
    caller.block_on(async { event.set() });
    other.run_until_idle();
    assert_eq!(ended.get(), CROWD);
}

#[test]
fn waiters_that_are_not_the_runtimes_tasks_are_woken_at_once() {
    on_real_clock(|_| async {
        let (event, token) = (Event::manual(), CancelToken::new());
        let begun = Cell::new(0);
        let wait = async |_| {
            begun.update(|begun| begun + 1);
            event.wait().await;
        };
        let waits = FuturesUnordered::from_iter((0..CROWD).map(wait));
        let mut all = pin!(waits.count());
        while begun.get() < CROWD {
            assert!(poll_once(&mut all).await.is_none());
        }
        event.set();
        assert_eq!(futures_lite::future::block_on(all), CROWD);

        let tokens = Vec::from_iter((0..CROWD).map(|_| token.child()));
        let (started, has_started) = std::sync::mpsc::channel();
        let thread = std::thread::spawn(move || {
            let mut waits = Vec::from_iter(tokens.iter().map(|token| Box::pin(token.cancelled())));
            futures_lite::future::block_on(async {
                for wait in &mut waits {
                    assert!(poll_once(wait).await.is_none());
                }
                started.send(()).unwrap();
                waits.pop().unwrap().await;
            });
        });
        has_started.recv().unwrap();
        token.cancel();
        thread.join().unwrap();
    });
}

#[test]
fn a_tight_deadline_goes_before_lax_ones_however_many_timers_are_due() {
    on_virtual_clock(|form| async move {
        let (due, polls) = (time::now() + MS, shared(0));
        for _ in 0..CROWD {
            let lax = async move {
                time::sleep_until(due).await;
                polls.update(|polls| polls + 1);
                time::advance(100 * US);
            };
            Form::Async.spawn_with(at(Priority::HIGH).deadline(HOUR), lax);
        }
        let tight = async move {
            time::sleep_until(due + US).await;
            assert_eq!(polls.get(), 1);
        };
        join(form.spawn_with(at(Priority::HIGH).deadline(MS), tight)).await;
    });
}

fn bind() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").unwrap()
}

#[test]
#[cfg(unix)]
fn an_urgent_socket_is_heard_before_the_crowd_that_was_ready_first() {
    /// Few enough for the usual limit on descriptors.
    const SOCKETS: usize = 200;

    on_real_clock(|form| async move {
        let (sender, urgent) = (StdSocket::bind("127.0.0.1:0").unwrap(), Rc::new(bind()));
        let received = shared(0);
        let mut addresses = Vec::from_iter((0..SOCKETS).map(|_| {
            let socket = bind();
            let address = socket.local_addr().unwrap();
            Form::Async.spawn_with(at(Priority::LOW), async move {
                while socket.recv(&mut [0]).await.is_ok() {
                    received.update(|received| received + 1);
                }
            });
            address
        }));
        addresses.push(urgent.local_addr().unwrap());
        for round in 1..=3 {
            let urgent = Rc::clone(&urgent);
            let task = form.spawn_with(at(Priority::HIGH), async move {
                urgent.recv(&mut [0]).await.unwrap();
                let ready = ready_tasks();
                assert!(ready < SOCKETS * 3 / 4, "{ready} were woken first");
            });
            settle_in_real_time().await;
            for address in &addresses {
                sender.send_to(b"x", address).unwrap();
            }
            join(task).await;
            while received.get() < round * SOCKETS {
                time::sleep(MS).await;
            }
        }
    });
}

#[test]
fn a_datagram_wakes_only_a_few_of_many_readers_and_the_urgent_one_first() {
    on_real_clock(|form| async move {
        let (socket, sender) = (leak(bind()), StdSocket::bind("127.0.0.1:0").unwrap());
        let (polls, log) = (shared(0), Log::new());
        let reader = move |name| async move {
            let mut buffer = [0];
            let mut read = pin!(socket.recv(&mut buffer));
            let counted = |cx: &mut std::task::Context<'_>| {
                polls.update(|polls| polls + 1);
                read.as_mut().poll(cx)
            };
            std::future::poll_fn(counted).await.unwrap();
            log.push(name);
        };
        let lazy = Vec::from_iter(
            (0..500).map(|_| Form::Async.spawn_with(at(Priority::LOW), reader("lazy"))),
        );
        settle_in_real_time().await;
        let urgent = form.spawn_with(at(Priority::HIGH), reader("urgent"));
        settle_in_real_time().await;
        polls.set(0);
        sender.send_to(b"x", socket.local_addr().unwrap()).unwrap();
        join(urgent).await;
        settle_in_real_time().await;
        assert_eq!(log.take(), ["urgent"]);
        assert!(polls.get() < 100, "{} polls for one datagram", polls.get());

        // None is forgotten, although no reader asks again.
        for batch in 1..=10 {
            for _ in 0..50 {
                sender.send_to(b"x", socket.local_addr().unwrap()).unwrap();
            }
            while lazy.iter().filter(|task| task.is_finished()).count() < batch * 50 {
                time::sleep(MS).await;
            }
        }
    });
}

#[test]
fn every_waiter_hears_of_a_descriptor_that_stays_ready() {
    on_real_clock(|_| async {
        let (stream, peer) = with_std_peer();
        let stream = Rc::new(stream);
        let waiters = Vec::from_iter((0..300).map(|index| {
            let stream = Rc::clone(&stream);
            Form::nth(index).spawn(async move { stream.readable().await.unwrap() })
        }));
        settle_in_real_time().await;
        std::io::Write::write_all(&mut &peer, b"x").unwrap();
        join_all(waiters).await;
    });
}

#[test]
fn a_long_write_is_made_in_pieces_beside_an_urgent_task_and_loses_nothing() {
    on_real_clock(|form| async move {
        let ((writer, reader), bytes) = (pair(), leak(pattern(1 << 20)));
        let reads = form.spawn_with(at(Priority::HIGH), async move {
            assert!(read_to_end(&reader).await == *bytes);
        });
        let mut written = writer.write(bytes).await.unwrap();
        assert!(written <= 64 << 10, "{written} bytes in one call");
        let (short, long) = bytes[written..].split_at(10);
        for slices in [&[short, long][..], &[&[], long]] {
            let slices = Vec::from_iter(slices.iter().map(|it| std::io::IoSlice::new(it)));
            let count = writer.write_vectored(&slices).await.unwrap();
            assert!((1..=64 << 10).contains(&count), "{count} bytes in one call");
            written += count;
        }
        writer.write_all(&bytes[written..]).await.unwrap();
        drop(writer);
        join(reads).await;
    });
}

#[test]
fn snapshots_that_are_collected_give_way_and_show_the_same() {
    let settings = settings().virtual_clock().metrics().flight_recorder(1 << 14);
    settings.build().unwrap().block_on(async {
        crowd(pending::<()>).await;
        for name in 0..20 {
            at(Priority::LOW).name(name.to_string()).spawn(async {}).unwrap();
        }
        assert_eq!(diagnostics::collect_dump().await, diagnostics::dump());
        assert_eq!(diagnostics::collect_metrics().await, diagnostics::metrics());
        let json = |trace: diagnostics::Trace| {
            let mut json = Vec::new();
            trace.write_to(&mut json).map(|()| json).unwrap()
        };
        assert!(json(diagnostics::collect_trace().await) == json(diagnostics::trace()));

        let urgent = || at(Priority::HIGH).spawn(async {}).unwrap();
        assert!((urgent(), diagnostics::collect_dump().await).0.is_finished());
        assert!((urgent(), diagnostics::collect_metrics().await).0.is_finished());
        assert!((urgent(), json(diagnostics::collect_trace().await)).0.is_finished());
    });
}

#[test]
fn a_crowd_that_waits_for_a_token_runs_by_deadline() {
    on_virtual_clock(|_| async {
        let (token, log) = (leak(CancelToken::new()), Log::new());
        for index in (1..=500).rev() {
            let options = at(Priority::HIGH).deadline(index * MS);
            Form::Async
                .spawn_with(options, async move { log.push((token.cancelled().await, index).1) });
        }
        settle().await;
        token.cancel();
        settle().await;
        assert!(log.take().into_iter().eq(1..=500));
    });
}
