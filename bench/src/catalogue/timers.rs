//! The rows for timers on a runtime that has no other task.

use crate::floor;
use crate::role::Role;
use crate::row::Baseline::{BestPeer, Named};
use crate::row::{PARITY, Row, Unit};
use crate::subject::{OnbeatAsync, Tuning};
use crate::workload::load::Load;
use crate::workload::neighbours::{self, Neighbours};
use crate::workload::timers::{ArmCancel, Lateness};

pub fn rows() -> Vec<Row> {
    let idle = |tuning| Lateness(Load::Idle, tuning);
    let spinning = |micros| idle(Tuning::SpinBeforeTimer(micros));
    vec![
        Row::new("timer-idle", "Timer's lateness when idle, p99", Unit::Micros)
            .rounds(5, 320)
            .everyone(idle(Tuning::Timers))
            .variant::<OnbeatAsync>("onbeat-spin-40", Role::Onbeat, spinning(40))
            .variant::<OnbeatAsync>("onbeat-spin-100", Role::Onbeat, spinning(100))
            .floor(floor::lateness_when_idle)
            .target("onbeat", PARITY, BestPeer)
            .target("onbeat-spin-40", 10.0, BestPeer)
            .target("onbeat-spin-100", 10.0, BestPeer),
        beside("neighbour-jobs", "two of its own blocking jobs", Neighbours::BlockingJobs),
        beside("neighbour-threads", "two computing threads", Neighbours::Threads),
        Row::new("timer-arm", "Arm and cancel a boxed sleep, 10,000 live", Unit::Nanos)
            .subject::<OnbeatAsync>(ArmCancel(10_000))
            .async_peers(ArmCancel(10_000))
            .target("onbeat", 2.0, BestPeer),
    ]
}

fn beside(name: &str, whom: &str, neighbours: Neighbours) -> Row {
    let onbeat = |short_slice| move |window| neighbours::onbeat(neighbours, short_slice, window);
    Row::new(name, format!("A 1 kHz loop's lateness on one core with {whom}, p99"), Unit::Micros)
        .rounds(5, 1000)
        .custom("onbeat", Role::Onbeat, onbeat(true))
        .custom("onbeat-long-slice", Role::Onbeat, onbeat(false))
        .custom("tokio", Role::Peer, move |window| neighbours::tokio(neighbours, window))
        .custom("cyclictest", Role::Peer, neighbours::cyclictest)
        .floor(neighbours::floor)
        .target("onbeat", 0.34, Named("floor"))
}
