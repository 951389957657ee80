//! Memory for task bodies and other small values: free lists by size class.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::{Cell, RefCell};
use std::io;
use std::ptr::NonNull;

use super::Usage;

/// Every block is aligned to this, and a multiple of it long.
pub(crate) const GRAIN: usize = 16;
const CHUNK_BYTES: usize = 16 * 1024;
const CLASSES: usize = 256;

/// Block sizes: steps of 16 bytes up to 128, then four steps to each doubling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SizeClass(u8);

impl SizeClass {
    /// The smallest class whose blocks hold `bytes`, which is at most `isize::MAX`.
    pub(crate) const fn of(bytes: usize) -> Self {
        let last_grain = bytes.saturating_sub(1) / GRAIN;
        if last_grain < 8 {
            return Self(last_grain as u8);
        }
        let shift = last_grain.ilog2() as usize - 2;
        Self((shift * 4 + (last_grain >> shift)) as u8)
    }

    pub(crate) const fn bytes(self) -> usize {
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

/// The blocks of one class that have never been used. Used ones are always preferred, so the number
/// handed out from here is the peak, and the hot path counts nothing.
struct Supply {
    class: SizeClass,
    next: NonNull<u8>,
    left: usize,
    peak: usize,
}

pub(super) struct BlockPool {
    /// For each class, a chain through the first word of its free blocks.
    free: [Cell<Option<Block>>; CLASSES],
    /// Sorted by class.
    supplies: RefCell<Vec<Supply>>,
    chunks: RefCell<Vec<(NonNull<u8>, Layout)>>,
    is_fixed: Cell<bool>,
}

impl Default for BlockPool {
    fn default() -> Self {
        Self {
            free: [const { Cell::new(None) }; CLASSES],
            supplies: RefCell::default(),
            chunks: RefCell::default(),
            is_fixed: Cell::new(false),
        }
    }
}

impl BlockPool {
    #[inline]
    pub(super) fn is_fixed(&self) -> bool {
        self.is_fixed.get()
    }

    /// A block of `class`. A fixed pool may give a larger one, or none.
    #[inline]
    pub(super) fn take(&self, class: SizeClass) -> Option<(SizeClass, Block)> {
        self.reuse(class).map(|block| (class, block)).or_else(|| self.take_fresh(class))
    }

    #[inline]
    fn reuse(&self, class: SizeClass) -> Option<Block> {
        let free = &self.free[usize::from(class.0)];
        // SAFETY: `put_back` wrote the link into this free block.
        free.get().inspect(|block| free.set(unsafe { block.place::<Option<Block>>().read() }))
    }

    #[inline(never)]
    fn take_fresh(&self, class: SizeClass) -> Option<(SizeClass, Block)> {
        let mut supplies = self.supplies.borrow_mut();
        let first = supplies.partition_point(|supply| supply.class < class);
        if !self.is_fixed.get() {
            if supplies.get(first).is_none_or(|supply| supply.class != class) {
                supplies
                    .insert(first, Supply { class, next: NonNull::dangling(), left: 0, peak: 0 });
            }
            let supply = &mut supplies[first];
            if supply.left == 0 {
                supply.left = (CHUNK_BYTES / class.bytes()).max(1);
                supply.next = self
                    .allocate(supply.left * class.bytes())
                    .unwrap_or_else(|| alloc::handle_alloc_error(Layout::new::<u8>()));
            }
        }
        supplies[first..].iter_mut().find_map(|supply| {
            let block = self.reuse(supply.class).or_else(|| {
                supply.left = supply.left.checked_sub(1)?;
                supply.peak += 1;
                let block = Block(supply.next);
                // SAFETY: the block is in the supply's memory, so its end is too.
                supply.next = unsafe { supply.next.add(supply.class.bytes()) };
                Some(block)
            })?;
            Some((supply.class, block))
        })
    }

    /// # Safety
    ///
    /// `block` came from this pool with this class, and nothing uses it any more.
    #[inline]
    pub(super) unsafe fn put_back(&self, class: SizeClass, block: Block) {
        let next = self.free[usize::from(class.0)].replace(Some(block));
        // SAFETY: the block is ours again, and every class holds a pointer.
        unsafe { block.place::<Option<Block>>().write(next) };
    }

    /// `bytes` is not zero.
    fn allocate(&self, bytes: usize) -> Option<NonNull<u8>> {
        let layout = Layout::from_size_align(bytes, GRAIN).ok()?;
        // SAFETY: the size is not zero.
        let chunk = NonNull::new(unsafe { alloc::alloc(layout) })?;
        self.chunks.borrow_mut().push((chunk, layout));
        Some(chunk)
    }

    /// Gives an empty pool exactly these blocks, all touched, and stops it from growing. `classes`
    /// is sorted, and has no count of zero. They are cut from the front of `region`, if there is one.
    pub(super) fn fix(
        &self,
        classes: &[(SizeClass, usize)],
        mut region: Option<&mut &'static mut [u8]>,
    ) -> io::Result<()> {
        self.is_fixed.set(true);
        for &(class, count) in classes {
            let bytes = class.bytes().checked_mul(count).ok_or(io::ErrorKind::OutOfMemory)?;
            let memory = match &mut region {
                Some(region) => {
                    let padding = region.as_ptr().align_offset(GRAIN);
                    let part =
                        region.split_off_mut(..padding).and_then(|_| region.split_off_mut(..bytes));
                    part.map(|part| NonNull::from(part).cast())
                }
                None => self.allocate(bytes),
            };
            let next: NonNull<u8> = memory.ok_or(io::ErrorKind::OutOfMemory)?;
            for offset in (0..bytes).step_by(4096).chain([bytes - 1]) {
                // SAFETY: this is inside the memory that was just taken.
                unsafe { next.add(offset).write_volatile(0) };
            }
            self.supplies.borrow_mut().push(Supply { class, next, left: count, peak: 0 });
        }
        Ok(())
    }

    /// The size of the largest block of a fixed pool, of all or of those that are free.
    pub(super) fn largest(&self, only_free: bool) -> usize {
        let is_free = |supply: &Supply| {
            supply.left > 0 || self.free[usize::from(supply.class.0)].get().is_some()
        };
        let supplies = self.supplies.borrow();
        supplies
            .iter()
            .rfind(|supply| !only_free || is_free(supply))
            .map_or(0, |supply| supply.class.bytes())
    }

    /// By block size. It takes time in proportion to the free blocks.
    pub(super) fn usage(&self) -> Vec<(usize, Usage)> {
        // SAFETY: `put_back` wrote the link into this free block.
        let next = |block: &Block| unsafe { block.place::<Option<Block>>().read() };
        let usage = |&Supply { class, left, peak, .. }: &Supply| {
            let free = std::iter::successors(self.free[usize::from(class.0)].get(), next).count();
            let limit = self.is_fixed.get().then_some(peak + left);
            (class.bytes(), Usage { in_use: peak - free, peak, limit })
        };
        self.supplies.borrow().iter().map(usage).collect()
    }

    /// Empties the pool, and returns its memory to the allocator.
    ///
    /// # Safety
    ///
    /// No block is in use.
    pub(super) unsafe fn free_all(&self) {
        self.is_fixed.set(false);
        for supply in self.supplies.take() {
            self.free[usize::from(supply.class.0)].set(None);
        }
        for (chunk, layout) in self.chunks.take() {
            // SAFETY: `allocate` made it with this layout.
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
