//! Listening for signals. Each test signals a child process of its own.
#![allow(unsafe_code)]

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Barrier, mpsc};
use std::{io, process, thread};

use onbeat::signal::{self, Listener, Signal};
use onbeat::step::Step;
use onbeat::{task, time};
use proptest::collection::vec;

use crate::support::unix::*;
use crate::support::*;

const USER1: Signal = Signal::USER1;
const USER2: Signal = Signal::USER2;

fn listener(signal: Signal) -> Listener {
    Listener::new([signal]).unwrap()
}

/// What a listener has to report now.
fn heard(listener: &Listener) -> Option<(Signal, usize)> {
    match listener.try_recv() {
        Ok(delivery) => Some((delivery.signal, delivery.count)),
        Err(error) if error.kind() == ErrorKind::WouldBlock => None,
        Err(error) => panic!("{error}"),
    }
}

pub fn set_handler(signal: Signal, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the tests pass only dispositions and `count_call`.
    unsafe { libc::signal(signal.as_raw(), handler) }
}

static CALLS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count_call(_: libc::c_int) {
    CALLS.fetch_add(1, SeqCst);
}

#[test]
fn a_waiting_task_is_woken_with_the_signal() {
    in_child(|| {
        on_real_clock(|form| async move {
            let listener = Listener::new([USER1, USER2]).unwrap();
            form.spawn(async { send_signal(process::id(), USER2) });
            let delivery = listener.recv().await.unwrap();
            assert_eq!((delivery.signal.as_raw(), delivery.count), (libc::SIGUSR2, 1));
        })
    });
}

#[test]
fn signals_between_two_waits_are_counted() {
    in_child(|| {
        on_real_clock(|_| async {
            let listener = listener(USER1);
            for count in [1, 3, 1000] {
                assert!(time::timeout(US, listener.recv()).await.is_err());
                (0..count).for_each(|_| raise(USER1));
                assert_eq!(listener.recv().await.unwrap().count, count);
            }
        })
    });
}

#[test]
fn a_one_shot_wait_listens_before_its_first_poll() {
    in_child(|| {
        on_real_clock(|_| async {
            let (user, interrupt) = (signal::wait(USER1), signal::ctrl_c());
            raise(USER1);
            raise(Signal::INTERRUPT);
            assert_eq!(user.await.unwrap().signal, USER1);
            interrupt.await.unwrap();
        })
    });
}

#[test]
fn a_step_is_called_for_as_long_as_there_is_a_signal_to_receive() {
    in_child(|| {
        let (runtime, calls) = (real_runtime(), Log::new());
        let listener = Listener::new([USER1, USER2]).unwrap();
        let step = runtime.spawn_step(move |cx| {
            calls.push(heard(&listener));
            cx.wait_readable(&listener).map(|()| Step::Wait)
        });
        runtime.run_until_idle();
        [USER1, USER2, USER2].into_iter().for_each(raise);
        runtime.run_until_idle();
        assert_eq!(calls.take(), [None, Some((USER1, 1)), Some((USER2, 2))]);
        assert!(!step.unwrap().is_finished());
    });
}

#[test]
fn a_frequent_signal_does_not_hide_another() {
    in_child(|| {
        let listener = Listener::new([USER1, USER2]).unwrap();
        raise(USER2);
        let next = || {
            raise(USER1);
            heard(&listener).unwrap().0
        };
        assert_eq!([next(), next(), next()], [USER1, USER2, USER1]);
    });
}

#[test]
fn every_listener_hears_and_ctrl_c_kills_again_after_the_last() {
    let ending = child_ending(|| {
        set_handler(Signal::INTERRUPT, libc::SIG_DFL);
        let listening = Barrier::new(3);
        let hear_twice = || {
            let runtime = real_runtime();
            let hear = |form: Form| {
                let interrupt = signal::ctrl_c();
                form.spawn_on(&runtime, async { interrupt.await.unwrap() })
            };
            let tasks = Form::ALL.map(hear);
            runtime.run_until_idle();
            listening.wait();
            runtime.block_on(join_all(tasks));
        };
        thread::scope(|scope| {
            scope.spawn(hear_twice);
            scope.spawn(hear_twice);
            listening.wait();
            raise(Signal::INTERRUPT);
        });
        eprintln!("all heard");
        raise(Signal::INTERRUPT);
    });
    assert_mentions(ending.stderr, "all heard");
    assert_eq!(ending.status.signal(), Some(libc::SIGINT));
}

#[test]
fn the_earlier_action_comes_back_after_the_last_listener() {
    in_child(|| {
        let handler = count_call as *const () as libc::sighandler_t;
        for earlier in [libc::SIG_IGN, handler, libc::SIG_DFL] {
            set_handler(USER1, earlier);
            let (first, second) = (listener(USER1), Listener::new([USER1, USER1]).unwrap());
            drop(first);
            raise(USER1);
            assert_eq!((heard(&second), heard(&second)), (Some((USER1, 1)), None));
            drop(second);
            assert_eq!(set_handler(USER1, libc::SIG_DFL), earlier);
        }
        assert_eq!(CALLS.load(SeqCst), 0);
    });
}

#[test]
fn an_action_that_was_installed_later_stays() {
    in_child(|| {
        let listener = listener(USER1);
        set_handler(USER1, count_call as *const () as _);
        drop(listener);
        raise(USER1);
        assert_eq!(CALLS.load(SeqCst), 1);
    });
}

#[test]
fn a_signal_that_cannot_be_caught_is_refused_by_name() {
    in_child(|| {
        for (signal, words) in [
            (Signal::KILL, "SIGKILL cannot be caught"),
            (Signal::STOP, "SIGSTOP cannot be caught"),
            (Signal::from_raw(libc::SIGSEGV), "fault"),
            (Signal::from_raw(0), "signal 0 is not"),
            (Signal::from_raw(-1), "signal -1 is not"),
            (Signal::from_raw(128), "signal 128 is not"),
            (Signal::from_raw(i32::MAX), "is not"),
        ] {
            let error = Listener::new([USER1, signal]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert_mentions(error, words);
            assert_mentions(real_runtime().block_on(signal::wait(signal)).unwrap_err(), words);
        }
        assert_mentions(Listener::new([]).unwrap_err(), "at least one");
        assert_eq!(set_handler(USER1, libc::SIG_DFL), libc::SIG_DFL);
    });
}

#[test]
fn each_listener_counts_what_was_raised_while_it_lived() {
    const SIGNALS: [Signal; 3] = [USER1, USER2, Signal::HANGUP];
    in_child(|| {
        SIGNALS.into_iter().for_each(|signal| _ = set_handler(signal, libc::SIG_IGN));
        for_all(64, vec((0..4_u8, 0..3_usize, 1..8_usize), 0..60), |script| {
            let mut slots: [Option<(Listener, [Option<usize>; 3])>; 3] = Default::default();
            for (action, index, set) in script {
                match (action, &mut slots[index]) {
                    (0, slot) => {
                        let counts = [0, 1, 2].map(|bit| (set >> bit & 1 == 1).then_some(0));
                        let wanted = (0..3).filter_map(|at| counts[at].map(|_| SIGNALS[at]));
                        *slot = Some((Listener::new(wanted).unwrap(), counts));
                    }
                    (1, Some((listener, counts))) => {
                        while let Some((signal, count)) = heard(listener) {
                            let at = SIGNALS.iter().position(|&it| it == signal).unwrap();
                            assert_eq!(counts[at].replace(0), Some(count));
                        }
                        assert_eq!(counts.iter().flatten().sum::<usize>(), 0);
                    }
                    _ => {
                        raise(SIGNALS[index]);
                        let counts = slots.iter_mut().flatten().flat_map(|it| &mut it.1[index]);
                        counts.for_each(|count| *count += 1);
                    }
                }
            }
        });
    });
}

#[test]
fn none_is_lost_while_other_listeners_come_and_go() {
    const EACH: usize = 5000;
    in_child(|| {
        let steady = listener(USER1);
        let (is_over, over) = mpsc::channel::<()>();
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| (0..EACH).for_each(|_| raise(USER1)));
            }
            scope.spawn(move || {
                while over.try_recv() == Err(mpsc::TryRecvError::Empty) {
                    heard(&listener(USER1));
                }
            });
            real_runtime().block_on(async {
                let mut total = 0;
                while total < 2 * EACH {
                    total += steady.recv().await.unwrap().count;
                    task::yield_now().await;
                }
                assert_eq!(total, 2 * EACH);
            });
            drop(is_over);
        });
    });
}

#[test]
fn the_handler_leaves_errno_alone() {
    in_child(|| {
        let listener = listener(USER1);
        // With the bell shut down, the handler's own system call fails.
        socket2::SockRef::from(&listener).shutdown(std::net::Shutdown::Both).unwrap();
        std::fs::metadata("/no/such/file").unwrap_err();
        raise(USER1);
        assert_eq!(io::Error::last_os_error().kind(), ErrorKind::NotFound);
    });
}

#[test]
fn after_fork_each_process_hears_only_its_own_signals() {
    skip_under!(ThreadSanitizer, "delays and merges signals in the child of a fork");
    in_child(|| {
        let parents = listener(USER1);
        raise(USER1);
        let child = fork(|| {
            assert_mentions(parents.try_recv().unwrap_err(), "before `fork`");
            let own = listener(USER1);
            assert_eq!(heard(&own), None);
            raise(USER1);
            raise(USER1);
            assert_eq!(onbeat::Runtime::new().unwrap().block_on(own.recv()).unwrap().count, 2);
        });
        assert!(reap(child).success());
        assert_eq!(real_runtime().block_on(parents.recv()).unwrap().count, 1);
        assert_eq!(heard(&parents), None);
    });
}

#[test]
fn the_child_of_a_fork_can_be_terminated_from_its_first_moment() {
    in_child(|| {
        let parents = listener(Signal::TERMINATE);
        for _ in 0..50 {
            let child = fork(|| thread::sleep(30_000 * MS));
            send_signal(child, Signal::TERMINATE);
            assert_eq!(reap(child).signal(), Some(libc::SIGTERM));
        }
        assert_eq!(heard(&parents), None);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn listening_takes_no_thread_causes_no_wake_up_and_leaks_nothing() {
    in_child(|| {
        let count = |dir| std::fs::read_dir(dir).unwrap().count();
        let runtime = real_runtime();
        let before = (count("/proc/self/task"), count("/proc/self/fd"));
        let waiter = runtime.spawn(signal::wait(Signal::from_raw(libc::SIGRTMIN() + 1))).unwrap();
        runtime.run_until_idle();
        assert_eq!(runtime.turn(Some(20 * MS)), 0);
        assert_eq!(count("/proc/self/task"), before.0);
        raise(Signal::from_raw(libc::SIGRTMIN() + 1));
        runtime.block_on(waiter).unwrap().unwrap();
        assert_eq!(count("/proc/self/fd"), before.1);
    });
}
