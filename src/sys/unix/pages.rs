//! Operations on whole pages, for fiber stacks. Every range here is page-aligned and mapped.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;

use rustix::mm::{MapFlags, MprotectFlags, mprotect};
use rustix::param::page_size;
pub(super) use system::{STACK_FLAGS, avoid_huge_pages, discard};

/// Makes any access to the pages fault.
///
/// # Safety
///
/// Nothing uses them.
pub(super) unsafe fn install_guard(start: *mut c_void, len: usize) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if !system::install_guard_region(start, len) {
            mprotect(start, len, MprotectFlags::empty())?;
        }
    }
    Ok(())
}

/// Makes all the pages readable and writable again.
///
/// # Safety
///
/// They were so before their guards were installed.
pub(super) unsafe fn remove_guards(start: *mut c_void, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        system::remove_guard_regions(start, len);
        let _ = mprotect(start, len, MprotectFlags::READ | MprotectFlags::WRITE);
    }
}

/// How many bytes at the start of the range have no memory behind them. Reading those would be slow.
pub(super) fn leading_absent(start: *mut c_void, len: usize) -> usize {
    let mut resident = [0_u8; 256];
    let step = resident.len() * page_size();
    let first_resident = (0..len).step_by(step).find_map(|offset| {
        let bytes = step.min(len - offset);
        // SAFETY: the call writes one byte for each page, and `resident` has that many.
        let failed = unsafe {
            libc::mincore(start.wrapping_byte_add(offset), bytes, resident.as_mut_ptr().cast())
        } != 0;
        let page =
            resident[..bytes / page_size()].iter().position(|page| failed || page & 1 != 0)?;
        Some(offset + page * page_size())
    });
    first_resident.unwrap_or(len)
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod system {
    use std::sync::OnceLock;

    use super::*;

    pub(crate) const STACK_FLAGS: MapFlags = MapFlags::NORESERVE.union(MapFlags::STACK);

    /// Since Linux 6.13. Unlike `mprotect`, guard regions do not split the mapping, of which a
    /// process may have only about 65,000.
    const MADV_GUARD_INSTALL: libc::c_int = 102;
    const MADV_GUARD_REMOVE: libc::c_int = 103;

    /// Before Linux 6.7, `MAP_STACK` did not imply this, and one touch could cost 2 MiB.
    pub(crate) fn avoid_huge_pages(start: *mut c_void, len: usize) {
        // SAFETY: this advice changes no memory.
        unsafe { libc::madvise(start, len, libc::MADV_NOHUGEPAGE) };
    }

    /// False where there are no guard regions: on old kernels, and in locked memory.
    pub(super) unsafe fn install_guard_region(start: *mut c_void, len: usize) -> bool {
        static REGIONS_FAULT: OnceLock<bool> = OnceLock::new();

        // SAFETY: nothing uses the pages.
        let advise = |advice| unsafe { libc::madvise(start, len, advice) } == 0;
        // Emulators accept advice that they ignore, so see once that a read really faults.
        let faults = || *REGIONS_FAULT.get_or_init(|| !advise(libc::MADV_POPULATE_READ));
        REGIONS_FAULT.get() != Some(&false) && advise(MADV_GUARD_INSTALL) && faults()
    }

    pub(super) unsafe fn remove_guard_regions(start: *mut c_void, len: usize) {
        // SAFETY: this changes only guards.
        unsafe { libc::madvise(start, len, MADV_GUARD_REMOVE) };
    }

    /// # Safety
    ///
    /// The pages are private and anonymous, and nothing needs their contents.
    pub(crate) unsafe fn discard(start: *mut c_void, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { libc::madvise(start, len, libc::MADV_DONTNEED) };
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod system {
    use rustix::mm::{ProtFlags, mmap_anonymous};

    use super::*;

    pub(crate) const STACK_FLAGS: MapFlags = MapFlags::empty();

    pub(crate) fn avoid_huge_pages(_: *mut c_void, _: usize) {}

    pub(super) unsafe fn install_guard_region(_: *mut c_void, _: usize) -> bool {
        false
    }

    pub(super) unsafe fn remove_guard_regions(_: *mut c_void, _: usize) {}

    /// Here `MADV_DONTNEED` is only a hint, so fresh pages are mapped over the old.
    ///
    /// # Safety
    ///
    /// The pages are private and anonymous, and nothing needs their contents.
    pub(crate) unsafe fn discard(start: *mut c_void, len: usize) {
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::FIXED);
        // SAFETY: the caller's promise.
        unsafe { mmap_anonymous(start, len, access, flags) }.expect("remapping an idle stack");
    }
}
