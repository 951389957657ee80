//! Fiber stacks, and the report of an overflow. Windows grows a stack through moving guard pages,
//! which `corosensei` sets up.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::sync::OnceLock;
use std::{fmt, process};

pub(crate) use corosensei::stack::DefaultStack as Stack;
use windows_sys::Win32::Foundation::EXCEPTION_STACK_OVERFLOW;
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, EXCEPTION_CONTINUE_SEARCH, EXCEPTION_POINTERS,
};

use crate::sys::OverflowCheck;

static CHECK: OnceLock<OverflowCheck> = OnceLock::new();

/// Adds `count` stacks of at least `size` bytes to `stacks`. After an error, those added are good.
pub(crate) fn map_stacks(size: usize, count: usize, stacks: &mut Vec<Stack>) -> io::Result<()> {
    // `Stack::new` panics if adding its guard pages overflows.
    isize::try_from(size).map_err(|_| io::ErrorKind::OutOfMemory)?;
    (0..count).try_for_each(|_| Stack::new(size).map(|stack| stacks.push(stack)))
}

/// Has `check` see stack overflows before `std` does, which would blame the thread.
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
