//! Every listener hears every delivery once, on whichever worker it is raised.

use std::io::{self, ErrorKind};

use futures_util::future::{try_join, try_join_all};
use onbeat::signal::Listener;
use onbeat::time;

use super::context::Lane;
use crate::chaos::{Dice, retry};
use crate::stats::Op;
use crate::supervisor::anywhere;
use crate::sys;

pub async fn signals(Lane { dice, index, .. }: &Lane) -> io::Result<()> {
    let (signal, total) = (sys::signals::of_lane(*index), dice.size(64));
    let listen = |_| retry(|| Listener::new([signal]));
    let listeners = (0..dice.size(3)).map(listen).collect::<io::Result<Vec<_>>>()?;
    let listeners = listeners.into_iter().map(|listener| {
        let mut heard = 0;
        anywhere(dice, async move |dice: &Dice| {
            while heard < total {
                heard += dice.insist(Op::SignalWait, async || listener.recv().await).await?.count;
            }
            let more = listener.try_recv().map_err(|error| error.kind());
            assert_eq!((heard, more), (total, Err(ErrorKind::WouldBlock)), "it heard too many");
            Ok(())
        })
    });
    let mut left = total;
    let raise = async move |dice: &Dice| {
        while left > 0 {
            sys::signals::raise(signal);
            left -= 1;
            dice.race(Op::Sleep, time::sleep(dice.moment() / 8)).await;
        }
        Ok(())
    };
    try_join(try_join_all(listeners), anywhere(dice, raise)).await.map(drop)
}
