//! Wakers, task references, timers and sockets that cross threads and outlive their runtime.
//!
//! A stale wake can poll a task of any later runtime in the process, which would upset the tests of
//! exact order. So the tests that make such wakes run in a child.

use std::future::poll_fn;
use std::io::Write;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::thread;

use futures_lite::future::{poll_once, zip};
use onbeat::task::{self, TaskError, TaskRef};
use onbeat::{Priority, time};

use crate::support::*;

async fn own_waker() -> Waker {
    poll_fn(|cx| Poll::Ready(cx.waker().clone())).await
}

/// Waits for a plain thread's wake `rounds` times. A lost one hangs.
async fn assert_remote_wakes_arrive(rounds: usize) {
    let (answered, (ask, asked)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel::<Waker>());
    let answers = Arc::clone(&answered);
    let helper = thread::spawn(move || {
        for (round, waker) in asked.into_iter().enumerate() {
            // Now and then the loop has time to fall asleep.
            if round % 100 == 0 {
                thread::sleep(MS);
            }
            answers.fetch_add(1, SeqCst);
            waker.wake();
        }
    });
    for round in 1..=rounds {
        ask.send(own_waker().await).unwrap();
        poll_fn(|_| if answered.load(SeqCst) == round { Poll::Ready(()) } else { Poll::Pending })
            .await;
    }
    drop(ask);
    helper.join().unwrap();
}

#[test]
fn no_wake_from_a_plain_thread_is_lost() {
    real_runtime().block_on(assert_remote_wakes_arrive(500));
    virtual_runtime().block_on(assert_remote_wakes_arrive(100));
    settings()
        .poll_before_sleep(20 * US)
        .build()
        .unwrap()
        .block_on(assert_remote_wakes_arrive(200));
    on_real_clock(|_| assert_remote_wakes_arrive(200));
}

#[test]
fn a_task_cancelled_from_another_thread_is_dropped_on_its_own() {
    on_real_clock(|form| async move {
        let threads = Log::new();
        let handle = form.spawn(hold(on_drop(move || threads.push(thread::current().id()))));
        task::yield_now().await;
        let task = handle.task();
        let canceller = thread::spawn(move || {
            assert_eq!(task.set_priority(Priority::HIGH), Err(TaskError::WrongThread));
            assert_eq!(task.deadline_misses(), Err(TaskError::WrongThread));
            task.cancel()
        });
        join_cancelled(handle).await;
        assert_eq!(canceller.join().unwrap(), Ok(()));
        assert_eq!(threads.take(), [thread::current().id()]);
    });
}

#[test]
fn stale_wakers_and_references_never_harm_later_tasks_or_runtimes() {
    in_child(|| {
        let (retire, retired) = mpsc::channel::<(Waker, TaskRef)>();
        let pest = thread::spawn(move || {
            let mut stale = Vec::new();
            for pair in retired {
                stale.push(pair);
                for (waker, task) in stale.iter().rev().take(30) {
                    waker.wake_by_ref();
                    assert_eq!([task.wake(), task.cancel()], [Err(TaskError::NotFound); 2]);
                }
            }
            stale.len()
        });
        let work = |retire: mpsc::Sender<_>| {
            for index in 0..300 {
                let (runtime, pairs) = (real_runtime(), Log::new());
                for _ in 0..4 {
                    run_as(Form::nth(index), &runtime, async move {
                        pairs.push((own_waker().await, task::current().unwrap()));
                        task::yield_now().await;
                    });
                    retire.send(pairs.take().remove(0)).unwrap();
                }
            }
        };
        thread::scope(|scope| {
            [retire.clone(), retire].map(|retire| _ = scope.spawn(move || work(retire)))
        });
        assert_eq!(pest.join().unwrap(), 2 * 300 * 4);
    });
}

#[test]
fn wakes_and_cancels_may_race_a_shutdown() {
    in_child(|| {
        for index in 0..100 {
            let (runtime, drops, is_over) = (real_runtime(), Log::new(), AtomicBool::new(false));
            let spawn = |_| Form::nth(index).spawn_on(&runtime, hold(drops.on_drop(()))).task();
            let tasks: Vec<_> = (0..8).map(spawn).collect();
            runtime.run_until_idle();
            thread::scope(|scope| {
                scope.spawn(|| {
                    while tasks.iter().filter(|task| task.wake().is_ok()).count() > 0
                        && !is_over.load(SeqCst)
                    {
                        let _may_have_ended = tasks[0].cancel();
                        thread::yield_now();
                    }
                });
                runtime.turn(None);
                drop(runtime);
                is_over.store(true, SeqCst);
            });
            assert_eq!(drops.take().len(), tasks.len());
        }
    });
}

#[test]
fn armed_sleeps_finish_or_are_dropped_on_another_thread_while_their_runtimes_come_and_go() {
    in_child(|| {
        let (send, sleeps) = mpsc::channel();
        let sender = thread::spawn(move || {
            for _ in 0..40 {
                real_runtime().block_on(async {
                    for index in 0..25 {
                        let mut sleep = Box::pin(time::sleep(index * 8 * US));
                        poll_once(&mut sleep).await;
                        send.send(sleep).unwrap();
                    }
                    time::sleep(100 * US).await;
                });
            }
        });
        let runtime = real_runtime();
        for sleep in sleeps.into_iter().step_by(2) {
            let due = sleep.deadline();
            runtime.block_on(sleep);
            assert!(time::now() >= due);
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_socket_follows_its_user_between_living_and_dead_runtimes() {
    let ((stream, peer), kept) = (with_std_peer(), real_runtime());
    let exchange = |runtime: &onbeat::Runtime, byte| {
        let write = async { (&peer).write_all(&[byte]).unwrap() };
        assert_eq!(runtime.block_on(zip(read_byte(&stream), write)).0, byte);
    };
    for byte in 0..20 {
        exchange(&kept, byte);
        thread::scope(|scope| _ = scope.spawn(|| exchange(&real_runtime(), byte)));
    }
}

#[test]
fn a_waiter_goes_on_when_the_home_of_its_socket_dies() {
    each_form(|form| {
        let ((stream, mut peer), home, guest) = (with_std_peer(), real_runtime(), real_runtime());
        let stream = Arc::new(stream);
        let [_, visitor] = [&home, &guest].map(|runtime| {
            let stream = Arc::clone(&stream);
            let reader =
                form.spawn_on(runtime, async move { assert_eq!(read_byte(&stream).await, 7) });
            runtime.run_until_idle();
            reader
        });
        drop(home);
        guest.run_until_idle();
        peer.write_all(&[7]).unwrap();
        guest.block_on(join(visitor));
    });
}

#[test]
fn a_reader_and_a_writer_share_a_socket_from_short_lived_runtimes_on_two_threads() {
    in_child(|| {
        let ((stream, peer), data) = (with_std_peer(), pattern(8 << 20));
        stream.set_send_buffer_size(1 << 16).unwrap();
        let mut echoed = vec![0; data.len()];
        thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &peer, &mut &peer).unwrap());
            scope.spawn(|| {
                for chunk in data.chunks(300_000) {
                    real_runtime().block_on(stream.write_all(chunk)).unwrap();
                }
                stream.shutdown(std::net::Shutdown::Write).unwrap();
            });
            for chunk in echoed.chunks_mut(70_000) {
                real_runtime().block_on(stream.read_exact(chunk)).unwrap();
            }
        });
        assert!(echoed == data);
    });
}
