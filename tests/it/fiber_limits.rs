//! Timeouts, shields and the ban on suspending, around a fiber's code.

use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

use onbeat::fiber::{self, TimedOut, WaitError};
use onbeat::sync::Semaphore;
use onbeat::{task, time};

use crate::support::*;

fn sleep(duration: Duration) -> Result<(), WaitError> {
    fiber::wait(time::sleep(duration))
}

fn cancel_self() {
    task::current().unwrap().cancel().unwrap();
}

const TIMED_OUT: Result<(), WaitError> = Err(WaitError::TimedOut);

#[test]
fn a_timeout_covers_all_the_waits_inside_it_and_stays_failed() {
    in_fiber(|| {
        let start = time::now();
        let waits = || [sleep(2 * MS), sleep(2 * MS), fiber::wait(async {})];
        assert_eq!(fiber::timeout(3 * MS, waits), Err(TimedOut([Ok(()), TIMED_OUT, TIMED_OUT])));
        assert_eq!((time::now() - start, sleep(MS)), (3 * MS, Ok(())));
    });
}

#[test]
fn of_nested_timeouts_only_those_that_have_passed_fail() {
    in_fiber(|| {
        let nest = |outer, inner| {
            fiber::timeout(outer * MS, || (fiber::timeout(inner * MS, || sleep(HOUR)), sleep(US)))
        };
        assert_eq!(nest(2, 1), Ok((Err(TimedOut(TIMED_OUT)), Ok(()))));
        assert_eq!(nest(1, 2), Err(TimedOut((Ok(TIMED_OUT), TIMED_OUT))));
        assert_eq!(nest(1, 1), Err(TimedOut((Err(TimedOut(TIMED_OUT)), TIMED_OUT))));
    });
}

#[test]
fn zero_now_and_for_ever_are_ordinary_timeouts() {
    in_fiber(|| {
        assert_eq!(fiber::timeout(Duration::ZERO, || fiber::wait(async { 7 })), Ok(Ok(7)));
        assert_eq!(fiber::timeout(Duration::ZERO, || sleep(NS)), Err(TimedOut(TIMED_OUT)));
        assert_eq!(fiber::timeout_at(time::now(), || sleep(NS)), Err(TimedOut(TIMED_OUT)));
        assert_eq!(fiber::timeout(Duration::MAX, || sleep(100_000 * HOUR)), Ok(Ok(())));
        assert_eq!(fiber::timeout(MS, || sleep(Duration::MAX)), Err(TimedOut(TIMED_OUT)));
        assert_eq!(fiber::timeout(MS, || sleep(MS)), Ok(Ok(())), "completion wins a tie");
    });
}

#[test]
fn operations_that_never_wait_cannot_outrun_a_timeout() {
    let runtime = real_runtime();
    let fiber = runtime.spawn_fiber(|| {
        let semaphore = Semaphore::new(1);
        let acquiring = fiber::timeout(MS, || while fiber::wait(semaphore.acquire()).is_ok() {});
        let computing = fiber::timeout(MS, || while fiber::checkpoint().is_ok() {});
        (acquiring, computing)
    });
    assert_eq!(runtime.block_on(fiber.unwrap()).unwrap(), (Err(TimedOut(())), Err(TimedOut(()))));
}

#[test]
fn a_fiber_that_ignores_its_timeout_lets_others_run() {
    in_fiber(|| {
        let ignoring = fiber::timeout(Duration::ZERO, || {
            let other = onbeat::spawn(async {}).unwrap();
            (0..1000).any(|_| sleep(HOUR).is_err() && other.is_finished())
        });
        assert_eq!(ignoring, Err(TimedOut(true)));
    });
}

#[test]
fn a_shield_lets_a_cancelled_fiber_do_io_and_a_timeout_inside_it_works() {
    in_fiber(|| {
        let (stream, mut peer) = with_std_peer();
        let mut stream = fiber::Io::new(stream);
        cancel_self();
        assert!(onbeat::io::is_cancelled(&stream.write(b"lost").unwrap_err()));
        fiber::shield(|| {
            stream.write_all(b"bye").unwrap();
            assert_eq!(fiber::timeout(MS, || sleep(HOUR)), Err(TimedOut(TIMED_OUT)));
            assert_eq!(fiber::shield(|| sleep(MS)).and(sleep(MS)), Ok(()));
        });
        assert_eq!(sleep(MS), Err(WaitError::Cancelled));
        drop(stream);
        let mut said = String::new();
        peer.read_to_string(&mut said).unwrap();
        assert_eq!(said, "bye");
    });
}

#[test]
fn a_cancel_or_a_timeout_that_comes_during_a_shield_takes_effect_after_it() {
    in_fiber(|| {
        let timed = fiber::timeout(MS, || [fiber::shield(|| sleep(HOUR)), sleep(NS)]);
        assert_eq!(timed, Err(TimedOut([Ok(()), TIMED_OUT])));

        let me = task::current().unwrap();
        onbeat::spawn(async move { me.cancel() }).unwrap();
        assert_eq!([fiber::shield(|| sleep(HOUR)), sleep(NS)], [Ok(()), Err(WaitError::Cancelled)]);
    });
}

#[test]
fn a_panic_puts_the_outer_limits_back() {
    in_fiber(|| {
        panic_message(|| fiber::timeout(NS, || panic!("with {:?}", fiber::no_suspend())));
        assert_eq!(sleep(MS), Ok(()));
        panic_message(|| fiber::shield(|| panic!("boom")));
        cancel_self();
        assert_eq!(sleep(MS), Err(WaitError::Cancelled));
    });
}

#[test]
fn limits_do_not_pass_to_the_next_fiber_on_the_stack() {
    in_fiber(|| {
        fiber::wait(fiber::spawn(|| std::mem::forget(fiber::no_suspend())).unwrap())
            .unwrap()
            .unwrap();
        assert_eq!(fiber::wait(fiber::spawn(|| sleep(MS)).unwrap()).unwrap().unwrap(), Ok(()));
    });
}

#[test]
fn no_wait_is_allowed_until_the_last_guard_is_dropped() {
    in_fiber(|| {
        let (first, second) = (fiber::no_suspend(), fiber::timeout(HOUR, fiber::no_suspend));
        drop(first);
        let waits = [fiber::wait(async {}), fiber::yield_now(), fiber::shield(|| sleep(MS))];
        assert_eq!(waits, [Err(WaitError::Forbidden); 3]);
        fiber::shield(|| drop(second));
        assert_eq!(sleep(MS), Ok(()));
    });
}

#[test]
fn outside_a_fiber_the_closure_runs_and_its_waits_name_the_mistake() {
    let _guard = fiber::no_suspend();
    let waited = fiber::timeout(MS, || fiber::shield(|| sleep(MS)));
    assert_eq!(waited, Ok(Err(WaitError::NotInFiber)));
}

#[test]
fn a_read_that_times_out_loses_nothing() {
    in_fiber(|| {
        let (stream, peer) = with_std_peer();
        let (mut io, mut byte) = (fiber::Io::new(&stream), [0]);
        for timeout in [Duration::ZERO, MS] {
            let start = time::now();
            io.set_read_timeout(Some(timeout));
            assert_eq!(io.read(&mut byte).unwrap_err().kind(), ErrorKind::TimedOut);
            assert_eq!(time::now() - start, timeout);
        }
        deliver(&peer, &stream, &[7]);
        io.set_read_timeout(Some(Duration::MAX));
        assert_eq!((io.read(&mut byte).unwrap(), byte), (1, [7]));
    });
}

#[test]
fn a_write_that_times_out_has_sent_nothing() {
    in_fiber(|| {
        let ((stream, peer), bytes) = (pair(), pattern(8 << 20));
        let (mut io, mut sent) = (fiber::Io::new(stream), 0);
        io.set_write_timeout(Some(MS));
        let error = loop {
            match io.write(&bytes[sent..]) {
                Ok(count) => sent += count,
                Err(error) => break error,
            }
        };
        drop(io);
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(fiber::wait(read_to_end(&peer)).unwrap() == bytes[..sent]);
    });
}
