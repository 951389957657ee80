//! Checkpoints, and the budget: no busy task holds the thread.

use std::io::IoSliceMut;
use std::net::Shutdown;
use std::time::Duration;

use futures_lite::StreamExt;
use futures_lite::future::{or, zip};
use onbeat::net::TcpStream;
use onbeat::{Priority, fiber, sync, task, time};

use crate::support::*;

/// Far more operations than one poll may make.
const TOO_MANY: usize = 10_000;

/// Asserts that a loop of `operation` lets an equal task run, and cannot outrun a timeout.
async fn assert_yields(mut operation: impl AsyncFnMut()) {
    let equal = Form::Async.spawn(async {});
    let repeat = async {
        for _ in 0..TOO_MANY {
            time::advance(US);
            operation().await;
        }
    };
    assert!(time::timeout(MS, repeat).await.is_err(), "the loop outran its timeout");
    assert!(equal.is_finished(), "the loop held the thread");
}

fn ended_stream() -> TcpStream {
    let (stream, _) = with_std_peer();
    stream.shutdown(Shutdown::Both).unwrap();
    stream
}

#[test]
fn ready_operations_complete_in_another_executor_that_cannot_yield() {
    on_virtual_clock(|_| async {
        let (semaphore, stream) = (onbeat::sync::Semaphore::new(1), ended_stream());
        let urgent = at(Priority::HIGH).spawn(async {}).unwrap();
        futures_lite::future::block_on(async {
            for _ in 0..300 {
                drop(semaphore.acquire().await);
                assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
            }
            let mut polls = 0;
            for _ in 0..300 {
                let mut sleep = std::pin::pin!(time::sleep(Duration::ZERO));
                std::future::poll_fn(|cx| {
                    polls += 1;
                    sleep.as_mut().poll(cx)
                })
                .await;
            }
            assert!(polls < 100_000, "300 sleeps took {polls} polls");
        });
        assert!(!urgent.is_finished());
    });
}

#[test]
fn timers_that_are_always_due_yield() {
    on_virtual_clock(|_| async {
        assert_yields(async || time::sleep(Duration::ZERO).await).await;
        assert_yields(async || _ = time::timeout(Duration::ZERO, hold(())).await).await;
        let mut beat = time::interval(Duration::ZERO);
        assert_yields(async || _ = beat.tick().await).await;
    });
}

#[test]
fn io_that_always_ends_or_fails_yields() {
    on_virtual_clock(|_| async {
        let stream = ended_stream();
        assert_yields(async || _ = stream.read(&mut [0]).await).await;
        assert_yields(async || _ = stream.peek(&mut [0]).await).await;
        assert_yields(async || _ = stream.write(&[0]).await).await;
        assert_yields(async || _ = TcpStream::connect("not an address").await).await;
    });
}

#[test]
fn reads_into_a_full_buffer_yield() {
    on_virtual_clock(|_| async {
        let mut stream = &ended_stream();
        assert_yields(async || _ = stream.read(&mut []).await).await;
        assert_yields(async || _ = stream.peek(&mut []).await).await;
        assert_yields(async || _ = stream.read_vectored(&mut [IoSliceMut::new(&mut [])]).await)
            .await;
        assert_yields(async || _ = futures_lite::AsyncReadExt::read(&mut stream, &mut []).await)
            .await;
        let stdin = onbeat::stdio::stdin();
        assert_yields(async || _ = stdin.read(&mut []).await).await;
    });
}

#[test]
fn a_greedy_branch_does_not_starve_the_next_branch() {
    on_virtual_clock(|_| async {
        let (ended, (stream, peer)) = (ended_stream(), with_std_peer());
        deliver(&peer, &stream, &[7]);
        let greedy = async {
            for _ in 0..TOO_MANY {
                let _end = ended.read(&mut [0]).await;
            }
            None
        };
        assert_eq!(or(greedy, async { Some(read_byte(&stream).await) }).await, Some(7));
    });
}

#[test]
fn a_cancelled_fiber_that_ignores_its_errors_yields() {
    virtual_runtime().block_on(async {
        let stubborn = fiber::spawn(|| {
            task::current().unwrap().cancel().unwrap();
            let equal = Form::Async.spawn(async {});
            (0..TOO_MANY).any(|_| fiber::wait(async {}).is_err() && equal.is_finished())
        });
        assert!(stubborn.unwrap().await.unwrap());
    });
}

#[test]
fn a_checkpoint_yields_to_equals_only_when_the_slice_is_used_up() {
    each_form(|form| {
        let runtime = settings().virtual_clock().time_slice(3 * MS).build().unwrap();
        run_as(form, &runtime, async move {
            let lesser = form.spawn_with(at(Priority::LOW), async {});
            for _ in 0..3 {
                let (equal, start) = (form.spawn(async {}), time::now());
                task::checkpoint().await;
                while !equal.is_finished() {
                    time::advance(100 * US);
                    task::checkpoint().await;
                }
                assert_eq!(time::now() - start, 3 * MS);
            }
            assert!(!lesser.is_finished());
        });
    });
}

#[test]
fn a_checkpoint_yields_to_an_earlier_deadline_and_not_to_a_later_one() {
    on_virtual_clock(|form| async move {
        task::set_deadline(Some(time::now() + 2 * MS));
        for (deadline, runs) in [(3 * MS, false), (MS, true)] {
            let other = form.spawn_with(task::Builder::new().deadline(deadline), async {});
            task::checkpoint().await;
            assert_eq!(other.is_finished(), runs);
        }
    });
}

#[test]
fn a_sleep_and_a_read_finish_beside_tasks_that_yield_or_bounce_a_message_for_ever() {
    on_real_clock(|form| async move {
        let (near, far) = pair();
        near.write_all(&[0]).await.unwrap();
        for end in [near, far] {
            form.spawn(async move {
                while end.read_exact(&mut [0]).await.and(end.write_all(&[0]).await).is_ok() {}
            });
            form.spawn(async {
                loop {
                    task::yield_now().await;
                }
            });
        }
        let (reader, writer) = pair();
        let write_later = async {
            time::sleep(10 * MS).await;
            writer.write_all(&[7]).await.unwrap();
        };
        assert_eq!(zip(read_byte(&reader), write_later).await.0, 7);
    });
}

#[test]
fn a_sleep_beside_yielding_tasks_is_late_by_about_a_round() {
    on_virtual_clock(|form| async move {
        for _ in 0..2 {
            form.spawn(async {
                loop {
                    time::advance(10 * US);
                    task::yield_now().await;
                }
            });
        }
        let due = time::now() + 10 * MS;
        time::sleep_until(due).await;
        assert!(time::now() - due <= 30 * US);
    });
}

/// Asserts that a `LOW` loop of `operation` and some work makes no round once a `HIGH` timer is
/// due.
async fn assert_gives_way(form: Form, mut operation: impl AsyncFnMut() + 'static) {
    let (due, late_rounds) = (time::now() + 500 * US, shared(0));
    let lazy = form.spawn_with(at(Priority::LOW), async move {
        loop {
            operation().await;
            late_rounds.update(|rounds| rounds + u32::from(time::now() >= due));
            time::advance(50 * US);
        }
    });
    join(form.spawn_with(at(Priority::HIGH), time::sleep_until(due))).await;
    lazy.cancel();
    assert_eq!(late_rounds.get(), 0);
}

#[test]
fn every_operation_that_is_always_ready_gives_way_to_an_urgent_timer() {
    on_virtual_clock(|form| async move {
        let ((sender, receiver), (to, from)) = (sync::channel(1), sync::remote::channel(1));
        assert_gives_way(form, async move || _ = (sender.try_send(()), receiver.recv().await))
            .await;
        assert_gives_way(form, async move || _ = (to.try_send(()), from.recv().await)).await;
        let (mutex, semaphore) = (sync::Mutex::new(()), sync::Semaphore::new(1));
        assert_gives_way(form, async move || drop(mutex.lock().await)).await;
        assert_gives_way(form, async move || drop(semaphore.acquire().await)).await;
        assert_gives_way(form, async || time::sleep(Duration::ZERO).await).await;

        assert_gives_way(form, async || task::scope(async |_| ()).await).await;
        assert_gives_way(form, async || task::cooperative(async {}).await).await;
        let mut items = task::cooperative(futures_lite::stream::repeat(()));
        assert_gives_way(form, async move || _ = items.next().await).await;

        let here = onbeat::runtime::Handle::current().unwrap();
        let mut local = Vec::from_iter((0..150).map(|_| onbeat::spawn(async {}).unwrap()));
        let mut remote = Vec::from_iter((0..150).map(|_| here.spawn(async {}).unwrap()));
        let mut jobs = Vec::from_iter((0..150).map(|_| onbeat::blocking::spawn(|| ()).unwrap()));
        settle().await;
        assert_gives_way(form, async move || local.pop().unwrap().await.unwrap()).await;
        assert_gives_way(form, async move || remote.pop().unwrap().await.unwrap()).await;
        assert_gives_way(form, async move || jobs.pop().unwrap().await.unwrap()).await;
    });
}

#[test]
fn a_greedy_branch_does_not_starve_a_handle_whose_task_has_ended() {
    on_virtual_clock(|_| async {
        let greedy = async {
            loop {
                task::cooperative(async {}).await;
            }
        };
        or(greedy, onbeat::spawn(async {}).unwrap()).await.unwrap();
    });
}

#[test]
fn an_equals_timer_waits_for_only_a_few_polls_or_operations_that_have_grown_long() {
    for yields in [true, false] {
        on_real_clock(|form| async move {
            for _ in 0..1100 {
                task::yield_now().await;
            }
            let (sleeper, mut rounds) = (form.spawn(async { time::sleep(MS).await }), 0);
            task::yield_now().await;
            while !sleeper.is_finished() {
                std::thread::sleep(MS);
                if yields {
                    task::yield_now().await
                } else {
                    task::cooperative(async {}).await
                }
                rounds += 1;
            }
            assert!(rounds <= if yields { 10 } else { 40 }, "{rounds} rounds");
        });
    }
}
