//! A short time slice for an ordinary thread, which needs no privilege.
//!
//! From Linux 6.12, a waking thread preempts one that has a longer slice. Its share of the CPU
//! stays the same. Earlier kernels report no slice, and are left alone.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;

use libc::{SCHED_FLAG_RESET_ON_FORK, sched_attr};
use rustix::process::{Resource, getrlimit};

/// The least that the kernel allows, in nanoseconds.
const SLICE: u64 = 100_000;

thread_local! {
    /// How many guards the thread has, and what it had before the first.
    static FORMER: Cell<Option<(usize, sched_attr)>> = const { Cell::new(None) };
}

/// Keeps the thread's slice short until the last of these is dropped.
pub(crate) struct ShortSlice(PhantomData<*const ()>);

impl ShortSlice {
    /// `None` if the thread has another policy or that slice already, or the system refuses.
    pub(crate) fn request() -> Option<Self> {
        let (guards, former) = FORMER.get().or_else(|| {
            let former = get().filter(|it| it.sched_runtime > SLICE)?;
            shorten(former).then_some((0, former))
        })?;
        FORMER.set(Some((guards + 1, former)));
        Some(Self(PhantomData))
    }
}

impl Drop for ShortSlice {
    fn drop(&mut self) {
        match FORMER.take() {
            Some((1, former)) => restore(former),
            shared => FORMER.set(shared.map(|(guards, former)| (guards - 1, former))),
        }
    }
}

/// Runs `start` such that a thread or a process that it starts has the thread's former slice.
pub(crate) fn without_short_slice<R>(start: impl FnOnce() -> R) -> R {
    let inherited = FORMER.get().filter(|(_, former)| !can_reset_on_fork(former));
    let Some((_, former)) = inherited else { return start() };
    restore(former);
    let started = start();
    get().map(shorten);
    started
}

/// The flag keeps the slice from every child, whoever starts it. But it would also take a negative
/// nice value from them, and fail an unprivileged program's own switch to a real-time policy.
fn can_reset_on_fork(attributes: &sched_attr) -> bool {
    attributes.sched_nice >= 0 && getrlimit(Resource::Rtprio).current == Some(0)
}

fn shorten(attributes: sched_attr) -> bool {
    let flag = if can_reset_on_fork(&attributes) { SCHED_FLAG_RESET_ON_FORK as u64 } else { 0 };
    set(sched_attr {
        sched_runtime: SLICE,
        sched_flags: attributes.sched_flags | flag,
        ..attributes
    })
}

/// Leaves alone whatever other code has changed since.
fn restore(former: sched_attr) {
    let Some(current) = get().filter(|it| it.sched_runtime == SLICE) else { return };
    // Zero asks for the default, which is what the thread had unless it then differs.
    let default = sched_attr { sched_runtime: 0, ..current };
    // Only `CAP_SYS_NICE` can clear the flag. Without that, children have nothing else to lose.
    let _is_set = set(sched_attr { sched_flags: former.sched_flags, ..default }) || set(default);
    if let Some(now) = get().filter(|now| now.sched_runtime != former.sched_runtime) {
        set(sched_attr { sched_runtime: former.sched_runtime, ..now });
    }
}

/// The thread's attributes, if it has the ordinary policy.
fn get() -> Option<sched_attr> {
    // SAFETY: all zeros is a valid `sched_attr`, and the call writes no more than the size it is
    // given.
    let (result, attributes) = unsafe {
        let mut attributes: sched_attr = std::mem::zeroed();
        let size = size_of::<sched_attr>();
        (libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0), attributes)
    };
    (result == 0 && attributes.sched_policy == libc::SCHED_OTHER as u32).then_some(attributes)
}

fn set(mut attributes: sched_attr) -> bool {
    // SAFETY: `get` had the kernel fill in the size, and the call touches no more than that.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw mut attributes, 0) == 0 }
}
