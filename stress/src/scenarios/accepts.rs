//! Each client is accepted exactly once, even when connects and accepts are abandoned.

use std::io;

use futures_util::future::try_join;
use onbeat::net::{TcpListener, TcpOptions};

use super::context::Runner;
use crate::chaos::{Chaos, retry};
use crate::delivery_log::DeliveryLog;
use crate::stats::Op;
use crate::supervisor::run_on_any_worker;

pub async fn accepts(Runner { chaos, host, .. }: &Runner) -> io::Result<()> {
    let listener = retry(|| TcpListener::bind((*host, 0)))?;
    let (address, options) =
        (listener.local_addr()?, TcpOptions::new().local_addr((*host, 0).into()));
    let (clients, deliveries) = (chaos.size(16), DeliveryLog::default());

    let (log, mut next) = (deliveries.clone(), 0);
    let connect = async move |chaos: &Chaos| {
        while next < clients {
            let client =
                chaos.retry_io(Op::Connect, async || options.connect(address).await).await?;
            chaos.retry_io(Op::TcpWrite, async || client.write(&[next as u8]).await).await?;
            log.sent(next);
            next += 1;
        }
        Ok(())
    };

    let (log, mut accepted) = (deliveries.clone(), None);
    let accept = async move |chaos: &Chaos| {
        while log.arrivals() < clients {
            let Some((client, _)) = &accepted else {
                accepted = chaos.try_io(Op::Accept, listener.accept()).await?;
                continue;
            };
            let mut id = [0];
            // An abandoned connect may still be accepted, but it sends no data.
            if chaos.retry_io(Op::TcpRead, async || client.read(&mut id).await).await? > 0 {
                log.arrived(id[0].into());
            }
            accepted = None;
        }
        Ok(())
    };
    try_join(run_on_any_worker(chaos, connect), run_on_any_worker(chaos, accept)).await?;
    deliveries.check()
}
