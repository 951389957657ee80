//! Fiber stacks. Windows grows a stack through moving guard pages, which `corosensei` sets up.
#![allow(unsafe_code)]

use std::ops::Range;
use std::{io, mem, ptr};

pub(crate) use corosensei::stack::DefaultStack as Stack;
use corosensei::stack::Stack as _;
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEMORY_BASIC_INFORMATION, PAGE_GUARD, PAGE_READWRITE, VirtualAlloc, VirtualQuery,
};

use crate::sys::peek::peek;

const PAGE: usize = 4096;

/// Where a stack is. It must not be used once the stack has been dropped or discarded.
pub(crate) struct Extent(Range<usize>);

/// About the memory that a stack of `size` bytes takes with its guards.
pub(crate) fn stride(size: usize) -> Option<usize> {
    size.checked_next_multiple_of(PAGE)?.checked_add(4 * PAGE)
}

pub(crate) fn region_slack() -> usize {
    0
}

/// Adds `count` stacks of at least `size` bytes to `stacks`. After an error, those added are good.
pub(crate) fn map(size: usize, count: usize, stacks: &mut Vec<Stack>) -> io::Result<()> {
    // `Stack::new` panics if adding its guard pages overflows.
    isize::try_from(size).map_err(|_| io::ErrorKind::OutOfMemory)?;
    (0..count).try_for_each(|_| Stack::new(size).map(|stack| stacks.push(stack)))
}

pub(crate) fn place(
    _: &mut &'static mut [u8],
    _: usize,
    _: usize,
    _: &mut Vec<Stack>,
) -> io::Result<()> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "Windows cannot guard stacks in the caller's memory",
    ))
}

pub(crate) fn extent(stack: &Stack) -> Extent {
    Extent(stack.limit().get()..stack.base().get())
}

/// Commits and zeroes an idle stack, moving its guard pages to the bottom.
pub(crate) fn touch(stack: &mut Stack) -> io::Result<()> {
    let guarantee = stack.teb_fields().GuaranteedStackBytes;
    // The lowest page stays reserved, as the last line of defence.
    let guards = stack.limit().get() + PAGE..stack.limit().get() + 3 * PAGE + guarantee;
    let usable = guards.end..stack.base().get();
    for (range, protection) in [(&usable, PAGE_READWRITE), (&guards, PAGE_READWRITE | PAGE_GUARD)] {
        let start = ptr::with_exposed_provenance(range.start);
        // SAFETY: the range is inside the stack's reservation, on which no fiber runs.
        if unsafe { VirtualAlloc(start, range.len(), MEM_COMMIT, protection) }.is_null() {
            return Err(io::Error::last_os_error());
        }
    }
    // SAFETY: the range was just committed.
    unsafe { ptr::with_exposed_provenance_mut::<u8>(usable.start).write_bytes(0, usable.len()) };
    stack.update_teb_fields(usable.start, guarantee);
    Ok(())
}

/// Gives an idle stack's memory back to the system, by trading it for a new one.
pub(crate) fn discard(stack: &mut Stack, size: usize) {
    if let Ok(fresh) = Stack::new(size) {
        *stack = fresh;
    }
}

impl Extent {
    /// How far down the stack has been written with anything but zeros.
    pub(crate) fn high_water(&self) -> usize {
        let mut start = self.0.start;
        while start < self.0.end {
            // SAFETY: all zeros is a valid value, and any address can be queried.
            let region = unsafe {
                let mut region: MEMORY_BASIC_INFORMATION = mem::zeroed();
                VirtualQuery(ptr::without_provenance(start), &mut region, size_of_val(&region));
                region
            };
            if region.State == MEM_COMMIT && region.Protect == PAGE_READWRITE {
                break;
            }
            start += region.RegionSize.max(PAGE);
        }
        // SAFETY: from its first plain page up, a stack is committed. The search stops at a return
        // address at the latest, and so below anything that a fiber has lent to another thread.
        let is_used =
            |&address: &usize| unsafe { peek(ptr::with_exposed_provenance(address)) } != 0;
        (start..self.0.end)
            .step_by(size_of::<usize>())
            .find(is_used)
            .map_or(0, |deepest| self.0.end - deepest)
    }
}
