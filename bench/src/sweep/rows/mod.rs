//! The workloads, by topic.

mod files;
mod mutexes;
mod network;
mod runtimes;
mod scheduling;
mod spawning;
mod sync;
mod threads;
mod timers;
mod waiters;

use crate::sweep::row::Row;

pub fn all() -> Vec<Row> {
    let topics = [
        spawning::rows,
        scheduling::rows,
        timers::rows,
        sync::rows,
        mutexes::rows,
        waiters::rows,
        network::rows,
        files::rows,
        threads::rows,
        runtimes::rows,
    ];
    topics.into_iter().flat_map(|rows| rows()).collect()
}
