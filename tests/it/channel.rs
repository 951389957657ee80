//! The bounded channel.

use std::io::{self, ErrorKind};

use onbeat::sync::{RecvError, SendError, TryRecvError, TrySendError, channel, oneshot};

use crate::support::*;

#[test]
fn each_message_of_many_senders_reaches_one_of_many_receivers_in_order() {
    on_virtual_clock(|form| async move {
        let ((tx, rx), log) = (channel(2), Log::new());
        let mut tasks = Vec::new();
        for sender in 0..4 {
            let (tx, rx) = (tx.clone(), rx.clone());
            tasks.push(form.spawn(async move {
                for number in 0..300 {
                    tx.send((sender, number)).await.unwrap();
                }
            }));
            tasks.push(Form::nth(sender).spawn(async move {
                while let Ok(message) = rx.recv().await {
                    log.push(message);
                }
            }));
        }
        drop(tx);
        join_all(tasks).await;
        let mut received = log.take();
        received.sort_by_key(|&(sender, _)| sender);
        assert!(received.into_iter().eq((0..4).flat_map(|s| (0..300).map(move |n| (s, n)))));
    });
}

#[test]
fn a_refused_send_gives_the_value_back() {
    on_virtual_clock(|form| async move {
        let (tx, rx) = channel(1);
        tx.try_send("first").unwrap();
        assert_eq!(tx.try_send("full"), Err(TrySendError::Full("full")));
        let waiting = tx.clone();
        let waiting = form.spawn(async move {
            assert_eq!(waiting.send("waiting").await, Err(SendError("waiting")));
        });
        settle().await;
        drop(rx);
        join(waiting).await;
        assert_eq!(tx.try_send("closed"), Err(TrySendError::Closed("closed")));
        assert_eq!(tx.send("late").await, Err(SendError("late")));
    });
}

#[test]
fn receivers_get_what_is_left_after_a_close() {
    on_virtual_clock(|_| async {
        let (tx, rx) = channel(4);
        assert_eq!(rx.try_recv(), Err(TryRecvError::Empty));
        (1..=2).for_each(|number| tx.try_send(number).unwrap());
        rx.close();
        assert_eq!((tx.is_closed(), tx.len(), tx.capacity()), (true, 2, 4));
        assert_eq!((rx.recv().await, rx.try_recv()), (Ok(1), Ok(2)));
        assert_eq!((rx.recv().await, rx.try_recv()), (Err(RecvError), Err(TryRecvError::Closed)));
    });
}

#[test]
fn a_reserved_place_is_kept_and_comes_back_if_it_is_not_used() {
    on_virtual_clock(|form| async move {
        let (tx, rx) = leak(channel(1));
        let place = tx.reserve().await.unwrap();
        assert!(matches!(tx.try_reserve(), Err(TrySendError::Full(()))));
        let waiting = form.spawn(async { tx.send(7).await.unwrap() });
        settle().await;
        drop(place);
        join(waiting).await;
        assert_eq!(rx.try_recv(), Ok(7));
    });
}

#[test]
fn receivers_of_a_closed_channel_wait_for_its_reserved_places() {
    on_virtual_clock(|form| async move {
        let ((tx, rx), log) = (leak(channel(2)), Log::new());
        let (used, unused) = (tx.try_reserve().unwrap(), tx.try_reserve().unwrap());
        let receivers = [(); 2].map(|()| form.spawn(async move { log.push(rx.recv().await) }));
        tx.close();
        settle().await;
        used.send(7).unwrap();
        settle().await;
        assert_eq!(log.take(), [Ok(7)]);
        drop(unused);
        join_all(receivers).await;
        assert_eq!(log.take(), [Err(RecvError)]);
    });
}

#[test]
fn a_reserved_send_to_nobody_gives_the_value_back() {
    let (tx, rx) = channel(1);
    let place = tx.try_reserve().unwrap();
    drop(rx);
    assert_eq!(place.send(7), Err(SendError(7)));
}

#[test]
fn unread_messages_go_with_the_last_receiver_and_their_destructors_may_use_the_channel() {
    let (reply, mut answer) = oneshot::channel::<()>();
    let (tx, rx) = channel::<Box<dyn std::any::Any>>(2);
    let (again, refused) = (tx.clone(), shared(false));
    tx.try_send(Box::new(reply)).unwrap();
    let resend = on_drop(move || refused.set(again.try_send(Box::new(())).is_err()));
    tx.try_send(Box::new(resend)).unwrap();
    drop(rx);
    assert_eq!((answer.try_recv(), refused.get()), (Err(TryRecvError::Closed), true));
}

#[test]
fn the_extreme_capacities_are_named_or_work() {
    assert_mentions(panic_message(|| channel::<u8>(0)), "at least one");
    let (tx, rx) = channel(usize::MAX);
    (0..1000).for_each(|number| tx.try_send(number).unwrap());
    assert!(std::iter::from_fn(|| rx.try_recv().ok()).eq(0..1000));
}

#[test]
fn errors_convert_to_the_kinds_of_a_pipe() {
    let errors: [io::Error; 4] = [
        SendError(0).into(),
        TrySendError::Full(0).into(),
        RecvError.into(),
        TryRecvError::Empty.into(),
    ];
    let kinds = errors.map(|error| error.kind());
    use ErrorKind::{BrokenPipe, UnexpectedEof, WouldBlock};
    assert_eq!(kinds, [BrokenPipe, WouldBlock, UnexpectedEof, WouldBlock]);
}
