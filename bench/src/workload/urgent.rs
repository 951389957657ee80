//! How soon an urgent connection is answered while the thread is busy.

use std::time::Duration;

use anyhow::Result;

use super::load::{self, Load};
use super::{Workload, echo};
use crate::client;
use crate::sizes::{SMALL, buffer_for};
use crate::subject::{Runtime, TaskClass, Tasks, Tokio, Tuning};

/// The p99 of a round trip beside CPU load, in microseconds.
#[derive(Clone, Copy)]
pub struct RoundTrip(pub Load);

impl Workload for RoundTrip {
    fn measure<S: Tasks>(self, window: Duration) -> Result<f64> {
        round_trip::<S>(self.0, 0, window)
    }
}

/// The same as [`RoundTrip`] on tokio, with the urgent connection served by the `block_on` future.
pub fn tokio_block_on(load: Load, window: Duration) -> Result<f64> {
    let server = move |mut streams: Vec<_>| {
        Tokio::run_ahead_of_tasks(async move {
            let _load = tokio::task::spawn_local(load.run::<Tokio>(load::beyond(window)));
            let mut stream = Tokio::adopt(streams.remove(0))?;
            let mut buf = vec![0; buffer_for(SMALL)];
            while Tokio::echo_once(&mut stream, &mut buf).await? > 0 {}
            Ok(())
        })?
    };
    client::drive(1, server, |clients| client::urgent_p99(clients, window))
}

/// The p99 of a round trip beside this many busy connections, in microseconds.
#[derive(Clone, Copy)]
pub struct BesideConnections(pub usize);

impl Workload for BesideConnections {
    fn measure<S: Tasks>(self, window: Duration) -> Result<f64> {
        round_trip::<S>(Load::Idle, self.0, window)
    }
}

fn round_trip<S: Tasks>(load: Load, busy: usize, window: Duration) -> Result<f64> {
    let server = move |mut streams: Vec<_>| {
        S::Host::run(Tuning::Latency, async move || {
            let urgent = S::echo(streams.remove(0), buffer_for(SMALL), TaskClass::Urgent);
            let _load = S::Host::spawn(TaskClass::Normal, async move || {
                load.run::<S::Host>(load::beyond(window)).await
            });
            // The buffer holds one request, so each request of a pipelined burst takes a read and a
            // write.
            echo::serve::<S>(streams, SMALL).await;
            urgent.await;
        })
    };
    client::drive(1 + busy, server, |clients| client::urgent_p99(clients, window))
}
