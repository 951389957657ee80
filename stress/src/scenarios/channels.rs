//! Each message that a channel took reaches one receiver, in its sender's order, also past a close.

use std::io;

use futures_util::future::{try_join, try_join_all};
use onbeat::sync::{self, TrySendError};

use super::context::Lane;
use crate::chaos::Dice;
use crate::delivery_log::Receipts;
use crate::lifecycle::Life;
use crate::stats::{Event, Op};
use crate::supervisor::{anywhere, here};

const MOST_SENDERS: usize = 3;

/// Its sender is `id % MOST_SENDERS`.
struct Message {
    id: usize,
    _life: Life,
}

/// The two kinds of channel have the same methods, and no trait in common.
macro_rules! scenario {
    ($name:ident: $channel:path, $supervise:ident, $send:ident, $recv:ident) => {
        pub async fn $name(Lane { dice, .. }: &Lane) -> io::Result<()> {
            let (tx, rx) = $channel(dice.size(16));
            let (receipts, end) = (Receipts::default(), dice.below(1024));
            let closes_after = dice.one_in(4).then(|| dice.below(end + 1));

            let senders = try_join_all((0..dice.size(MOST_SENDERS)).map(|mut id| {
                let (tx, receipts) = (tx.clone(), receipts.clone());
                $supervise(dice, async move |dice: &Dice| {
                    while id < end {
                        let sent = match tx.try_send(Message { id, _life: Life::new() }) {
                            Err(TrySendError::Full(message)) => {
                                Event::FullQueue.count();
                                dice.race(Op::$send, tx.send(message))
                                    .await
                                    .map(|sent| sent.is_ok())
                            }
                            sent => Some(sent.is_ok()),
                        };
                        match sent {
                            Some(true) => receipts.sent(id),
                            Some(false) if closes_after.is_some() => break,
                            Some(false) => return Err(io::Error::other("nobody closed it")),
                            None => continue,
                        }
                        id += MOST_SENDERS;
                    }
                    Ok(())
                })
            }));
            let receivers = try_join_all((0..dice.size(3)).map(|_| {
                let (rx, receipts, mut latest) =
                    (rx.clone(), receipts.clone(), [None; MOST_SENDERS]);
                $supervise(dice, async move |dice: &Dice| {
                    loop {
                        let Some(received) = dice.race(Op::$recv, rx.recv()).await else {
                            continue;
                        };
                        let Ok(Message { id, .. }) = received else { return Ok(()) };
                        receipts.arrived(id);
                        assert!(latest[id % MOST_SENDERS].replace(id) < Some(id), "out of order");
                        if closes_after == Some(receipts.arrivals()) {
                            Event::EarlyClose.count();
                            rx.close();
                        }
                    }
                })
            }));
            drop((tx, rx));
            try_join(senders, receivers).await?;
            receipts.check()
        }
    };
}

scenario!(local_channel: sync::channel, here, LocalSend, LocalRecv);
scenario!(remote_channel: sync::remote::channel, anywhere, RemoteSend, RemoteRecv);
