//! Running a function as the process ends.
#![allow(unsafe_code)]

use std::ffi::c_int;

// SAFETY: this is the C library's declaration, and the hook is a safe function.
unsafe extern "C" {
    safe fn atexit(hook: extern "C" fn()) -> c_int;
}

/// The hook runs when `main` returns. On Unix it also runs in `std::process::exit`.
pub(crate) fn at_exit(hook: extern "C" fn()) {
    let _fails_only_for_lack_of_memory = atexit(hook);
}
