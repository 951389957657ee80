//! The wheels and their lists, against a plain list of timers.

use std::pin::Pin;
use std::task::Waker;

use fastrand::Rng;

use super::{Serve, Time, Timer, TimerClass, TimerQueue};

/// Evenly over the orders of magnitude, so that every level and the split slots are used.
fn span(rng: &mut Rng) -> u64 {
    rng.u64(..) >> rng.u32(14..64)
}

/// Fires what is due in small portions, and returns the times in the order in which they fired.
fn fire(queue: &TimerQueue, now: Time, rng: &mut Rng) -> Vec<Time> {
    let mut fired = Vec::new();
    while queue
        .fire(now, Serve::MostUrgentFirst, rng.usize(1..5), |due, _| fired.push(due))
        .is_some()
    {}
    fired
}

#[test]
fn timers_fire_by_class_and_then_by_time_and_never_early() {
    let queue = &*Box::leak(Box::new(TimerQueue::new()));
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let mut now = Time(span(&mut rng));
        let mut armed: Vec<(TimerClass, Pin<Box<Timer>>)> = Vec::new();
        for _ in 0..1500 {
            let (class, due) = (TimerClass(rng.u8(5..8)), Time(now.0 + span(&mut rng)));
            match (rng.u8(..10), armed.len()) {
                (0..5, _) | (_, 0) => {
                    let (_, timer) = armed.push_mut((class, Box::pin(Timer::new(due))));
                    timer.as_mut().arm(queue, class, Waker::noop());
                }
                (5, len) => drop(armed.swap_remove(rng.usize(..len))),
                (6..8, len) => {
                    let (old_class, timer) = &mut armed[rng.usize(..len)];
                    if rng.bool() {
                        timer.as_mut().reset(due);
                    }
                    timer.as_mut().arm(queue, class, Waker::noop());
                    *old_class = class;
                }
                _ => {
                    now = Time(now.0 + (span(&mut rng) >> 6));
                    armed.sort_by_key(|(class, timer)| (u8::MAX - class.0, timer.due()));
                    let due = armed.iter().map(|(_, timer)| timer.due()).filter(|&due| due <= now);
                    assert_eq!(fire(queue, now, &mut rng), Vec::from_iter(due), "seed {seed}");
                    armed.retain_mut(|(_, timer)| {
                        assert_eq!(timer.as_mut().take_fired(), timer.due() <= now, "seed {seed}");
                        timer.due() > now
                    });
                    assert!(queue.next_work() > now, "seed {seed}");
                }
            }
            assert!(armed.iter().all(|(_, timer)| queue.next_work() <= timer.due()), "seed {seed}");
        }
        queue.clear();
        queue.restart(Time::ZERO);
        assert_eq!(queue.next_work(), Time::NEVER);
        assert!(armed.iter_mut().all(|(_, timer)| !timer.as_mut().take_fired()));
    }
}

#[test]
fn timers_of_the_same_time_fire_in_the_order_in_which_they_were_armed() {
    let queue = &*Box::leak(Box::new(TimerQueue::new()));
    let due = Time(123_456_789);
    let mut timers = Vec::from_iter((0..20).map(|_| Box::pin(Timer::new(due))));
    for timer in &mut timers {
        timer.as_mut().arm(queue, TimerClass(0), Waker::noop());
    }
    for timer in &mut timers {
        let mut has_fired = false;
        while !has_fired {
            queue.fire(due, Serve::MostUrgentFirst, 1, |_, _| has_fired = true);
        }
        assert!(timer.as_mut().take_fired());
    }
}

/// Crowds from a few milliseconds to a minute ahead, served whenever the queue asks, as the loop
/// does.
#[test]
fn a_crowd_cascades_before_it_is_due_and_still_fires_in_order() {
    let queue = &*Box::leak(Box::new(TimerQueue::new()));
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let (mut now, spread) = (Time(span(&mut rng)), 1 << rng.u32(25..36));
        let (mut timers, mut expected, mut fired) = (Vec::new(), Vec::new(), Vec::new());
        let mut arm = |due: Time| {
            let timer = timers.push_mut(Box::pin(Timer::new(due)));
            timer.as_mut().arm(queue, TimerClass(0), Waker::noop());
            expected.push(due);
        };
        for _ in 0..6000 {
            arm(Time(now.0 + 2 * spread + rng.u64(..spread)));
        }
        let (mut extra, mut most_calls, half_way) = (0..3000, 0, Time(now.0 + spread));
        while queue.next_work() != Time::NEVER {
            // With odd seeds the loop is too busy to keep ahead.
            let busy = if seed % 2 == 0 { 1000 } else { rng.u64(..spread / 20) };
            now = queue.next_work().max(Time(now.0 + busy));
            let (before, mut calls) = (fired.len(), 1);
            while queue.fire(now, Serve::MostUrgentFirst, 64, |due, _| fired.push(due)).is_some() {
                calls += 1;
            }
            assert!(fired[before..].iter().all(|&due| due <= now), "seed {seed}");
            // At first the cursor is so far back that the present is in the crowd's slot.
            most_calls = most_calls.max(if now > half_way && seed % 2 == 0 { calls } else { 0 });
            if rng.u8(..4) == 0 && extra.next().is_some() {
                arm(Time(now.0 + 1 + (rng.u64(..4 * spread) >> rng.u32(..20))));
            }
        }
        expected.sort();
        assert!(fired == expected, "seed {seed}");
        assert!(most_calls <= 10, "a timer waited for {most_calls} portions with seed {seed}");
        queue.restart(Time::ZERO);
    }
}
