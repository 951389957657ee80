//! Each message that a channel accepted reaches exactly one receiver, in its sender's order, even
//! if the channel is closed meanwhile.

use std::io;

use futures_util::future::{try_join, try_join_all};
use onbeat::sync::{self, TrySendError};

use super::context::Runner;
use crate::chaos::Chaos;
use crate::delivery_log::DeliveryLog;
use crate::lifecycle::Lifecycle;
use crate::stats::{Op, Stat};
use crate::supervisor::{run_locally, run_on_any_worker};

const MAX_SENDERS: usize = 3;

/// Its sender is `id % MAX_SENDERS`.
struct Message {
    id: usize,
    _lifecycle: Lifecycle,
}

/// The two kinds of channel have the same methods, and no trait in common.
macro_rules! scenario {
    ($name:ident: $channel:path, $supervise:ident, $send:ident, $recv:ident) => {
        pub async fn $name(Runner { chaos, .. }: &Runner) -> io::Result<()> {
            let (tx, rx) = $channel(chaos.size(16));
            let (deliveries, end) = (DeliveryLog::default(), chaos.below(1024));
            let closes_after = chaos.one_in(4).then(|| chaos.below(end + 1));

            let senders = try_join_all((0..chaos.size(MAX_SENDERS)).map(|mut id| {
                let (tx, deliveries) = (tx.clone(), deliveries.clone());
                $supervise(chaos, async move |chaos: &Chaos| {
                    while id < end {
                        let sent = match tx.try_send(Message { id, _lifecycle: Lifecycle::new() }) {
                            Err(TrySendError::Full(message)) => {
                                Stat::FullQueue.count();
                                chaos
                                    .try_op(Op::$send, tx.send(message))
                                    .await
                                    .map(|sent| sent.is_ok())
                            }
                            sent => Some(sent.is_ok()),
                        };
                        match sent {
                            Some(true) => deliveries.sent(id),
                            Some(false) if closes_after.is_some() => break,
                            Some(false) => return Err(io::Error::other("nobody closed it")),
                            None => continue,
                        }
                        id += MAX_SENDERS;
                    }
                    Ok(())
                })
            }));
            let receivers = try_join_all((0..chaos.size(3)).map(|_| {
                let (rx, deliveries, mut latest) =
                    (rx.clone(), deliveries.clone(), [None; MAX_SENDERS]);
                $supervise(chaos, async move |chaos: &Chaos| {
                    loop {
                        let Some(received) = chaos.try_op(Op::$recv, rx.recv()).await else {
                            continue;
                        };
                        let Ok(Message { id, .. }) = received else { return Ok(()) };
                        deliveries.arrived(id);
                        assert!(latest[id % MAX_SENDERS].replace(id) < Some(id), "out of order");
                        if closes_after == Some(deliveries.arrivals()) {
                            Stat::EarlyClose.count();
                            rx.close();
                        }
                    }
                })
            }));
            drop((tx, rx));
            try_join(senders, receivers).await?;
            deliveries.check()
        }
    };
}

scenario!(local_channel: sync::channel, run_locally, LocalSend, LocalRecv);
scenario!(remote_channel: sync::remote::channel, run_on_any_worker, RemoteSend, RemoteRecv);
