//! The rows for spawning and yielding.

use crate::floor;
use crate::row::Baseline::{BestPeer, Named};
use crate::row::{Row, Unit};
use crate::workload::tasks::{Blocked, SpawnJoin, Yield};

pub fn rows() -> Vec<Row> {
    let yields = |name, title, blocked| Row::new(name, title, Unit::Nanos).everyone(Yield(blocked));
    vec![
        Row::new("spawn", "Spawn and join, in batches of 1,000", Unit::Nanos)
            .everyone(SpawnJoin(1000))
            .target("onbeat", 2.0, BestPeer)
            .target("onbeat-fiber", 10.0, Named("may")),
        yields("yield", "Yield, 100 tasks", Blocked::Nobody)
            .floor(floor::callback_queue)
            .target("onbeat", 2.5, BestPeer)
            .target("onbeat-fiber", 2.0, Named("may")),
        yields("yield-timer", "Yield while an urgent task waits for a timer", Blocked::OnTimer),
        yields("yield-socket", "Yield while an urgent task waits for a socket", Blocked::OnSocket),
    ]
}
