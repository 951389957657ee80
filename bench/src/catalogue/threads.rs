//! The rows that use both cores for the subject.

use std::time::Duration;

use anyhow::Result;
use onbeat::pool::Pool;
use onbeat::runtime::Handle;
use tokio::runtime::{Handle as TokioHandle, Runtime as TokioWorkers};

use crate::role::Role::{Onbeat, Peer, Reference};
use crate::row::Baseline::{BestPeer, Named};
use crate::row::{PARITY, Row, Unit};
use crate::subject::threads::{GlommioRemote, OnbeatSpawn, SmolRemote};
use crate::subject::workers::MayWorkers;
use crate::subject::{Glommio, OnbeatAsync, Smol, Tokio, Tuning};
use crate::workload::threads::{round_trip, spawn, spawn_join, stream};
use crate::workload::workers::{fibers, tree, uneven};

pub fn rows() -> Vec<Row> {
    [between_runtimes(), on_workers()].into_iter().flatten().collect()
}

type Measure = fn(Tuning, Duration) -> Result<f64>;

/// Adds onbeat, tokio, smol and, if given, glommio. onbeat and glommio are also measured in the
/// mode in which they poll before sleeping.
fn remote_row(row: Row, [onbeat, tokio, smol]: [Measure; 3], glommio: Option<Measure>) -> Row {
    let row = row
        .custom("onbeat", Onbeat, sleeping(onbeat))
        .custom("onbeat-polling", Onbeat, polling(onbeat))
        .custom("tokio", Peer, sleeping(tokio))
        .custom("smol", Peer, sleeping(smol));
    let Some(glommio) = glommio else { return row };
    row.custom("glommio", Peer, sleeping(glommio)).custom(
        "glommio-polling",
        Reference,
        polling(glommio),
    )
}

fn sleeping(measure: Measure) -> impl Fn(Duration) -> Result<f64> {
    move |window| measure(Tuning::Throughput, window)
}

fn polling(measure: Measure) -> impl Fn(Duration) -> Result<f64> {
    move |window| measure(Tuning::PollBeforeSleep, window)
}

fn between_runtimes() -> Vec<Row> {
    vec![
        remote_row(
            Row::new("remote-spawn", "Spawn from another thread, detached", Unit::Nanos),
            [spawn::<Handle>, spawn::<TokioHandle>, spawn::<SmolRemote>],
            Some(spawn::<GlommioRemote>),
        )
        .custom("onbeat-with-handle", Onbeat, sleeping(spawn::<OnbeatSpawn>))
        .target("onbeat", 2.0, BestPeer),
        remote_row(
            Row::new(
                "remote-join",
                "Spawn from another thread and join, 1,000 at a time",
                Unit::Nanos,
            ),
            [spawn_join::<Handle>, spawn_join::<TokioHandle>, spawn_join::<SmolRemote>],
            None,
        )
        .target("onbeat", 2.0, BestPeer),
        remote_row(
            Row::new("remote-channel", "A message between threads, in a stream", Unit::Nanos),
            [stream::<OnbeatAsync>, stream::<Tokio>, stream::<Smol>],
            Some(stream::<Glommio>),
        )
        .target("onbeat", 2.0, BestPeer),
        remote_row(
            Row::new("remote-trip", "Round trip between two threads", Unit::Micros),
            [round_trip::<OnbeatAsync>, round_trip::<Tokio>, round_trip::<Smol>],
            Some(round_trip::<Glommio>),
        )
        .target("onbeat", PARITY, BestPeer),
    ]
}

fn on_workers() -> Vec<Row> {
    let trees = |name, title, count| {
        Row::new(name, title, Unit::Nanos)
            .rounds(3, 300)
            .custom("onbeat", Onbeat, move |window| tree::<Pool>(count, window))
            .custom("tokio", Peer, move |window| tree::<TokioWorkers>(count, window))
            .custom("may", Peer, move |window| tree::<MayWorkers>(count, window))
            .target("onbeat", 2.0, BestPeer)
    };
    vec![
        Row::new("pool-fibers", "A CPU-bound fiber, 64 at a time on two workers", Unit::Micros)
            .rounds(5, 150)
            .custom("onbeat", Onbeat, |window| fibers(2, window))
            .custom("onbeat-1-worker", Onbeat, |window| fibers(1, window))
            .target("onbeat", 1.9, Named("onbeat-1-worker")),
        trees("pool-tree", "A leaf in a tree of 1,000,000 tasks, on two workers", 1),
        trees("pool-trees", "A leaf in trees of 10,000 tasks, on two workers", 100),
        Row::new("pool-uneven", "A job on two workers, one in 100 being 100x longer", Unit::Micros)
            .rounds(7, 100)
            .custom("onbeat", Onbeat, uneven::<Pool>)
            .custom("tokio", Peer, uneven::<TokioWorkers>)
            .custom("may", Peer, uneven::<MayWorkers>)
            .target("onbeat", PARITY, Named("tokio")),
    ]
}
