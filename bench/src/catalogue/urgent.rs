//! The rows for the latency of an urgent task beside other work.

use crate::floor;
use crate::role::Role;
use crate::row::Baseline::{BestPeer, Named};
use crate::row::{PARITY, Row, Unit};
use crate::subject::Tuning;
use crate::workload::load::{self, Load};
use crate::workload::timers::Lateness;
use crate::workload::urgent::{BesideConnections, RoundTrip, tokio_block_on};

pub fn rows() -> Vec<Row> {
    let two_threads = "tokio-2-threads";
    let round_trip = |name, title, load| {
        Row::new(name, title, Unit::Micros)
            .rounds(5, 350)
            .everyone(RoundTrip(load))
            .custom(two_threads, Role::Peer, load::on_niced_thread(RoundTrip(Load::Idle)))
            .custom("tokio-block-on", Role::Peer, move |window| tokio_block_on(load, window))
            .floor(move |window| floor::round_trip(load, window))
    };
    let timer = |name, title, load| {
        Row::new(name, title, Unit::Micros)
            .rounds(5, 350)
            .everyone(Lateness(load, Tuning::Latency))
            .floor(move |window| floor::lateness_under(load, window))
    };
    vec![
        round_trip("urgent-io", "Urgent round trip under load, p99", Load::Yields)
            .target("onbeat", PARITY, BestPeer),
        timer("urgent-timer", "Urgent timer's lateness under load, p99", Load::Yields)
            .target("onbeat", 4.0, Named("glommio"))
            .target("onbeat", 4.0, BestPeer),
        round_trip(
            "checkpoint-io",
            "Urgent round trip, load with checkpoints, p99",
            Load::Checkpoints,
        )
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
