//! The rows for synchronisation, for memory, and for cost at scale.

use std::time::Duration;

use anyhow::Result;

use crate::role::Role;
use crate::row::Baseline::{BestPeer, Named};
use crate::row::{Row, Unit};
use crate::subject::{
    Glommio, May, Monoio, OnbeatAsync, OnbeatFiber, OnbeatStep, Runtime, Smol, Tokio,
};
use crate::workload::memory::{Asleep, MaxAsleep};
use crate::workload::scale::{self, Activity};
use crate::workload::tasks::SpawnJoin;
use crate::workload::timers::ArmCancel;
use crate::workload::{Workload, hand_off};

pub fn rows() -> Vec<Row> {
    [hand_offs(), memory(), scale()].into_iter().flatten().collect()
}

/// A row of the subjects that have primitives, for a function that is generic over them.
macro_rules! hand_off_row {
    ($measure:ident, $title:literal) => {
        hand_off_row!($measure, $title, OnbeatAsync OnbeatFiber Tokio Monoio Glommio Smol May)
    };
    ($measure:ident, $title:literal, $($subject:ident)+) => {
        Row::new(stringify!($measure), $title, Unit::Nanos)
            $(.custom($subject::NAME, $subject::ROLE, hand_off::$measure::<$subject>))+
    };
}

fn hand_offs() -> Vec<Row> {
    vec![
        hand_off_row!(channel, "Channel round trip between two tasks")
            .target("onbeat", 4.0, BestPeer)
            .target("onbeat-fiber", 5.0, Named("may")),
        hand_off_row!(mutex, "Mutex hand-off").target("onbeat", 2.0, BestPeer),
        hand_off_row!(semaphore, "Semaphore hand-off").target("onbeat", 2.0, BestPeer),
    ]
}

fn memory() -> Vec<Row> {
    // may's guards each split a mapping, and a process may have 65,530 of those by default.
    let (tasks, fibers, most) = (Asleep(500_000), Asleep(20_000), MaxAsleep(1_000_000));
    vec![
        Row::new("memory-task", "Memory of a sleeping task, 500,000 of them", Unit::Bytes)
            .rounds(2, 1000)
            .subject::<OnbeatAsync>(tasks)
            .subject::<OnbeatStep>(tasks)
            .async_peers(tasks)
            .target("onbeat", 1.5, BestPeer),
        Row::new("memory-fiber", "Memory of a sleeping fiber, 20,000 of them", Unit::Bytes)
            .rounds(2, 1000)
            .subject::<OnbeatFiber>(fibers)
            .subject::<May>(fibers)
            .target("onbeat-fiber", 1.7, Named("may")),
        Row::new("fibers-asleep", "Guarded fibers asleep at once, up to 1,000,000", Unit::Count)
            .rounds(1, 30_000)
            .subject::<OnbeatFiber>(most)
            .subject::<May>(most)
            .target("onbeat-fiber", 30.0, Named("may")),
    ]
}

/// Measures one subject with the given number of tasks, timers or waiters.
type AtSize = fn(u32, Duration) -> Result<f64>;

/// A row with onbeat and tokio at both sizes. The target is at most twice the cost at 100 times the
/// size.
fn scale_row(name: &str, operation: &str, [onbeat, tokio]: [AtSize; 2]) -> Row {
    let at = |size, measure: AtSize| move |window| measure(size, window);
    Row::new(format!("scale-{name}"), format!("{operation}, 1,000,000 against 10,000"), Unit::Nanos)
        .rounds(3, 200)
        .custom("onbeat", Role::Onbeat, at(1_000_000, onbeat))
        .custom("onbeat-10k", Role::Onbeat, at(10_000, onbeat))
        .custom("tokio", Role::Peer, at(1_000_000, tokio))
        .custom("tokio-10k", Role::Reference, at(10_000, tokio))
        .target("onbeat", 0.5, Named("onbeat-10k"))
}

fn scale() -> Vec<Row> {
    macro_rules! batches {
        ($workload:ident) => {
            [
                |size, window| $workload(size).measure::<OnbeatAsync>(window),
                |size, window| $workload(size).measure::<Tokio>(window),
            ]
        };
    }
    macro_rules! concurrent {
        ($activity:ident) => {
            [
                |size, window| scale::nanos_each::<OnbeatAsync>(Activity::$activity, size, window),
                |size, window| scale::nanos_each::<Tokio>(Activity::$activity, size, window),
            ]
        };
    }
    vec![
        scale_row("spawn", "Spawn and join among live tasks", batches!(SpawnJoin)),
        scale_row("yield", "Yield among ready tasks", concurrent!(Yield)),
        scale_row("arm", "Arm and cancel among live timers", batches!(ArmCancel)),
        scale_row("sleep", "Sleep and wake among sleeping tasks", concurrent!(Sleep)),
        scale_row("queue", "Semaphore hand-off among waiters", concurrent!(Queue)),
    ]
}
