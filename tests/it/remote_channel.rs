//! The channel between runtimes and plain threads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;

use onbeat::sync::remote::channel;
use onbeat::sync::{RecvError, TryRecvError, TrySendError};
use onbeat::time;
use proptest::prelude::*;

use crate::support::*;

#[test]
fn it_behaves_as_a_bounded_queue() {
    for_all(200, (1..6_usize, prop::collection::vec(any::<bool>(), 0..80)), |(capacity, sends)| {
        let ((tx, rx), mut model) = (channel(capacity), VecDeque::new());
        for (number, is_send) in sends.into_iter().enumerate() {
            if !is_send {
                assert_eq!(rx.try_recv(), model.pop_front().ok_or(TryRecvError::Empty));
            } else if model.len() == capacity {
                assert_eq!(tx.try_send(number), Err(TrySendError::Full(number)));
            } else {
                model.push_back(tx.try_send(number).map(|()| number).unwrap());
            }
            assert_eq!(tx.len(), model.len());
        }
        rx.close();
        assert_eq!(tx.try_send(0), Err(TrySendError::Closed(0)));
        assert!(std::iter::from_fn(|| rx.recv_blocking().ok()).eq(model));
    });
}

#[test]
fn tasks_and_threads_at_both_ends_lose_and_reorder_nothing_even_with_timeouts() {
    const EACH: usize = 1000;
    guard_against_hang();
    for capacity in [1, 3, 64] {
        let ((tx, rx), (tell, told)) = (channel(capacity), std::sync::mpsc::channel());
        for index in 0..4 {
            let (tx, rx, tell, form) = (tx.clone(), rx.clone(), tell.clone(), Form::ALL.get(index));
            thread::spawn(move || match form {
                None => (0..EACH).for_each(|number| tx.send_blocking((index, number)).unwrap()),
                Some(&form) => run_as(form, &real_runtime(), async move {
                    for number in 0..EACH {
                        while time::timeout(20 * US, tx.send((index, number))).await.is_err() {}
                    }
                }),
            });
            thread::spawn(move || {
                let heard = Log::new();
                match form {
                    None => {
                        std::iter::from_fn(|| rx.recv_blocking().ok()).for_each(|m| heard.push(m))
                    }
                    Some(&form) => run_as(form, &real_runtime(), async move {
                        while let Ok(message) =
                            time::timeout(20 * US, rx.recv()).await.ok().transpose()
                        {
                            message.into_iter().for_each(|message| heard.push(message));
                        }
                    }),
                }
                tell.send(heard.take()).unwrap();
            });
        }
        drop((tx, tell));
        let heard: Vec<_> = told.iter().collect();
        for (heard, sender) in heard.iter().flat_map(|heard| (0..4).map(move |at| (heard, at))) {
            assert!(heard.iter().filter(|message| message.0 == sender).is_sorted());
        }
        let mut all = heard.concat();
        all.sort();
        assert!(
            all.into_iter().eq((0..4).flat_map(|at| (0..EACH).map(move |number| (at, number))))
        );
    }
}

#[test]
fn a_receiver_that_is_cancelled_after_its_wake_passes_the_message_on() {
    on_virtual_clock(async |form| {
        let (tx, rx) = channel(1);
        let [first, second] = [rx.clone(), rx]
            .map(|rx| form.spawn(async move { assert_eq!(rx.recv().await, Ok(7)) }));
        settle().await;
        tx.try_send(7).unwrap();
        if form == Form::Fiber {
            // Completion beats cancellation, so this one keeps its message.
            tx.send(7).await.unwrap();
        }
        first.cancel();
        join(second).await;
    });
}

#[test]
fn a_waiter_whose_runtime_is_busy_elsewhere_holds_up_nobody() {
    let (stalled, lively) = (real_runtime(), real_runtime());
    let ((tx, rx), (full_tx, full_rx)) = (channel(2), channel(2));
    (0..2).for_each(|_| full_tx.try_send(()).unwrap());
    let [_, served] = [&stalled, &lively].map(|runtime| {
        let (rx, tx) = (rx.clone(), full_tx.clone());
        let receiver = runtime.spawn(async move { rx.recv().await.is_ok() }).unwrap();
        let sender = runtime.spawn(async move { tx.send(()).await.is_ok() }).unwrap();
        runtime.run_until_idle();
        [receiver, sender]
    });
    for _ in 0..2 {
        tx.try_send(()).unwrap();
        full_rx.try_recv().unwrap();
    }
    lively.run_until_idle();
    assert_eq!(served.map(|mut task| task.try_join().map(Result::unwrap)), [Some(true); 2]);
}

#[test]
fn the_last_of_either_end_wakes_every_waiter_and_messages_are_dropped() {
    on_virtual_clock(async |form| {
        let ((tx, rx), message) = (channel(1), Arc::new(()));
        tx.try_send(Arc::clone(&message)).unwrap();
        let (silent_tx, silent_rx) = channel::<()>(1);
        let waiters = (0..3).flat_map(|_| {
            let (tx, rx, message) = (tx.clone(), silent_rx.clone(), Arc::clone(&message));
            [
                form.spawn(async move { assert!(tx.send(message).await.is_err()) }),
                form.spawn(async move { assert_eq!(rx.recv().await, Err(RecvError)) }),
            ]
        });
        let waiters: Vec<_> = waiters.collect();
        settle().await;
        drop((rx, silent_tx));
        join_all(waiters).await;
        assert_eq!(Arc::strong_count(&message), 1);
    });
}

#[test]
fn a_realtime_message_is_found_within_the_period_also_by_an_earlier_waiter() {
    on_virtual_clock(async |form| {
        let (tx, rx) = channel(1);
        let receiver = form.spawn(async move {
            assert_eq!((rx.recv().await, rx.recv().await), (Ok(1), Err(RecvError)));
        });
        settle().await;
        let tx = tx.into_realtime(MS);
        settle().await;
        tx.try_send(1).unwrap();
        assert_eq!(tx.try_send(2), Err(TrySendError::Full(2)));
        time::sleep(MS).await;
        drop(tx);
        join(receiver).await;
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_realtime_send_makes_no_system_call_where_an_ordinary_one_does() {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::SeqCst;

    /// Whether `send` returns on a thread that cannot make a system call, while a receiver sleeps.
    fn survives(rx: onbeat::sync::remote::Receiver<u8>, send: impl Fn() + Send + 'static) -> bool {
        let (runtime, has_returned) = (real_runtime(), leak(AtomicBool::new(false)));
        runtime.spawn(async move { rx.recv().await }).unwrap();
        while runtime.prepare_wait() == onbeat::runtime::HostWait::Ready {
            runtime.run_until_idle();
        }
        let (tell, told) = std::sync::mpsc::channel();
        std::mem::forget(thread::spawn(move || {
            tell.send(rustix::thread::gettid().as_raw_pid()).unwrap();
            sandbox::end_at_next_system_call();
            send();
            has_returned.store(true, SeqCst);
            thread::yield_now();
        }));
        let thread = format!("/proc/self/task/{}", told.recv().unwrap());
        wait_until("the sending thread has ended", || !std::fs::exists(&thread).unwrap());
        // The thread may have ended while it held a lock.
        std::mem::forget(runtime);
        has_returned.load(SeqCst)
    }

    skip_under!(Qemu, sandbox::NO_SECCOMP);
    in_child(|| {
        let (tx, rx) = channel(1);
        let tx = tx.into_realtime(HOUR);
        assert!(survives(rx, move || assert!(tx.try_send(1).is_ok() && tx.try_send(2).is_err())));
        let (tx, rx) = channel(1);
        assert!(!survives(rx, move || tx.try_send(1).unwrap()));
    });
}

#[test]
fn mistakes_are_named() {
    assert_mentions(panic_message(|| channel::<u8>(0)), "at least one");
    assert_mentions(panic_message(|| channel::<u8>(usize::MAX)), "no memory");
    let (tx, rx) = channel(1);
    real_runtime().block_on(async {
        assert_mentions(panic_message(|| rx.recv_blocking()), "`recv_blocking` would block");
        tx.send_blocking(1).unwrap();
        assert_mentions(panic_message(|| tx.send_blocking(2)), "`send_blocking` would block");
    });
}

#[test]
fn a_realtime_period_of_zero_lets_time_pass() {
    on_virtual_clock(|_| async {
        let (tx, rx) = onbeat::sync::remote::channel::<()>(1);
        let _tx = tx.into_realtime(std::time::Duration::ZERO);
        assert!(onbeat::time::timeout(MS, rx.recv()).await.is_err());
    });
}
