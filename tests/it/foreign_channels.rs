//! Other crates' channels, between our tasks and a plain thread.

use std::thread;

use futures_lite::StreamExt;
use futures_lite::future::block_on;

use crate::support::*;

/// Has a task of each form trade numbers with a thread that doubles them.
fn assert_trades<Tx: Send + 'static, Rx: Send + 'static>(
    channel: fn() -> (Tx, Rx),
    send: impl AsyncFn(&mut Tx, u32) + Copy + Send + 'static,
    recv: impl AsyncFn(&mut Rx) -> Option<u32> + Copy + Send + 'static,
) {
    on_real_clock(|form| async move {
        let ((mut ask, mut asked), (mut answer, mut answers)) = (channel(), channel());
        thread::spawn(move || {
            while let Some(number) = block_on(recv(&mut asked)) {
                block_on(send(&mut answer, 2 * number));
            }
        });
        form.spawn(async move {
            for number in 0..300 {
                send(&mut ask, number).await;
            }
        });
        for number in 0..300 {
            assert_eq!(recv(&mut answers).await, Some(2 * number));
        }
        assert_eq!(recv(&mut answers).await, None);
    });
}

#[test]
fn tokio_channels_work() {
    assert_trades(
        || tokio::sync::mpsc::channel(1),
        async |tx, number| tx.send(number).await.unwrap(),
        async |rx| rx.recv().await,
    );
}

#[test]
fn flume_channels_work() {
    assert_trades(
        || flume::bounded(1),
        async |tx, number| tx.send_async(number).await.unwrap(),
        async |rx| rx.recv_async().await.ok(),
    );
}

#[test]
fn futures_channels_work() {
    assert_trades(
        || futures_channel::mpsc::channel(0),
        async |tx, number| {
            std::future::poll_fn(|cx| tx.poll_ready(cx)).await.unwrap();
            tx.start_send(number).unwrap();
        },
        async |rx| rx.next().await,
    );
}
