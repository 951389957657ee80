//! Snapshots of the process's descriptors, threads, children and memory, to detect leaks.

use std::time::{Duration, Instant};
use std::{fmt, fs, io, thread};

use onbeat::process::{Child, Command};
use rustix::process::{WaitId, WaitIdOptions, waitid};

use crate::{failure, sys};

/// Heap growth that is allowed for one-time allocations, such as the queues of signal listeners. It
/// covers a whole run, so a leak of one byte for each task soon exceeds it.
const HEAP_ALLOWANCE: usize = 32 << 10;
/// A sanitizer's own mappings look like fiber stacks.
const IS_SANITIZED: bool = option_env!("ONBEAT_SANITIZER").is_some();

#[derive(Clone, Copy)]
pub struct Resources {
    pub descriptors: usize,
    pub threads: usize,
    pub has_children: bool,
    pub heap: usize,
    /// The address space of fiber stacks.
    pub stacks: usize,
    pub resident: usize,
}

impl Resources {
    pub fn now() -> io::Result<Self> {
        let heap = sys::heap::in_use();
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let (mut size, mut stacks, mut resident) = (0, 0, 0);
        let bytes = |field: &str| 1024 * field.trim_matches([' ', 'k', 'B']).parse().unwrap_or(0);
        for line in fs::read_to_string("/proc/self/smaps")?.lines() {
            match line.split_once(':') {
                Some(("Size", field)) => size = bytes(field),
                Some(("Rss", field)) => resident += bytes(field),
                // Fiber stacks are the mappings with no swap reserve and no huge pages.
                Some(("VmFlags", flags)) if flags.contains(" nr") && flags.contains(" nh") => {
                    stacks += if IS_SANITIZED { 0 } else { size };
                }
                _ => {}
            }
        }
        Ok(Self {
            descriptors: fs::read_dir("/proc/self/fd")?.count(),
            threads: fs::read_dir("/proc/self/task")?.count(),
            has_children: waitid(WaitId::All, peek).is_ok(),
            heap,
            stacks,
            resident,
        })
    }

    /// Fails the run unless usage returns to this snapshot within `timeout`. It has to wait because
    /// helper threads exit a little after their runtime.
    pub fn assert_no_leaks(&self, timeout: Duration) -> io::Result<Self> {
        let began = Instant::now();
        loop {
            let now = Self::now()?;
            let counts = |it: &Self| (it.descriptors, it.threads, it.has_children, it.stacks);
            if counts(&now) == counts(self) && now.heap <= self.heap + HEAP_ALLOWANCE {
                return Ok(now);
            } else if began.elapsed() > timeout {
                failure::fail(format_args!("a leak\nat the start: {self}\nnow:          {now}"));
            } else if now.has_children {
                reap_orphans()?;
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// If a dropped child's reaper thread failed to start, onbeat reaps that child at the next spawn.
/// This makes such a spawn.
fn reap_orphans() -> io::Result<()> {
    let mut child: Child = Command::new("true").spawn()?;
    onbeat::Runtime::new()?.block_on(child.wait()).map(drop)
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { descriptors, threads, has_children, heap, stacks, resident } = self;
        let children = if *has_children { "children" } else { "no children" };
        write!(f, "{descriptors} descriptors, {threads} threads, {children}, {heap} B of heap, ")?;
        write!(f, "{} KiB of fiber stacks, {} KiB resident", stacks / 1024, resident / 1024)
    }
}
