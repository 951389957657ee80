//! Fiber stacks, cut from shared mappings.
//!
//! ```text
//! low addresses ─▶ │ guard │      stack      │ guard │      stack      │ …
//!                  ▲ limit            base ▲
//! ```
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::ptr;
use std::rc::Rc;

use corosensei::stack::StackPointer;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use rustix::param::page_size;

/// Rust probes each page of a large frame. C need not, so the guard is wider than one small page.
const GUARD_BYTES: usize = 16 * 1024;

/// Bases are staggered by up to 21 cache lines. At one page offset, the hot ends of all stacks
/// would compete for the same few cache sets.
const STAGGER_STEP: usize = 64 * 3;
const STAGGER_STEPS: usize = 8;

/// A guarded stack. Its mapping goes when every stack cut from it has gone.
pub(crate) struct Stack {
    limit: StackPointer,
    base: StackPointer,
    _mapping: Rc<Mapping>,
}

// SAFETY: `map_stacks` gives each stack its own aligned range of at least a page and a half, over a
// guard, and the range stays mapped while the stack exists.
unsafe impl corosensei::stack::Stack for Stack {
    #[inline]
    fn base(&self) -> StackPointer {
        self.base
    }

    #[inline]
    fn limit(&self) -> StackPointer {
        self.limit
    }
}

struct Mapping {
    start: *mut c_void,
    len: usize,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that was mapped, and no stack is left in it.
        let _ = unsafe { munmap(self.start, self.len) };
    }
}

/// The size that a stack of at least `bytes` gets.
fn stack_size(bytes: usize) -> Option<usize> {
    bytes.max(2 * 4096).checked_next_multiple_of(page_size())
}

/// Adds `count` stacks of at least `size` bytes to `stacks`. After an error, those added are good.
pub(crate) fn map_stacks(size: usize, count: usize, stacks: &mut Vec<Stack>) -> io::Result<()> {
    let guard = GUARD_BYTES.next_multiple_of(page_size());
    let too_large = || io::Error::from_raw_os_error(libc::ENOMEM);
    let stride = stack_size(size).and_then(|size| size.checked_add(guard)).ok_or_else(too_large)?;
    let len = stride.checked_mul(count).ok_or_else(too_large)?;

    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel chooses an unused range.
    let start =
        unsafe { mmap_anonymous(ptr::null_mut(), len, access, MapFlags::PRIVATE | EXTRA_FLAGS)? };
    let mapping = Rc::new(Mapping { start, len });
    avoid_huge_pages(&mapping);

    for index in 0..count {
        let bottom = start.wrapping_byte_add(index * stride);
        // SAFETY: these pages are in the new mapping, and nothing uses them.
        unsafe { install_guard(bottom, guard)? };
        let limit = NonZeroUsize::new(bottom.expose_provenance()).ok_or_else(too_large)?;
        let base = limit.saturating_add(stride - index % STAGGER_STEPS * STAGGER_STEP);
        stacks.push(Stack { limit, base, _mapping: Rc::clone(&mapping) });
    }
    Ok(())
}

#[cfg(any(target_os = "linux", target_os = "android"))]
use linux::{EXTRA_FLAGS, avoid_huge_pages, install_guard};
#[cfg(not(any(target_os = "linux", target_os = "android")))]
use protect as install_guard;

#[cfg(not(any(target_os = "linux", target_os = "android")))]
const EXTRA_FLAGS: MapFlags = MapFlags::empty();

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn avoid_huge_pages(_: &Mapping) {}

/// # Safety
///
/// The pages are mapped, and nothing uses them.
unsafe fn protect(start: *mut c_void, len: usize) -> io::Result<()> {
    // SAFETY: the caller's promise.
    Ok(unsafe { mprotect(start, len, MprotectFlags::empty()) }?)
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux {
    use std::sync::OnceLock;

    use super::*;

    pub(super) const EXTRA_FLAGS: MapFlags = MapFlags::NORESERVE.union(MapFlags::STACK);

    /// Since Linux 6.13. Unlike `mprotect`, it does not split the mapping, of which a process may
    /// have only about 65,000.
    const MADV_GUARD_INSTALL: libc::c_int = 102;

    /// Before Linux 6.7, `MAP_STACK` did not imply this, and one touch could cost 2 MiB.
    pub(super) fn avoid_huge_pages(mapping: &Mapping) {
        // SAFETY: this advice changes no memory.
        unsafe { libc::madvise(mapping.start, mapping.len, libc::MADV_NOHUGEPAGE) };
    }

    /// # Safety
    ///
    /// As for [`protect`].
    pub(super) unsafe fn install_guard(start: *mut c_void, len: usize) -> io::Result<()> {
        static REGIONS_FAULT: OnceLock<bool> = OnceLock::new();

        // SAFETY: the caller's promise.
        let advise = |advice| unsafe { libc::madvise(start, len, advice) } == 0;
        // Emulators accept advice that they ignore, so see once that a read really faults.
        let faults = || *REGIONS_FAULT.get_or_init(|| !advise(libc::MADV_POPULATE_READ));
        // Old kernels and locked memory refuse the advice.
        if REGIONS_FAULT.get() != Some(&false) && advise(MADV_GUARD_INSTALL) && faults() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { protect(start, len) }
    }
}
