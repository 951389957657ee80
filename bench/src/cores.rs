//! The two cores of a measurement: one for the subject and one for its client.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The cores that the process was given, read before any thread is pinned.
static ALLOWED: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let set = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()
});

/// Which of the two cores a thread may run on.
#[derive(Clone, Copy)]
pub enum Core {
    Subject,
    Client,
    Both,
}

/// Fails unless the subject and the client can have a core each.
pub fn check() -> Result<()> {
    ensure!(ALLOWED.len() >= 2, "the benchmark needs two cores");
    Ok(())
}

/// Pins this thread, and so every thread that it goes on to start.
pub fn pin(core: Core) -> Result<()> {
    check()?;
    let mut set = CpuSet::new();
    // The first core tends to take the machine's interrupts.
    let (client, subject) = (ALLOWED[0], ALLOWED[ALLOWED.len() - 1]);
    match core {
        Core::Subject => set.set(subject),
        Core::Client => set.set(client),
        Core::Both => {
            set.set(subject);
            set.set(client);
        }
    }
    Ok(sched_setaffinity(None, &set)?)
}
