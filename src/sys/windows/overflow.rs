//! Turning a fiber's stack overflow into a message and an abort.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::sync::OnceLock;
use std::{fmt, process};

use windows_sys::Win32::Foundation::EXCEPTION_STACK_OVERFLOW;
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, EXCEPTION_CONTINUE_SEARCH, EXCEPTION_POINTERS,
};

use crate::sys::OverflowCheck;

static CHECK: OnceLock<OverflowCheck> = OnceLock::new();

/// Lets `check` see stack overflows before `std` does, which would blame the thread.
pub(crate) fn catch_overflows(check: OverflowCheck) -> io::Result<()> {
    CHECK.get_or_init(|| {
        // SAFETY: the handler has the right type, and is never removed.
        unsafe { AddVectoredExceptionHandler(1, Some(on_exception)) };
        check
    });
    Ok(())
}

unsafe extern "system" fn on_exception(exception: *mut EXCEPTION_POINTERS) -> i32 {
    // SAFETY: the system passes valid pointers.
    let code = unsafe { (*(*exception).ExceptionRecord).ExceptionCode };
    if let (EXCEPTION_STACK_OVERFLOW, Some(check)) = (code, CHECK.get()) {
        check(None, abort_with);
    }
    EXCEPTION_CONTINUE_SEARCH
}

fn abort_with(message: fmt::Arguments<'_>) -> ! {
    let _ = io::stderr().write_fmt(message);
    process::abort()
}
