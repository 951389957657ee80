//! A pool's workers going to sleep, stealing and shutting down.

#[path = "../../src/pool/local_queue.rs"]
mod local_queue;
#[path = "../../src/pool/stealer.rs"]
mod stealer;

use std::sync::Arc;

use local_queue::{LocalQueue, Origin, Pick};
use loom::thread;

use crate::sched::Priority;
use crate::{Unparker, check};

const PRIORITY: Priority = Priority::NORMAL;

type Stealer = stealer::Stealer<u32, Box<dyn Fn() + Send + Sync>>;

fn two_workers(capacity: usize) -> (Arc<Stealer>, [Arc<Unparker>; 2]) {
    let unparkers: [Arc<Unparker>; 2] = Default::default();
    let workers = unparkers
        .clone()
        .map(|unparker| (LocalQueue::new(capacity), Box::new(move || unparker.unpark()) as _));
    (Arc::new(Stealer::new(workers)), unparkers)
}

/// Sleeps until the worker finds work.
fn next_work(stealer: &Stealer, me: usize, unparker: &Unparker) -> u32 {
    loop {
        match stealer.find(me, |_| true) {
            Some((_, work)) => return work,
            None => unparker.park(),
        }
    }
}

#[test]
fn an_idle_worker_takes_what_a_stuck_one_has_spawned() {
    check(3, || {
        let (stealer, unparkers) = two_workers(2);
        let stuck = Arc::clone(&stealer);
        thread::spawn(move || stuck.push(0, PRIORITY, Origin::Local, 7).unwrap());
        assert_eq!(next_work(&stealer, 1, &unparkers[1]), 7);
    });
}

#[test]
fn work_behind_a_worker_that_wakes_and_gets_stuck_is_taken() {
    check(2, || {
        let (stealer, [first_unparker, second_unparker]) = two_workers(2);
        assert_eq!(stealer.find(0, |_| true), None);
        let (placer, first) = (Arc::clone(&stealer), Arc::clone(&stealer));
        thread::spawn(move || {
            (1..=2).for_each(|work| placer.push(0, PRIORITY, Origin::Remote, work).unwrap())
        });
        let first = thread::spawn(move || next_work(&first, 0, &first_unparker));
        let second = next_work(&stealer, 1, &second_unparker);
        assert_eq!(first.join().unwrap() + second, 3);
    });
}

#[test]
fn a_sender_that_waits_for_room_hears_of_a_take() {
    check(3, || {
        let (stealer, _) = two_workers(1);
        (1..=2).for_each(|work| stealer.place(PRIORITY, work).unwrap());
        let worker = Arc::clone(&stealer);
        thread::spawn(move || assert!(worker.take(0, PRIORITY, Pick::Next, |_| true).is_some()));
        let sent = stealer.room(PRIORITY).wait_until(
            || 0,
            || stealer.place(PRIORITY, 3).ok(),
            || stealer.subscribe_to_room(PRIORITY),
        );
        loom::future::block_on(sent);
        assert!(stealer.workers[0].local_queue.is_full(PRIORITY));
    });
}

#[test]
fn work_that_races_with_shutdown_is_either_refused_or_drained() {
    check(3, || {
        let (stealer, _) = two_workers(1);
        let placer = Arc::clone(&stealer);
        let placer = thread::spawn(move || placer.place(PRIORITY, 1).is_err());
        stealer.close();
        let drained = (0..2)
            .filter_map(|worker| stealer.take(worker, PRIORITY, Pick::Next, |_| true))
            .count();
        assert_eq!(drained + usize::from(placer.join().unwrap()), 1);
    });
}
