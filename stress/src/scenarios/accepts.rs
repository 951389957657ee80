//! Each client is accepted once, however connects and accepts are given up.

use std::io;

use futures_util::future::try_join;
use onbeat::net::{TcpListener, TcpOptions};

use super::context::Lane;
use crate::chaos::{Dice, retry};
use crate::delivery_log::Receipts;
use crate::stats::Op;
use crate::supervisor::anywhere;

pub async fn accepts(Lane { dice, host, .. }: &Lane) -> io::Result<()> {
    let listener = retry(|| TcpListener::bind((*host, 0)))?;
    let (address, options) =
        (listener.local_addr()?, TcpOptions::new().local_addr((*host, 0).into()));
    let (clients, receipts) = (dice.size(16), Receipts::default());

    let (record, mut next) = (receipts.clone(), 0);
    let connect = async move |dice: &Dice| {
        while next < clients {
            let client = dice.insist(Op::Connect, async || options.connect(address).await).await?;
            dice.insist(Op::TcpWrite, async || client.write(&[next as u8]).await).await?;
            record.sent(next);
            next += 1;
        }
        Ok(())
    };

    let (record, mut accepted) = (receipts.clone(), None);
    let accept = async move |dice: &Dice| {
        while record.arrivals() < clients {
            let Some((client, _)) = &accepted else {
                accepted = dice.io(Op::Accept, listener.accept()).await?;
                continue;
            };
            let mut id = [0];
            // A client that was given up says nothing.
            if dice.insist(Op::TcpRead, async || client.read(&mut id).await).await? > 0 {
                record.arrived(id[0].into());
            }
            accepted = None;
        }
        Ok(())
    };
    try_join(anywhere(dice, connect), anywhere(dice, accept)).await?;
    receipts.check()
}
