//! Messages between a task and a plain thread all arrive, in order, in either direction.

use std::time::Duration;
use std::{io, thread};

use futures_util::future::try_join;
use onbeat::blocking;
use onbeat::sync::{TrySendError, remote};

use super::context::{Lane, ensure};
use crate::chaos::{Dice, retry};
use crate::stats::Op;
use crate::supervisor::anywhere;

pub async fn from_thread(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let ((tx, rx), count) = (remote::channel(dice.size(16)), dice.below(256));
    let realtime_period = dice.one_in(2).then(|| dice.moment());
    let send = on_thread(move || {
        let Some(period) = realtime_period else {
            return Ok((0..count).try_for_each(|id| tx.send_blocking(id))?);
        };
        let tx = tx.into_realtime(period);
        for id in 0..count {
            while let Err(TrySendError::Full(_)) = tx.try_send(id) {
                thread::sleep(Duration::from_micros(50));
            }
        }
        Ok(())
    });
    let mut next = 0;
    let receive = async move |dice: &Dice| {
        loop {
            match dice.race(Op::RemoteRecv, rx.recv()).await {
                Some(Ok(id)) => assert_eq!(id, next, "a message was lost or repeated"),
                Some(Err(_)) => return ensure(next == count, || format!("{next} of {count} came")),
                None => continue,
            }
            next += 1;
        }
    };
    try_join(send, anywhere(dice, receive)).await.map(drop)
}

pub async fn to_thread(Lane { dice, .. }: &Lane) -> io::Result<()> {
    let ((tx, rx), count) = (remote::channel(dice.size(16)), dice.below(256));
    let receive = on_thread(move || {
        let arrived = Vec::from_iter(std::iter::from_fn(|| rx.recv_blocking().ok()));
        ensure(arrived.iter().copied().eq(0..count), || format!("of {count}, {arrived:?} came"))
    });
    let mut next = 0;
    let send = async move |dice: &Dice| {
        while next < count {
            next +=
                usize::from(dice.race(Op::RemoteSend, tx.send(next)).await.transpose()?.is_some());
        }
        Ok(())
    };
    try_join(receive, anywhere(dice, send)).await.map(drop)
}

async fn on_thread(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    // A refused job is dropped, so first make sure that there is a thread.
    retry(|| Ok(blocking::spawn(|| ())?))?;
    blocking::run(work).await?
}
