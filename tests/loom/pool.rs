//! A pool's workers going to sleep, stealing and shutting down.

#[path = "../../src/pool/local_queue.rs"]
mod backlog;
#[path = "../../src/pool/stealer.rs"]
mod board;

use std::sync::Arc;

use backlog::{LocalQueue, Origin, Pick};
use loom::thread;

use crate::sched::Priority;
use crate::{Bell, check};

const PRIORITY: Priority = Priority::NORMAL;

type Stealer = board::Stealer<u32, Box<dyn Fn() + Send + Sync>>;

fn two_workers(capacity: usize) -> (Arc<Stealer>, [Arc<Bell>; 2]) {
    let bells: [Arc<Bell>; 2] = Default::default();
    let workers =
        bells.clone().map(|bell| (LocalQueue::new(capacity), Box::new(move || bell.ring()) as _));
    (Arc::new(Stealer::new(workers)), bells)
}

/// Sleeps until the worker finds work.
fn next_work(board: &Stealer, me: usize, bell: &Bell) -> u32 {
    loop {
        match board.find(me, |_| true) {
            Some((_, work)) => return work,
            None => bell.wait(),
        }
    }
}

#[test]
fn an_idle_worker_takes_what_a_stuck_one_has_spawned() {
    check(3, || {
        let (board, bells) = two_workers(2);
        let stuck = Arc::clone(&board);
        thread::spawn(move || stuck.push(0, PRIORITY, Origin::Own, 7).unwrap());
        assert_eq!(next_work(&board, 1, &bells[1]), 7);
    });
}

#[test]
fn work_behind_a_worker_that_wakes_and_gets_stuck_is_taken() {
    check(2, || {
        let (board, [first_bell, second_bell]) = two_workers(2);
        assert_eq!(board.find(0, |_| true), None);
        let (placer, first) = (Arc::clone(&board), Arc::clone(&board));
        thread::spawn(move || {
            (1..=2).for_each(|work| placer.push(0, PRIORITY, Origin::Placed, work).unwrap())
        });
        let first = thread::spawn(move || next_work(&first, 0, &first_bell));
        let second = next_work(&board, 1, &second_bell);
        assert_eq!(first.join().unwrap() + second, 3);
    });
}

#[test]
fn a_sender_that_waits_for_room_hears_of_a_take() {
    check(3, || {
        let (board, _) = two_workers(1);
        (1..=2).for_each(|work| board.place(PRIORITY, work).unwrap());
        let worker = Arc::clone(&board);
        thread::spawn(move || assert!(worker.take(0, PRIORITY, Pick::Hottest, |_| true).is_some()));
        let sent = board.room(PRIORITY).until(
            crate::sched::Wait::Room,
            || board.place(PRIORITY, 3).ok(),
            || board.ask_for_room(PRIORITY),
        );
        loom::future::block_on(sent);
        assert!(board.workers[0].backlog.is_full(PRIORITY));
    });
}

#[test]
fn work_that_races_with_shutdown_is_either_refused_or_drained() {
    check(3, || {
        let (board, _) = two_workers(1);
        let placer = Arc::clone(&board);
        let placer = thread::spawn(move || placer.place(PRIORITY, 1).is_err());
        board.close();
        let drained = (0..2)
            .filter_map(|worker| board.take(worker, PRIORITY, Pick::Hottest, |_| true))
            .count();
        assert_eq!(drained + usize::from(placer.join().unwrap()), 1);
    });
}
