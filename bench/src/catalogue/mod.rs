//! Every row of the benchmark, with its targets.

mod c_api;
mod diagnostics;
mod files;
mod http;
mod network;
mod structures;
mod threads;

use crate::floor;
use crate::row::Rival::{BestPeer, Named};
use crate::row::{Role, Row, Unit};
use crate::subject::{Glommio, OnbeatAsync, Tuning};
use crate::workload::echo::{EchoCpu, PingPong};
use crate::workload::load::{self, Load};
use crate::workload::tasks::{Blocked, SpawnJoin, Yield};
use crate::workload::timers::{ArmCancel, Lateness};
use crate::workload::urgent::{BesideConnections, RoundTrip};

/// The factor of "level with": no more than 3 % behind.
pub const LEVEL: f64 = 0.97;

pub fn rows() -> Vec<Row> {
    let mut rows = urgent();
    rows.extend(timers());
    rows.extend(tasks());
    for (size, label) in [(64, "64 B"), (16 * 1024, "16 KiB")] {
        rows.extend([1, 64, 1000].map(|connections| echo(connections, size, label)));
    }
    rows.push(ping_pong());
    rows.extend(network::rows());
    rows.extend(http::rows());
    rows.extend(files::rows());
    rows.extend(structures::rows());
    rows.extend(diagnostics::rows());
    rows.extend(c_api::rows());
    rows.extend(threads::rows());
    rows
}

fn urgent() -> Vec<Row> {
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

fn timers() -> Vec<Row> {
    let idle = |tuning| Lateness(Load::Idle, tuning);
    let spinning = |micros| idle(Tuning::SpinBeforeTimer(micros));
    vec![
        Row::new("timer-idle", "Timer's lateness when idle, p99", Unit::Micros)
            .rounds(5, 320)
            .everyone(idle(Tuning::Timers))
            .variant::<OnbeatAsync>("onbeat-spin-40", Role::Onbeat, spinning(40))
            .variant::<OnbeatAsync>("onbeat-spin-100", Role::Onbeat, spinning(100))
            .floor(floor::lateness_when_idle)
            .target("onbeat", LEVEL, BestPeer)
            .target("onbeat-spin-40", 10.0, BestPeer)
            .target("onbeat-spin-100", 10.0, BestPeer),
        Row::new("timer-arm", "Arm and cancel a boxed sleep, 10,000 live", Unit::Nanos)
            .subject::<OnbeatAsync>(ArmCancel(10_000))
            .async_peers(ArmCancel(10_000))
            .target("onbeat", 2.0, BestPeer),
    ]
}

fn tasks() -> Vec<Row> {
    let yields = |name, title, blocked| Row::new(name, title, Unit::Nanos).everyone(Yield(blocked));
    vec![
        Row::new("spawn", "Spawn and join, in batches of 1,000", Unit::Nanos)
            .everyone(SpawnJoin(1000))
            .target("onbeat", 2.0, BestPeer)
            .target("onbeat-fiber", 10.0, Named("may")),
        yields("yield", "Yield, 100 tasks", Blocked::Nobody)
            .floor(floor::take_turns)
            .target("onbeat", 2.5, BestPeer)
            .target("onbeat-fiber", 2.0, Named("may")),
        yields("yield-timer", "Yield while an urgent task waits for a timer", Blocked::OnTimer),
        yields("yield-socket", "Yield while an urgent task waits for a socket", Blocked::OnSocket),
    ]
}

fn echo(connections: usize, size: usize, label: &str) -> Row {
    let work = EchoCpu { connections, size };
    let name = format!("echo-{}-{connections}", label.replace(' ', "").to_lowercase());
    let (count, rounds) = match connections {
        1 => ("1 connection".to_owned(), 31),
        1000 => ("1,000 connections".to_owned(), 11),
        _ => (format!("{connections} connections"), 31),
    };
    Row::new(name, format!("Echo, server CPU a request: {label}, {count}"), Unit::Micros)
        .rounds(rounds, 35)
        .everyone(work)
        .floor(move |window| floor::echo_cpu(work, window))
        .target("onbeat", LEVEL, BestPeer)
        .target("onbeat", LEVEL, Named("floor"))
}

fn ping_pong() -> Row {
    let polling = PingPong(Tuning::PollBeforeSleep);
    Row::new("ping-pong", "Round trips on one connection", Unit::PerSecond)
        .everyone(PingPong(Tuning::Throughput))
        .variant::<OnbeatAsync>("onbeat-polling", Role::Onbeat, polling)
        .variant::<Glommio>("glommio-polling", Role::Aside, polling)
        .floor(floor::ping_pong)
        .target("onbeat-polling", 2.0, BestPeer)
}
