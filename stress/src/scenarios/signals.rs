//! Every listener receives each signal exactly once, whichever worker raises it.

use std::io::{self, ErrorKind};

use futures_util::future::{try_join, try_join_all};
use onbeat::signal::Listener;
use onbeat::time;

use super::context::Runner;
use crate::chaos::{Chaos, retry};
use crate::stats::Op;
use crate::supervisor::run_on_any_worker;
use crate::sys;

pub async fn signals(Runner { chaos, index, .. }: &Runner) -> io::Result<()> {
    let (signal, total) = (sys::signals::for_runner(*index), chaos.size(64));
    let listen = |_| retry(|| Listener::new([signal]));
    let listeners = (0..chaos.size(3)).map(listen).collect::<io::Result<Vec<_>>>()?;
    let listeners = listeners.into_iter().map(|listener| {
        let mut received = 0;
        run_on_any_worker(chaos, async move |chaos: &Chaos| {
            while received < total {
                received +=
                    chaos.retry_io(Op::SignalWait, async || listener.recv().await).await?.count;
            }
            let more = listener.try_recv().map_err(|error| error.kind());
            assert_eq!(
                (received, more),
                (total, Err(ErrorKind::WouldBlock)),
                "a listener received too many signals"
            );
            Ok(())
        })
    });
    let mut left = total;
    let raise = async move |chaos: &Chaos| {
        while left > 0 {
            sys::signals::raise(signal);
            left -= 1;
            chaos.try_op(Op::Sleep, time::sleep(chaos.short_delay() / 8)).await;
        }
        Ok(())
    };
    try_join(try_join_all(listeners), run_on_any_worker(chaos, raise)).await.map(drop)
}
