//! Converts between a task's result in C, which is an `int`, and in Rust.

use std::ffi::c_int;
use std::io;

use onbeat::task::JoinError;

use crate::error::ONBEAT_EPANIC;

/// A task's result, in the type that a Rust step returns. Any code but zero is stored as a raw OS
/// error, whatever it means.
pub(crate) type TaskResult = io::Result<()>;

pub(crate) fn from_code(code: c_int) -> TaskResult {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}

pub(crate) fn to_code(joined: std::result::Result<TaskResult, JoinError>) -> c_int {
    match joined {
        Ok(result) => result.err().and_then(|error| error.raw_os_error()).unwrap_or(0),
        Err(error) if error.is_cancelled() => -libc::ECANCELED,
        Err(_) => ONBEAT_EPANIC,
    }
}
