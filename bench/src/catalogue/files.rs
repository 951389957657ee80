//! The rows about files.

use anyhow::Result;

use crate::floor;
use crate::role::Role;
use crate::row::Baseline::{BestPeer, Named};
use crate::row::{PARITY, Row, Unit};
use crate::subject::{Compio, Monoio, OnbeatAsync, Runtime, Tokio};
use crate::workload::files::{self, Sequential};

/// Adds each runtime that has files to a row, measured by a function that is generic over it.
macro_rules! with_files {
    ($row:expr, $measure:ident($($arg:expr),*)) => {
        with_files!($row, $measure, ($($arg,)*), OnbeatAsync Tokio Monoio Compio)
    };
    ($row:expr, $measure:ident, $args:tt, $($subject:ident)*) => {
        $row$(.custom($subject::NAME, $subject::ROLE, with_files!(@call $measure $subject $args)))*
    };
    (@call $measure:ident $subject:ident ($($arg:expr,)*)) => {
        move |window| files::$measure::<$subject>($($arg,)* window)
    };
}

pub fn rows() -> Vec<Row> {
    let sequential = |name, title, kind| {
        with_files!(Row::new(name, title, Unit::Micros).rounds(5, 100), sequential(kind))
            .target("onbeat", PARITY, BestPeer)
    };
    let cached = Row::new("file-cached", "Cached 4 KiB read at an offset", Unit::Nanos);
    let uncached =
        Row::new("file-uncached", "Uncached 4 KiB reads, 32 at once, each", Unit::Micros);
    let send = Row::new("file-send", "File to socket, server CPU for 1 MiB", Unit::Micros);
    vec![
        with_files!(cached, cached_read())
            .floor(floor::bare_pread)
            .custom("preadv2", Role::Floor, floor::bare_preadv2)
            .target("onbeat", 1.6, BestPeer)
            .target("onbeat", 0.8, Named("floor")),
        with_files!(uncached.rounds(5, 100), uncached_reads()).target("onbeat", PARITY, BestPeer),
        sequential("file-read", "Sequential 1 MiB reads, cached", Sequential::CachedReads),
        sequential("file-read-cold", "Sequential 1 MiB reads, uncached", Sequential::UncachedReads),
        sequential("file-write", "Sequential 1 MiB writes", Sequential::Writes).custom(
            "onbeat-borrowed",
            Role::Onbeat,
            |window| files::sequential::<OnbeatAsync>(Sequential::BorrowedWrites, window),
        ),
        with_files!(send.rounds(5, 100), send())
            .custom("tokio-copy", Role::Peer, files::tokio_copy)
            .target("onbeat", PARITY, BestPeer),
        lateness("file-urgent", "", || Ok(())),
        // Otherwise the kernel's file workers can keep a core from the loop for milliseconds.
        lateness("file-urgent-fifo", ", SCHED_FIFO", files::become_real_time),
    ]
}

fn lateness(name: &str, label: &str, prepare: fn() -> Result<()>) -> Row {
    let title = format!("Urgent timer's lateness beside file writes and syncs{label}, p99");
    let idle = move |window| files::lateness_beside::<OnbeatAsync>(0, prepare, window);
    with_files!(Row::new(name, title, Unit::Micros).rounds(5, 500), lateness_beside(4, prepare))
        .custom("onbeat-idle", Role::Reference, idle)
        .floor(move |window| floor::bare_lateness_beside(4, prepare, window))
        .target("onbeat", 0.5, Named("onbeat-idle"))
}
