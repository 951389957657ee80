//! The rows for the latency of an urgent task beside other work.

use crate::floor;
use crate::role::Role;
use crate::row::Baseline::{BestPeer, Named};
use crate::row::{Row, Unit};
use crate::subject::Tuning;
use crate::workload::load::{self, Load};
use crate::workload::timers::Lateness;
use crate::workload::urgent::{BesideConnections, RoundTrip};

pub fn rows() -> Vec<Row> {
    let round_trip = |name, title, load| {
        Row::new(name, title, Unit::Micros)
            .rounds(5, 350)
            .everyone(RoundTrip(load))
            .floor(move |window| floor::round_trip(load, window))
    };
    let timer = |name, title, load| {
        Row::new(name, title, Unit::Micros)
            .rounds(5, 350)
            .everyone(Lateness(load, Tuning::Latency))
            .floor(move |window| floor::lateness_under(load, window))
    };
    let two_threads = "tokio-2-threads";
    vec![
        round_trip("urgent-io", "Urgent round trip under load, p99", Load::Yields)
            .target("onbeat", 2.5, BestPeer)
            .target("onbeat", 20.0, Named("tokio")),
        timer("urgent-timer", "Urgent timer's lateness under load, p99", Load::Yields)
            .target("onbeat", 4.0, Named("glommio"))
            .target("onbeat", 4.0, BestPeer),
        round_trip(
            "checkpoint-io",
            "Urgent round trip, load with checkpoints, p99",
            Load::Checkpoints,
        )
        .custom(two_threads, Role::Peer, load::on_niced_thread(RoundTrip(Load::Idle)))
        .target("onbeat", 1.0, BestPeer)
        .target("onbeat", 1.0, Named(two_threads)),
        timer(
            "checkpoint-timer",
            "Urgent timer's lateness, load with checkpoints, p99",
            Load::Checkpoints,
        )
        .custom(
            two_threads,
            Role::Peer,
            load::on_niced_thread(Lateness(Load::Idle, Tuning::Latency)),
        )
        .target("onbeat", 1.0, BestPeer)
        .target("onbeat", 1.0, Named(two_threads)),
        Row::new(
            "urgent-busy",
            "Urgent round trip beside 1,000 busy connections, p99",
            Unit::Micros,
        )
        .rounds(3, 500)
        .everyone(BesideConnections(1000)),
    ]
}
