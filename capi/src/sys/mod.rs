//! What differs between Unix and Windows.
//!
//! To C, a descriptor is an `int` everywhere. On Windows it is a `SOCKET`, which fits: handles have
//! only 32 significant bits. A platform supplies:
//!
//! - C's types and constants for sockets and files;
//! - `Borrowed` and `Owned` descriptors, and conversions between them and C's `int`;
//! - `path` and `add_flags`, for the arguments of `open`;
//! - `errno`, for the `errno` value of a system's error.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

pub(crate) use platform::*;
