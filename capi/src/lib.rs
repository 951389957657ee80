//! The C API of onbeat. It translates handles, pointers and errors, and leaves all scheduling and
//! I/O to the library.
//!
//! The doc comments of `pub` items are written for C, as cbindgen copies them to `onbeat.h`. The
//! rules that every caller must keep open that header, and are in `cbindgen.toml`.
//!
//! A module imports only from the rows below its own:
//!
//! | modules | what they hold |
//! |---|---|
//! | `threads` | posts, blocking jobs and the worker pool |
//! | `event_loop` | creating, running and destroying a loop |
//! | `io`, `process`, `diagnostics` | sockets and files; signals and children; reports |
//! | `task` | step tasks, fibers, timers, groups and semaphores |
//! | `loop_state` | the object behind a loop's handle |
//! | `registry`, `wait` | lookup from other threads; suspending a fiber |
//! | `handle`, `raw`, `time` | checked handles, pointers and times |
//! | `error` | error codes, and the containment of panics |
//! | `sys` | what differs between Unix and Windows |
#![allow(unsafe_code, reason = "every exported function needs it")]
#![allow(non_camel_case_types, reason = "types have the names that C sees")]

// In the order of the header. The blank lines stop rustfmt from sorting them.

mod error;

mod event_loop;

mod task;

mod io;

mod process;

mod threads;

mod diagnostics;

mod time;

// These export no function.

mod handle;
mod loop_state;
mod raw;
mod registry;
/// cbindgen:ignore
mod sys;
#[cfg(test)]
mod tests;
mod wait;

pub use task::lifecycle::{
    ONBEAT_PRIORITY_HIGH, ONBEAT_PRIORITY_HIGHEST, ONBEAT_PRIORITY_LOW, ONBEAT_PRIORITY_NORMAL,
};
