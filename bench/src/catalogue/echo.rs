//! The rows for TCP echo.

use crate::floor;
use crate::role::Role;
use crate::row::Baseline::{BestPeer, Named};
use crate::row::{PARITY, Row, Unit};
use crate::subject::{Glommio, OnbeatAsync, Tuning};
use crate::workload::echo::{EchoCpu, PingPong};

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (size, label) in [(64, "64 B"), (16 * 1024, "16 KiB")] {
        rows.extend([1, 64, 1000].map(|connections| echo(connections, size, label)));
    }
    rows.push(ping_pong());
    rows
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
        .target("onbeat", PARITY, BestPeer)
        .target("onbeat", PARITY, Named("floor"))
}

fn ping_pong() -> Row {
    let polling = PingPong(Tuning::PollBeforeSleep);
    Row::new("ping-pong", "Round trips on one connection", Unit::PerSecond)
        .everyone(PingPong(Tuning::Throughput))
        .variant::<OnbeatAsync>("onbeat-polling", Role::Onbeat, polling)
        .variant::<Glommio>("glommio-polling", Role::Reference, polling)
        .floor(floor::ping_pong)
        .target("onbeat-polling", 2.0, BestPeer)
}
