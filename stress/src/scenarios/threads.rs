//! Messages between a task and a plain thread all arrive, in order, in either direction.

use std::time::Duration;
use std::{io, thread};

use futures_util::future::try_join;
use onbeat::blocking;
use onbeat::sync::{TrySendError, remote};

use super::context::{Runner, ensure};
use crate::chaos::{Chaos, retry};
use crate::stats::Op;
use crate::supervisor::run_on_any_worker;

pub async fn from_thread(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let ((tx, rx), count) = (remote::channel(chaos.size(16)), chaos.below(256));
    let realtime_period = chaos.one_in(2).then(|| chaos.short_delay());
    let send = on_thread(move || {
        let Some(period) = realtime_period else {
            for id in 0..count {
                tx.send_blocking(id)?;
            }
            return Ok(());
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
    let receive = async move |chaos: &Chaos| {
        loop {
            match chaos.try_op(Op::RemoteRecv, rx.recv()).await {
                Some(Ok(id)) => assert_eq!(id, next, "a message was lost or repeated"),
                Some(Err(_)) => return ensure(next == count, || format!("{next} of {count} came")),
                None => continue,
            }
            next += 1;
        }
    };
    try_join(send, run_on_any_worker(chaos, receive)).await.map(drop)
}

pub async fn to_thread(Runner { chaos, .. }: &Runner) -> io::Result<()> {
    let ((tx, rx), count) = (remote::channel(chaos.size(16)), chaos.below(256));
    let receive = on_thread(move || {
        let arrived = Vec::from_iter(std::iter::from_fn(|| rx.recv_blocking().ok()));
        ensure(arrived.iter().copied().eq(0..count), || format!("of {count}, {arrived:?} came"))
    });
    let mut next = 0;
    let send = async move |chaos: &Chaos| {
        while next < count {
            next += usize::from(
                chaos.try_op(Op::RemoteSend, tx.send(next)).await.transpose()?.is_some(),
            );
        }
        Ok(())
    };
    try_join(receive, run_on_any_worker(chaos, send)).await.map(drop)
}

async fn on_thread(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    // A job is dropped if no thread can be started for it, so first make sure that one exists.
    retry(|| Ok(blocking::spawn(|| ())?))?;
    blocking::run(work).await?
}
