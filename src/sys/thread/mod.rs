//! Threads: starting them, how the system schedules them, and the locks that they share.

mod helper;
#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "pi_lock.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), path = "std_lock.rs")]
pub(crate) mod lock;
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), path = "no_realtime.rs")]
pub(crate) mod realtime;
mod run_delay;
// Android kills a process for a system call that it does not allow.
#[cfg_attr(not(target_os = "linux"), path = "no_short_slice.rs")]
mod short_slice;

pub(crate) use helper::{spawn_helper, start_helper, start_worker, without_realtime};
pub(crate) use run_delay::RunDelay;
pub(crate) use short_slice::ShortSlice;
