//! The rows for datagrams and for short connections.

use crate::role::Role;
use crate::row::Baseline::BestPeer;
use crate::row::{PARITY, Row, Unit};
use crate::subject::{
    Compio, Glommio, May, Monoio, OnbeatAsync, OnbeatFiber, Servers, Smol, Tokio,
};
use crate::workload::{accept, datagrams};

pub fn rows() -> [Row; 3] {
    [udp(64, "64 B"), udp(1200, "1,200 B"), accept()]
}

/// Applies a function that is generic over the subject to the row, for each peer.
macro_rules! with_peers {
    ($row:expr, $add:ident $(, $argument:expr)?) => {
        [$add::<Tokio>, $add::<Monoio>, $add::<Glommio>, $add::<Compio>, $add::<Smol>, $add::<May>]
            .into_iter()
            .fold($row, |row, add| add(row $(, $argument)?))
    };
}

fn udp(size: usize, label: &str) -> Row {
    fn add<S: Servers>(row: Row, size: usize) -> Row {
        row.custom(S::NAME, S::ROLE, move |window| datagrams::unbatched::<S>(size, window))
    }
    let batched = |offload| move |window| datagrams::batched(size, offload, window);
    let unbatched = move |window| datagrams::unbatched::<OnbeatAsync>(size, window);
    let title = format!("UDP echo, datagrams a second of server CPU: {label}, bursts of 64");
    let row = Row::new(format!("udp-{size}b"), title, Unit::PerSecond)
        .custom("onbeat", Role::Onbeat, batched(false))
        .custom("onbeat-recv-offload", Role::Onbeat, batched(true))
        .custom("onbeat-unbatched", Role::Onbeat, unbatched);
    // The peers make one system call for each datagram, so only the unbatched subject has a target.
    with_peers!(row, add, size).target("onbeat-unbatched", PARITY, BestPeer)
}

fn accept() -> Row {
    fn add<S: Servers>(row: Row) -> Row {
        row.custom(S::NAME, S::ROLE, accept::cpu_per_connection::<S>)
    }
    let row = Row::new("accept", "Accept, one request, close: server CPU", Unit::Micros);
    let row = add::<OnbeatFiber>(add::<OnbeatAsync>(row.rounds(15, 50)));
    with_peers!(row, add).target("onbeat", PARITY, BestPeer)
}
