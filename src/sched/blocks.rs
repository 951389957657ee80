//! Memory for task bodies: free lists by size class, grown in chunks and reused.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;

/// Every block is aligned to this, and a multiple of it long.
const GRAIN: usize = 16;
const CHUNK_BYTES: usize = 16 * 1024;

/// Block sizes: steps of 16 bytes up to 128, then four steps to each doubling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SizeClass(u8);

impl SizeClass {
    /// The smallest class whose blocks hold `bytes`.
    pub(super) const fn of(bytes: usize) -> Self {
        let last_grain = bytes.saturating_sub(1) / GRAIN;
        if last_grain < 8 {
            return Self(last_grain as u8);
        }
        let shift = last_grain.ilog2() as usize - 2;
        Self((shift * 4 + (last_grain >> shift)) as u8)
    }

    const fn bytes(self) -> usize {
        let class = self.0 as usize;
        let grains = if class < 8 { class + 1 } else { (class % 4 + 5) << (class / 4 - 1) };
        grains * GRAIN
    }
}

/// Uninitialised memory of some size class.
#[derive(Clone, Copy)]
pub(super) struct Block(NonNull<u8>);

impl Block {
    /// How long a block must be to hold a `T` at [`place`](Self::place).
    pub(super) const fn bytes_for<T>() -> usize {
        size_of::<T>() + align_of::<T>().saturating_sub(GRAIN)
    }

    /// Where a `T` goes in this block.
    #[inline]
    pub(super) fn place<T>(self) -> *mut T {
        let start = self.0.as_ptr();
        if align_of::<T>() <= GRAIN {
            start.cast()
        } else {
            start.map_addr(|address| address.next_multiple_of(align_of::<T>())).cast()
        }
    }
}

pub(super) struct Blocks {
    /// For each class, a chain through the first word of its free blocks.
    free: [Cell<Option<Block>>; 256],
    chunks: RefCell<Vec<(NonNull<u8>, Layout)>>,
}

impl Default for Blocks {
    fn default() -> Self {
        Self { free: [const { Cell::new(None) }; 256], chunks: RefCell::default() }
    }
}

impl Blocks {
    #[inline]
    pub(super) fn take(&self, class: SizeClass) -> Block {
        let free = &self.free[usize::from(class.0)];
        let block = free.get().unwrap_or_else(|| self.grow(class));
        // SAFETY: `put_back` wrote the link into this free block.
        free.set(unsafe { block.place::<Option<Block>>().read() });
        block
    }

    /// # Safety
    ///
    /// `block` is memory of this pool, of this class, that nothing uses any more.
    #[inline]
    pub(super) unsafe fn put_back(&self, class: SizeClass, block: Block) {
        let next = self.free[usize::from(class.0)].replace(Some(block));
        // SAFETY: the block is ours again, and every class holds a pointer.
        unsafe { block.place::<Option<Block>>().write(next) };
    }

    #[cold]
    fn grow(&self, class: SizeClass) -> Block {
        let count = (CHUNK_BYTES / class.bytes()).max(1);
        let layout = Layout::from_size_align(count * class.bytes(), GRAIN)
            .expect("a value of this size exists, so its layout does");
        // SAFETY: no class is empty.
        let chunk = NonNull::new(unsafe { alloc::alloc(layout) })
            .unwrap_or_else(|| alloc::handle_alloc_error(layout));
        self.chunks.borrow_mut().push((chunk, layout));
        for index in (0..count).rev() {
            // SAFETY: these are disjoint, unused parts of the new chunk.
            unsafe { self.put_back(class, Block(chunk.add(index * class.bytes()))) };
        }
        Block(chunk)
    }

    /// Returns all memory to the allocator.
    ///
    /// # Safety
    ///
    /// No block is in use.
    pub(super) unsafe fn free_all(&self) {
        self.free.iter().for_each(|free| free.set(None));
        for (chunk, layout) in self.chunks.take() {
            // SAFETY: `grow` allocated it with this layout.
            unsafe { alloc::dealloc(chunk.as_ptr(), layout) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_gets_the_smallest_class_that_holds_it() {
        let powers =
            (13..usize::BITS - 2).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        for bytes in (0..5000).chain(powers) {
            let class = SizeClass::of(bytes);
            assert!(class.bytes() >= bytes && class.bytes().is_multiple_of(GRAIN), "{bytes}");
            assert!(class.0 == 0 || SizeClass(class.0 - 1).bytes() < bytes, "{bytes}");
        }
    }
}
