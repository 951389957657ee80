//! Real-time settings for the calling thread, on Linux. Each guard stays on that thread.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;

use libc::{SCHED_FIFO, SCHED_RESET_ON_FORK, c_int};
use rustix::io::Errno;
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

thread_local! {
    /// While the thread is [`Pinned`], the CPUs that it had before.
    static FORMER_CPUS: Cell<Option<CpuSet>> = const { Cell::new(None) };
    static HAS_FIFO: Cell<bool> = const { Cell::new(false) };
}

type OnThisThread = PhantomData<*const ()>;

/// Keeps the thread on one CPU until it is dropped.
pub(crate) struct Pinned(OnThisThread);

pub(crate) fn pin(cpu: usize) -> io::Result<Pinned> {
    if FORMER_CPUS.get().is_some() {
        return Err(taken());
    }
    let (former, mut only) = (sched_getaffinity(None)?, CpuSet::new());
    if cpu < CpuSet::MAX_CPU {
        only.set(cpu);
    }
    sched_setaffinity(None, &only).map_err(|error| match error {
        Errno::INVAL => io::Error::new(
            ErrorKind::InvalidInput,
            "it does not exist, is offline, or is outside this process's cpuset",
        ),
        error => error.into(),
    })?;
    FORMER_CPUS.set(Some(former));
    Ok(Pinned(PhantomData))
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if let Some(cpus) = FORMER_CPUS.take() {
            allow(&cpus);
        }
    }
}

/// If none of `cpus` is available any more, the thread keeps those that the kernel has given it.
fn allow(cpus: &CpuSet) {
    let _all_gone = sched_setaffinity(None, cpus);
}

/// Gives the thread its former CPUs during `start`, so that a thread or a process that this starts
/// has those from its first instant.
pub(crate) fn unpinned<R>(start: impl FnOnce() -> R) -> R {
    struct Repin(CpuSet);

    impl Drop for Repin {
        fn drop(&mut self) {
            allow(&self.0);
        }
    }

    let _repin = FORMER_CPUS.get().and_then(|former| {
        let pinned = sched_getaffinity(None).ok()?;
        allow(&former);
        Some(Repin(pinned))
    });
    start()
}

/// Keeps the thread in `SCHED_FIFO` until it is dropped. The kernel gives its children the ordinary
/// policy.
pub(crate) struct Fifo(Policy, OnThisThread);

pub(crate) fn fifo(priority: u8) -> io::Result<Fifo> {
    let former = Policy::current()?;
    // After a `fork`, the flag is still set and the policy is not.
    if HAS_FIFO.get() && former.kind == SCHED_FIFO | SCHED_RESET_ON_FORK {
        return Err(taken());
    }
    if former.kind & !SCHED_RESET_ON_FORK == libc::SCHED_DEADLINE {
        let message = "the thread has SCHED_DEADLINE, which could not be given back";
        return Err(io::Error::new(ErrorKind::InvalidInput, message));
    }
    let wanted = Policy { kind: SCHED_FIFO | SCHED_RESET_ON_FORK, priority: priority.into() };
    wanted.apply().map_err(|error| match error.raw_os_error() {
        Some(libc::EPERM) => denied(format!(
            "it needs CAP_SYS_NICE, or an RLIMIT_RTPRIO (ulimit -r) of {priority}, which is {}; \
             and in a cgroup that budgets real-time threads, a cpu.rt_runtime_us above zero",
            limit(Resource::Rtprio)
        )),
        _ => error,
    })?;
    HAS_FIFO.set(true);
    Ok(Fifo(former, PhantomData))
}

impl Drop for Fifo {
    fn drop(&mut self) {
        let former = self.0;
        HAS_FIFO.set(false);
        // Only `CAP_SYS_NICE` can clear the flag.
        let with_flag = Policy { kind: former.kind | SCHED_RESET_ON_FORK, ..former };
        let _no_longer_permitted = former.apply().or_else(|_| with_flag.apply());
    }
}

/// These are bare system calls, as musl's functions of the same names only fail. The kernel's
/// `sched_param` is one `int`.
#[derive(Clone, Copy)]
struct Policy {
    kind: c_int,
    priority: c_int,
}

impl Policy {
    fn current() -> io::Result<Self> {
        let mut priority = 0;
        // SAFETY: the calls touch no memory but `priority`, which is valid to write.
        let kind = unsafe {
            checked(libc::syscall(libc::SYS_sched_getparam, 0, &raw mut priority))?;
            checked(libc::syscall(libc::SYS_sched_getscheduler, 0))?
        };
        Ok(Self { kind, priority })
    }

    fn apply(self) -> io::Result<()> {
        let priority = &raw const self.priority;
        // SAFETY: the call only reads `priority`.
        checked(unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, self.kind, priority) })
            .map(drop)
    }
}

fn checked(result: libc::c_long) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as c_int) }
}

/// Locks all that the process has mapped and will map, for good.
pub(crate) fn lock_memory() -> io::Result<()> {
    mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE).map_err(|error| match error {
        Errno::PERM | Errno::NOMEM => denied(format!(
            "it needs CAP_IPC_LOCK, or an RLIMIT_MEMLOCK (ulimit -l) above the process's whole \
             address space, and that limit is {} bytes",
            limit(Resource::Memlock)
        )),
        error => error.into(),
    })
}

fn limit(resource: Resource) -> String {
    getrlimit(resource).current.map_or_else(|| "unlimited".to_owned(), |limit| limit.to_string())
}

fn denied(message: String) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, message)
}

fn taken() -> io::Error {
    io::Error::new(ErrorKind::ResourceBusy, "another runtime on this thread has that setting")
}

/// If the calling thread has a real-time policy, the percentage of its CPU that the kernel will
/// take from it, in one piece, unless it leaves that much by itself.
///
/// Throttling takes what `sched_rt_runtime_us` leaves of each period. From Linux 6.12, ordinary
/// threads that wait get 5 % even without that. A system that has turned throttling off has chosen
/// to leave none.
pub(crate) fn throttled_percent() -> Option<u8> {
    let kind = Policy::current().ok()?.kind & !SCHED_RESET_ON_FORK;
    [SCHED_FIFO, libc::SCHED_RR].contains(&kind).then_some(())?;
    let read =
        |name| fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok();
    let runtime: i64 = read("sched_rt_runtime_us").unwrap_or(950_000);
    let period: i64 = read("sched_rt_period_us").unwrap_or(1_000_000);
    (runtime >= 0).then(|| (100 - runtime * 100 / period.max(1)).clamp(5, 90) as u8)
}
