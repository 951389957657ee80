//! The C API of onbeat. It translates handles, pointers and errors, and leaves all scheduling and
//! I/O to the library.
//!
//! The doc comments of `pub` items are written for C, as cbindgen copies them to `onbeat.h`. The
//! rules that every caller must keep open that header, and are in `cbindgen.toml`.
#![allow(unsafe_code, reason = "every exported function needs it")]
#![allow(non_camel_case_types, reason = "types have the names that C sees")]

// In the order of the header.

mod error;

mod event_loop;

mod loop_options;

mod task;

mod step;

mod timer;

mod fiber;

mod group;

mod semaphore;

mod address;

mod socket;

mod stream;

mod datagram;

mod descriptor;

mod file;

mod signal;

#[cfg(unix)]
mod child;

mod threads;

mod diagnostics;

mod time;

// What those share.

mod handle;
mod loop_state;
mod raw;
mod registry;
/// cbindgen:ignore
mod sys;
mod task_result;
#[cfg(test)]
mod tests;
mod wait;

pub use task::{
    ONBEAT_PRIORITY_HIGH, ONBEAT_PRIORITY_HIGHEST, ONBEAT_PRIORITY_LOW, ONBEAT_PRIORITY_NORMAL,
};
