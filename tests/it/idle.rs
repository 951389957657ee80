//! A runtime whose tasks all wait costs nothing.
#![allow(unsafe_code)]

use std::time::Duration;
use std::{mem, thread};

use onbeat::{Priority, runtime, time};

use crate::support::*;

/// The calling thread's CPU time, and how often it has gone to sleep.
fn usage() -> (Duration, libc::c_long) {
    // SAFETY: zeroes are a valid `rusage`, and the call writes only to that.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
        usage
    };
    let span = |time: libc::timeval| time.tv_sec as u32 * 1000 * MS + time.tv_usec as u32 * US;
    (span(usage.ru_utime) + span(usage.ru_stime), usage.ru_nvcsw)
}

fn assert_rests(settings: runtime::Builder) {
    let runtime = settings.build().unwrap();
    let ((unread, peer), (silent, _silent_peer)) = (with_std_peer(), with_std_peer());
    let silent: &_ = Box::leak(Box::new(silent));
    runtime.block_on(async {
        for form in Form::ALL {
            form.spawn_with(at(Priority::HIGH), async { _ = read_byte(silent).await });
            form.spawn(time::sleep(HOUR));
        }
        // Watched, ready both ways, and without a waiter.
        deliver(&peer, &unread, b"x");
        unread.readable().await.and(unread.writable().await).unwrap();
        time::sleep(MS).await;
    });

    // A page fault or a contended lock also counts as a sleep, but not in every try.
    let rests = (0..5).any(|_| {
        let sleeper = runtime.spawn(hold(())).unwrap();
        let task = sleeper.task();
        thread::spawn(move || {
            thread::sleep(400 * MS);
            task.cancel()
        });
        let before = usage();
        assert!(runtime.block_on(sleeper).is_err());
        let (cpu, sleeps) = (usage().0 - before.0, usage().1 - before.1);
        println!("{cpu:?} of CPU and {sleeps} wake-ups");
        cpu < 40 * MS && sleeps <= 2
    });
    assert!(rests);
}

#[test]
fn blocked_tasks_and_a_ready_descriptor_cause_no_cpu_use_and_no_wake_ups() {
    in_child(|| assert_rests(settings()));
}

#[test]
fn the_spinning_modes_rest_too() {
    in_child(|| assert_rests(settings().spin_before_timer(200 * US).poll_before_sleep(200 * US)));
}
