//! Counts of what was done, and of what was done to it.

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
    /// Anything else that is worth knowing to have happened.
    Event {
        AsyncTask, Fiber, StepTask, SentTask, Cancel, TokenCancel, TaskTimeout, Panic,
        SpuriousWake, PriorityChange, EarlyClose, FullQueue, FullCapacity, SignalAtWorker,
        FileOnRing, FileOnThreads, ShutdownMidway, Dump, MetricsAndTrace, LongPoll, DeadlineMiss,
    }
}

/// How an operation ended.
#[derive(Clone, Copy)]
pub enum Ending {
    Completed,
    GivenUp,
    Failed,
}

static OPS: [[AtomicU64; 3]; Op::ALL.len()] =
    [const { [const { AtomicU64::new(0) }; 3] }; Op::ALL.len()];
static EVENTS: [AtomicU64; Event::ALL.len()] = [const { AtomicU64::new(0) }; Event::ALL.len()];

impl Op {
    pub fn count(self, ending: Ending) {
        OPS[self as usize][ending as usize].fetch_add(1, Relaxed);
    }
}

impl Event {
    pub fn count(self) {
        EVENTS[self as usize].fetch_add(1, Relaxed);
    }
}

/// Only those that completed.
pub fn operations() -> u64 {
    OPS.iter().map(|endings| endings[Ending::Completed as usize].load(Relaxed)).sum()
}

pub struct Table;

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:20}{:>12}{:>12}{:>12}", "operation", "completed", "given up", "failed")?;
        for (op, endings) in Op::ALL.iter().zip(&OPS) {
            let [completed, given_up, failed] = endings.each_ref().map(|count| count.load(Relaxed));
            writeln!(f, "{:20}{completed:12}{given_up:12}{failed:12}", format!("{op:?}"))?;
        }
        writeln!(f, "\n{:20}{:>12}", "event", "times")?;
        Event::ALL.iter().zip(&EVENTS).try_for_each(|(event, count)| {
            writeln!(f, "{:20}{:12}", format!("{event:?}"), count.load(Relaxed))
        })
    }
}
