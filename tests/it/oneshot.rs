//! The channel for one value.

use onbeat::sync::{RecvError, SendError, TryRecvError, oneshot};
use onbeat::time;

use crate::support::*;

#[test]
fn the_value_survives_waits_that_time_out() {
    on_virtual_clock(|form| async move {
        let (tx, mut rx) = oneshot::channel();
        form.spawn(async {
            time::sleep(2 * MS).await;
            tx.send(7).unwrap();
        });
        assert!(time::timeout(MS, &mut rx).await.is_err());
        assert_eq!(rx.try_recv(), Err(TryRecvError::Empty));
        assert_eq!(rx.await, Ok(7));
    });
}

#[test]
fn a_sender_that_is_cancelled_fails_the_receiver() {
    on_virtual_clock(|form| async move {
        let (tx, rx) = oneshot::channel::<()>();
        form.spawn(hold(tx)).cancel();
        assert_eq!(rx.await, Err(RecvError));
    });
}

#[test]
fn a_sender_hears_that_the_receiver_is_gone_and_keeps_its_value() {
    on_virtual_clock(|form| async move {
        let (mut tx, rx) = oneshot::channel();
        form.spawn(async { drop(rx) });
        tx.closed().await;
        assert_eq!(tx.send(7), Err(SendError(7)));
    });
}

#[test]
fn a_close_keeps_an_earlier_value_and_refuses_a_later_one() {
    let [(early, mut kept), (late, mut refusing)] = [(); 2].map(|()| oneshot::channel());
    early.send(1).unwrap();
    kept.close();
    refusing.close();
    assert_eq!((kept.try_recv(), kept.try_recv()), (Ok(1), Err(TryRecvError::Closed)));
    assert_eq!(late.send(2), Err(SendError(2)));
}

#[test]
fn a_value_that_nobody_can_receive_is_dropped() {
    let ((tx, rx), log) = (oneshot::channel(), Log::new());
    assert!(tx.send(log.on_drop("dropped")).is_ok());
    drop(rx);
    assert_eq!(log.take(), ["dropped"]);
}
