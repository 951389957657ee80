//! Fiber stacks, cut from shared mappings or from the caller's memory.
//!
//! ```text
//! low addresses ─▶ │ guard │      stack      │ guard │      stack      │ …
//!                  ▲ limit            base ▲
//! ```
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::{io, ptr};

use corosensei::stack::StackPointer;
use corosensei::stack::valgrind::ValgrindStackRegistration;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use rustix::param::page_size;

use super::pages;
use crate::sys::peek::peek;

/// Rust probes each page of a large frame. C need not, so the guard is wider than one small page.
const GUARD_BYTES: usize = 16 * 1024;

/// Bases are staggered by up to 21 cache lines. At one page offset, the hot ends of all stacks
/// would compete for the same few cache sets.
const STAGGER_STEP: usize = 64 * 3;
const STAGGER_STEPS: usize = 8;

/// A guarded stack.
pub(crate) struct Stack(Extent);

/// Where a stack is. Its memory goes when every extent in it has gone.
#[derive(Clone)]
pub(crate) struct Extent {
    base: StackPointer,
    memory: Rc<Memory>,
}

// SAFETY: `cut` gives each stack its own aligned range of at least a page and a half, over a guard,
// and the range stays mapped while the stack exists.
unsafe impl corosensei::stack::Stack for Stack {
    #[inline]
    fn base(&self) -> StackPointer {
        self.0.base
    }

    #[inline]
    fn limit(&self) -> StackPointer {
        let top = self.0.base.get().next_multiple_of(4096);
        StackPointer::new(top - self.0.memory.stride).unwrap_or(StackPointer::MIN)
    }
}

/// Whole pages that only stacks use.
struct Memory {
    start: *mut c_void,
    len: usize,
    stride: usize,
    /// It is the caller's, and is handed back without guards.
    is_region: bool,
    /// Without these, valgrind takes a switch to a nearby stack for a huge frame.
    _announced: Vec<ValgrindStackRegistration>,
}

impl Memory {
    fn new(start: *mut c_void, len: usize, stride: usize, is_region: bool) -> Self {
        // Valgrind's ranges include both ends.
        let announce =
            |at| ValgrindStackRegistration::new(start.wrapping_byte_add(at).cast(), stride - 1);
        let _announced = (0..len).step_by(stride).map(announce).collect();
        Self { start, len, stride, is_region, _announced }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and no stack is left in it.
        unsafe {
            if self.is_region {
                pages::remove_guards(self.start, self.len);
            } else {
                let _ = munmap(self.start, self.len);
            }
        }
    }
}

fn guard_bytes() -> usize {
    GUARD_BYTES.next_multiple_of(page_size())
}

/// The memory that a stack of `size` bytes takes with its guard.
pub(crate) fn stride(size: usize) -> Option<usize> {
    size.max(2 * 4096).checked_next_multiple_of(page_size())?.checked_add(guard_bytes())
}

/// What a region needs on top of its stacks, to be aligned.
pub(crate) fn region_slack() -> usize {
    page_size()
}

fn layout(size: usize, count: usize) -> io::Result<(usize, usize)> {
    let layout = stride(size).and_then(|stride| Some((stride, stride.checked_mul(count)?)));
    layout.ok_or_else(|| io::Error::from_raw_os_error(libc::ENOMEM))
}

/// Adds `count` stacks of about `size` bytes to `stacks`. After an error, those added are good.
pub(crate) fn map(size: usize, count: usize, stacks: &mut Vec<Stack>) -> io::Result<()> {
    let (stride, len) = layout(size, count)?;
    let (access, flags) =
        (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | pages::STACK_FLAGS);
    // SAFETY: the kernel chooses an unused range.
    let start = unsafe { mmap_anonymous(ptr::null_mut(), len, access, flags)? };
    pages::avoid_huge_pages(start, len);
    cut(Memory::new(start, len, stride, false), stacks)
}

/// As [`map`], taking the memory from the front of `region`.
pub(crate) fn place(
    region: &mut &'static mut [u8],
    size: usize,
    count: usize,
    stacks: &mut Vec<Stack>,
) -> io::Result<()> {
    let (stride, len) = layout(size, count)?;
    let padding = region.as_ptr().align_offset(page_size());
    let part = region.split_off_mut(..padding).and_then(|_| region.split_off_mut(..len));
    let start = part.ok_or(io::ErrorKind::OutOfMemory)?.as_mut_ptr().cast();
    cut(Memory::new(start, len, stride, true), stacks)
}

fn cut(memory: Memory, stacks: &mut Vec<Stack>) -> io::Result<()> {
    let memory = Rc::new(memory);
    for index in 0..memory.len / memory.stride {
        let limit = memory.start.wrapping_byte_add(index * memory.stride);
        // SAFETY: these pages are ours, and nothing uses them.
        unsafe { pages::install_guard(limit, guard_bytes())? };
        let base = limit.expose_provenance() + memory.stride - index % STAGGER_STEPS * STAGGER_STEP;
        let base = NonZeroUsize::new(base).expect("the top of a mapping is not null");
        stacks.push(Stack(Extent { base, memory: Rc::clone(&memory) }));
    }
    Ok(())
}

pub(crate) fn extent(stack: &Stack) -> Extent {
    stack.0.clone()
}

/// Zeroes an idle stack, so that all of it has memory and its use can be measured.
pub(crate) fn touch(stack: &mut Stack) -> io::Result<()> {
    let (start, len) = stack.0.usable();
    // SAFETY: no fiber runs on a stack that is borrowed mutably.
    unsafe { start.cast::<u8>().write_bytes(0, len) };
    Ok(())
}

/// Gives an idle stack's memory back to the system, where that can be done. Locked pages and the
/// caller's memory stay, with their contents.
pub(crate) fn discard(stack: &mut Stack, _size: usize) {
    let (start, len) = stack.0.usable();
    if !stack.0.memory.is_region {
        // SAFETY: no fiber runs on a stack that is borrowed mutably, and `map` made these pages.
        unsafe { pages::discard(start, len) };
    }
}

impl Extent {
    /// The pages above the guard.
    fn usable(&self) -> (*mut c_void, usize) {
        let len = self.memory.stride - guard_bytes();
        (self.memory.start.with_addr(self.base.get().next_multiple_of(4096) - len), len)
    }

    /// How far down the stack has been written with anything but zeros.
    pub(crate) fn high_water(&self) -> usize {
        let (start, len) = self.usable();
        let untouched = pages::leading_absent(start, len);
        let mut addresses = (start.addr() + untouched..self.base.get()).step_by(size_of::<usize>());
        // SAFETY: the words are mapped and aligned. The search stops at a return address at the
        // latest, and so below anything that a fiber has lent to another thread.
        let is_used = |&address: &usize| unsafe { peek(start.with_addr(address).cast()) } != 0;
        addresses.find(is_used).map_or(0, |deepest| self.base.get() - deepest)
    }
}
