//! The channel that keeps its latest value.

use onbeat::sync::{RecvError, SendError, watch};
use onbeat::time;

use crate::support::*;

#[test]
fn every_receiver_sees_the_latest_value_and_then_the_end() {
    on_virtual_clock(|form| async move {
        let ((tx, rx), log) = (watch::channel(0), Log::new());
        let receivers = [rx.clone(), rx, tx.subscribe()].map(|mut rx| {
            form.spawn(async move {
                while rx.changed().await.is_ok() {
                    log.push(*rx.borrow());
                }
            })
        });
        settle().await;
        (1..=2).for_each(|value| tx.send(value).unwrap());
        settle().await;
        tx.clone().send_modify(|value| *value += 1);
        drop(tx);
        join_all(receivers).await;
        assert_eq!(log.take(), [2, 2, 2, 3, 3, 3]);
    });
}

#[test]
fn a_value_counts_as_seen_only_when_it_is_waited_for_or_marked() {
    on_virtual_clock(|_| async {
        let (tx, mut rx) = watch::channel(0);
        assert!(time::timeout(MS, rx.changed()).await.is_err());
        tx.send(1).unwrap();
        assert!(*rx.borrow() == 1 && rx.has_changed() && !tx.subscribe().has_changed());
        assert_eq!(*rx.borrow_and_update(), 1);
        drop(tx);
        assert_eq!(rx.changed().await, Err(RecvError));
    });
}

#[test]
fn a_send_to_nobody_gives_the_value_back_unless_it_replaces() {
    let (tx, _) = watch::channel(0);
    assert_eq!((tx.send(1), tx.send_replace(2)), (Err(SendError(1)), 0));
    let rx = tx.subscribe();
    assert_eq!((tx.is_closed(), *rx.borrow()), (false, 2));
}

#[test]
fn a_send_during_a_borrow_names_the_mistake() {
    let (tx, rx) = watch::channel(0);
    let _borrow = rx.borrow();
    assert_mentions(panic_message(|| tx.send(1)), "while it was borrowed");
}

#[test]
fn a_change_that_panics_halfway_is_still_announced() {
    let (tx, rx) = watch::channel(0);
    panic_message(|| {
        tx.send_modify(|value| {
            *value = 1;
            panic!("halfway")
        })
    });
    assert_eq!((*rx.borrow(), rx.has_changed()), (1, true));
}
