//! Everything that differs between operating systems. No other module names one.
//!
//! A platform supplies:
//!
//! - `RawDescriptor`, `AsDescriptor`, `raw_descriptor` and `impl_descriptor!`: its name for
//!   something that can be waited on, and the standard traits that expose one.
//! - `Watch`: one descriptor's registration with a `mio::Registry`. Events are edge-triggered.
//!   Starting or renewing a watch reports the descriptor again if it is ready. `Watch::ONE_SHOT`
//!   says that a watch must be renewed before every wait. `Watch::PRIORITY` is the interest in
//!   priority data and errors, if the poller has one. `Watch::CAN_BE_DOUBLED` says that two pollers
//!   can watch one descriptor.
//! - `descriptor`: reads and writes on any descriptor, which never raise a signal, and its mode.
//! - On Unix, `pipe`, and `without_sigpipe`, which makes any write fail rather than raise
//!   `SIGPIPE`.
//! - `Alarm`: makes `mio::Poll::poll` return on time, with the best precision there is. On Unix it
//!   also makes the poller's descriptor readable.
//! - `tcp`: socket calls that never raise a signal, and the error codes that need care.
//! - `socket`: sending and receiving one message, with truncation reported alike everywhere.
//! - `Batcher`: sends and receives many UDP datagrams in as few calls as there can be. Each call
//!   moves at least one or fails, and keeps their order and their boundaries.
//! - `signal`: their names, a `Subscription` that counts them and can be waited on, and `Mask`.
//! - `process`: a child that is reaped even if it is dropped, a call that blocks until it ends, and
//!   where there is one, a descriptor that tells.
//! - `stdio`: a `Direct` descriptor for a standard stream if one can be had, and blocking calls on
//!   the stream itself. `fill_closed` keeps new descriptors from taking a closed stream's place.
//! - `file`: files, with a list of its own.
//! - `with_signals_blocked`: has the threads that a closure starts take no signals.
//! - `realtime`: pinning the calling thread, `SCHED_FIFO` and locked memory, or `Unsupported`. What
//!   starts inside `without_realtime` inherits none of this, nor the short slice.
//! - `ShortSlice`: has the calling thread preempt others when it wakes, if that needs no privilege.
//! - `lock`: a `Mutex`, with priority inheritance where `realtime` has `SCHED_FIFO`, and a
//!   `Condvar`.
//! - `stack`: guarded fiber stacks, which can be touched, measured and emptied.
//! - `switch`: coroutines on those stacks.
//! - `catch_overflows`: aborts with a message when a fiber runs into its guard.
//! - `out_of_descriptors`: the error for too many open files. It needs no memory.
//! - `cancelled`: the error of a cancelled operation. It needs no memory, and its kind is not
//!   `Interrupted`, which `read_exact` would retry for ever.

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod platform;

#[cfg(any(target_os = "linux", target_os = "android", windows))]
#[cfg_attr(unix, path = "timerfd_alarm.rs")]
#[cfg_attr(windows, path = "windows/alarm.rs")]
mod alarm;
#[cfg(not(any(target_os = "linux", target_os = "android", windows)))]
mod kqueue;
mod prefetch;
mod thread;
mod ticks;

#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "mmsg_batch/mod.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), path = "looped_batch.rs")]
mod batch;
#[cfg(all(test, target_os = "linux"))]
#[expect(dead_code, reason = "it is here only to be tested")]
mod looped_batch;

mod exit;
#[cfg(not(all(windows, target_arch = "aarch64")))]
mod peek;
pub(crate) mod socket;

pub(crate) mod file;

use std::fmt;

pub(crate) use alarm::Alarm;
pub(crate) use batch::Batcher;
pub(crate) use exit::at_exit;
#[cfg(not(any(target_os = "linux", target_os = "android", windows)))]
use kqueue::alarm;
pub(crate) use platform::descriptor;
use platform::with_signals_blocked;
pub use platform::{AsDescriptor, RawDescriptor};
pub(crate) use platform::{
    Watch, cancelled, catch_overflows, impl_descriptor, out_of_descriptors, raw_descriptor, stack,
    tcp,
};
#[cfg(unix)]
pub(crate) use platform::{pipe, without_sigpipe};
pub(crate) use platform::{process, signal, stdio};
pub(crate) use prefetch::prefetch;
pub(crate) use thread::{
    RunDelay, ShortSlice, lock, realtime, spawn_helper, start_helper, start_worker,
    without_realtime,
};
pub(crate) use ticks::{TICKS_PER_READING, ticks};

#[cfg(not(all(windows, target_arch = "aarch64")))]
pub(crate) mod switch {
    pub(crate) use corosensei::CoroutineResult;
    pub(crate) use corosensei::stack::Stack as Bounds;

    pub(crate) const IS_POSSIBLE: bool = true;

    pub(crate) type Coroutine<T> = corosensei::Coroutine<(), (), T, super::stack::Stack>;
    pub(crate) type Yielder = corosensei::Yielder<(), ()>;
}
#[cfg(all(windows, target_arch = "aarch64"))]
pub(crate) use stack::switch;

/// How an attempt to start or renew a [`Watch`] went.
pub(crate) enum Watched<T> {
    Yes(T),
    /// The descriptor is of a kind that never blocks, such as a regular file.
    #[cfg_attr(windows, expect(dead_code, reason = "only sockets are watched"))]
    AlwaysReady,
    /// The watched descriptor was closed, and its number now stands for something else.
    #[cfg_attr(windows, expect(dead_code, reason = "a borrowed socket is watched afresh"))]
    Replaced,
}

/// One of the two standard output streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    Stdout,
    Stderr,
}

/// Called in a fault handler, with the faulting address if it is known. If the running fiber has
/// overflowed its stack, it passes the last words to its second argument, which does not return.
pub(crate) type OverflowCheck = fn(Option<usize>, fn(fmt::Arguments<'_>) -> !);
