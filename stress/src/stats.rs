//! Counters of operations and disturbances, which a run prints at its end.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

macro_rules! counted {
    ($(#[$doc:meta])* $name:ident { $($kind:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub enum $name { $($kind),* }

        impl $name {
            const ALL: &[Self] = &[$(Self::$kind),*];
        }
    };
}

counted! {
    /// A call of the library that can wait.
    Op {
        TcpRead, TcpWrite, UnixRead, UnixWrite, PipeRead, PipeWrite, Connect, Accept,
        UdpSend, UdpRecv, UnixDatagramSend, UnixDatagramRecv,
        FileOpen, FileRead, FileWrite, FileSeek, FileSync, FileClose, SendFile, BlockingJob,
        Sleep, Tick, LocalSend, LocalRecv, RemoteSend, RemoteRecv,
        Lock, Acquire, EventWait, WatchChange, CounterWait, Command, Spawn, Join, GroupWait, ScopeWait, TokenWait,
        ChildStart, ChildWait, SignalWait,
    }
}

counted! {
    /// Anything else that is counted, to show that a run has covered it.
    Stat {
        AsyncTask, Fiber, StepTask, SentTask, Cancel, TokenCancel, TaskTimeout, Panic,
        SpuriousWake, PriorityChange, EarlyClose, FullQueue, FullCapacity, SignalAtWorker,
        FileOnRing, FileOnThreads, ShutdownMidway, Dump, MetricsAndTrace, LongPoll, DeadlineMiss,
    }
}

/// How an operation ended.
#[derive(Clone, Copy)]
pub enum OpStatus {
    Completed,
    Abandoned,
    Failed,
}

static OPS: [[AtomicU64; 3]; Op::ALL.len()] =
    [const { [const { AtomicU64::new(0) }; 3] }; Op::ALL.len()];
static STATS: [AtomicU64; Stat::ALL.len()] = [const { AtomicU64::new(0) }; Stat::ALL.len()];

impl Op {
    pub fn count(self, status: OpStatus) {
        OPS[self as usize][status as usize].fetch_add(1, Relaxed);
    }
}

impl Stat {
    pub fn count(self) {
        STATS[self as usize].fetch_add(1, Relaxed);
    }
}

/// The number of operations that completed.
pub fn operations() -> u64 {
    OPS.iter().map(|statuses| statuses[OpStatus::Completed as usize].load(Relaxed)).sum()
}

pub struct Table;

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:20}{:>12}{:>12}{:>12}", "operation", "completed", "abandoned", "failed")?;
        for (op, statuses) in Op::ALL.iter().zip(&OPS) {
            let [completed, abandoned, failed] =
                statuses.each_ref().map(|count| count.load(Relaxed));
            writeln!(f, "{:20}{completed:12}{abandoned:12}{failed:12}", format!("{op:?}"))?;
        }
        writeln!(f, "\n{:20}{:>12}", "event", "times")?;
        for (stat, count) in Stat::ALL.iter().zip(&STATS) {
            writeln!(f, "{:20}{:12}", format!("{stat:?}"), count.load(Relaxed))?;
        }
        Ok(())
    }
}
