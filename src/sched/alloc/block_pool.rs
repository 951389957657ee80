//! A segregated free-list allocator for one thread, and a pinned box in it.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::pin::Pin;
use std::ptr::NonNull;
use std::{io, iter};

use super::limits::{Exhausted, Resource, Usage};
use super::size_class::{GRAIN, SizeClass};
use crate::sched::OwnedScheduler;

const CHUNK_BYTES: usize = 16 * 1024;

/// Uninitialised memory of some size class.
#[derive(Clone, Copy)]
pub(in crate::sched) struct Block(NonNull<u8>);

impl Block {
    /// How long a block must be to hold an `A` or a `B` at [`place`](Self::place).
    pub(in crate::sched) const fn bytes_for<A, B>() -> usize {
        let a = size_of::<A>() + align_of::<A>().saturating_sub(GRAIN);
        let b = size_of::<B>() + align_of::<B>().saturating_sub(GRAIN);
        if a > b { a } else { b }
    }

    /// Where a `T` goes in this block.
    #[inline]
    pub(in crate::sched) fn place<T>(self) -> *mut T {
        let start = self.0.as_ptr();
        if align_of::<T>() <= GRAIN {
            start.cast()
        } else {
            start.map_addr(|address| address.next_multiple_of(align_of::<T>())).cast()
        }
    }
}

/// A bump allocator of the blocks of one class that have never been used. The free list is always
/// tried first, so the number handed out from here is the peak, and the hot path counts nothing.
struct Bump {
    class: SizeClass,
    next: NonNull<u8>,
    left: usize,
    peak: usize,
}

/// It is a field of a scheduler, and whatever has a block also has a strong reference to that. So no
/// block is in use when the pool is dropped.
pub(in crate::sched) struct BlockPool {
    /// For each class, a chain through the first word of its free blocks.
    free: [Cell<Option<Block>>; 1 << u8::BITS],
    /// Sorted by class.
    bumps: RefCell<Vec<Bump>>,
    chunks: RefCell<Vec<(NonNull<u8>, Layout)>>,
    is_fixed: Cell<bool>,
    resource: Resource,
}

impl BlockPool {
    pub(super) fn new(resource: Resource) -> Self {
        let (bumps, chunks, is_fixed) = Default::default();
        Self { free: [const { Cell::new(None) }; _], bumps, chunks, is_fixed, resource }
    }

    /// A block that holds an `A` or a `B`. A fixed pool may give a larger one, or none.
    #[inline]
    pub(in crate::sched) fn take_for<A, B>(&self) -> Result<(SizeClass, Block), Exhausted> {
        let class = const {
            let class = SizeClass::of(Block::bytes_for::<A, B>());
            assert!(class.bytes() >= Block::bytes_for::<A, B>());
            class
        };
        let block = self.pop_free(class).map(|block| (class, block));
        block
            .or_else(|| self.take_slow(class))
            .ok_or_else(|| self.exhausted(Block::bytes_for::<A, B>()))
    }

    #[inline]
    fn pop_free(&self, class: SizeClass) -> Option<Block> {
        let free = &self.free[usize::from(class.0)];
        let block = free.get()?;
        // SAFETY: `put_back` wrote the link into this free block.
        free.set(unsafe { block.place::<Option<Block>>().read() });
        Some(block)
    }

    #[inline(never)]
    fn take_slow(&self, class: SizeClass) -> Option<(SizeClass, Block)> {
        let mut bumps = self.bumps.borrow_mut();
        let first = bumps.partition_point(|bump| bump.class < class);
        if !self.is_fixed.get() {
            if bumps.get(first).is_none_or(|bump| bump.class != class) {
                bumps.insert(first, Bump { class, next: NonNull::dangling(), left: 0, peak: 0 });
            }
            if bumps[first].left == 0 {
                let count = (CHUNK_BYTES / class.bytes()).max(1);
                let chunk = self.allocate(count * class.bytes());
                let next = chunk.unwrap_or_else(|| alloc::handle_alloc_error(Layout::new::<u8>()));
                (bumps[first].next, bumps[first].left) = (next, count);
            }
        }
        bumps[first..].iter_mut().find_map(|bump| {
            let block = self.pop_free(bump.class).or_else(|| {
                bump.left = bump.left.checked_sub(1)?;
                bump.peak += 1;
                let block = Block(bump.next);
                // SAFETY: the block is in the bump allocator's memory, so its end is too.
                bump.next = unsafe { bump.next.add(bump.class.bytes()) };
                Some(block)
            })?;
            Some((bump.class, block))
        })
    }

    /// # Safety
    ///
    /// `block` came from this pool with this class, and nothing uses it any more.
    #[inline]
    pub(in crate::sched) unsafe fn put_back(&self, class: SizeClass, block: Block) {
        let next = self.free[usize::from(class.0)].replace(Some(block));
        // SAFETY: the block is ours again, and every class holds a pointer.
        unsafe { block.place::<Option<Block>>().write(next) };
    }

    fn allocate(&self, bytes: usize) -> Option<NonNull<u8>> {
        let layout = Layout::from_size_align(bytes.max(1), GRAIN).ok()?;
        // SAFETY: the size is not zero.
        let chunk = NonNull::new(unsafe { alloc::alloc(layout) })?;
        self.chunks.borrow_mut().push((chunk, layout));
        Some(chunk)
    }

    /// Gives an empty pool exactly these classes and counts, all touched, and stops it from growing.
    /// The blocks are cut from the front of `region`, if there is one.
    pub(super) fn preallocate(
        &self,
        classes: &[(SizeClass, usize)],
        mut region: Option<&mut &'static mut [u8]>,
    ) -> io::Result<()> {
        assert!(self.bumps.borrow().is_empty() && classes.is_sorted());
        self.is_fixed.set(true);
        for &(class, count) in classes {
            let bytes = class.bytes().checked_mul(count).ok_or(io::ErrorKind::OutOfMemory)?;
            let memory = match &mut region {
                Some(region) => region
                    .split_off_mut(..region.as_ptr().align_offset(GRAIN))
                    .and_then(|_padding| region.split_off_mut(..bytes))
                    .map(|part| NonNull::from(part).cast()),
                None => self.allocate(bytes),
            };
            let next: NonNull<u8> = memory.ok_or(io::ErrorKind::OutOfMemory)?;
            for offset in (0..bytes).step_by(4096).chain(bytes.checked_sub(1)) {
                // SAFETY: this is inside the memory that was just taken.
                unsafe { next.add(offset).write_volatile(0) };
            }
            self.bumps.borrow_mut().push(Bump { class, next, left: count, peak: 0 });
        }
        Ok(())
    }

    /// The size of the largest free block of a fixed pool.
    pub(super) fn largest_free(&self) -> usize {
        let has_free =
            |bump: &&Bump| bump.left > 0 || self.free_blocks(bump.class).next().is_some();
        self.bumps.borrow().iter().rfind(has_free).map_or(0, |bump| bump.class.bytes())
    }

    #[cold]
    pub(super) fn exhausted(&self, bytes: usize) -> Exhausted {
        let largest = self.bumps.borrow().last().map_or(0, |bump| bump.class.bytes());
        Exhausted::new(self.resource, bytes, largest)
    }

    /// By block size. It takes time in proportion to the free blocks.
    pub(super) fn usage(&self) -> Vec<(usize, Usage)> {
        let usage = |&Bump { class, left, peak, .. }: &Bump| {
            let limit = self.is_fixed.get().then_some(peak + left);
            (class.bytes(), Usage { in_use: peak - self.free_blocks(class).count(), peak, limit })
        };
        self.bumps.borrow().iter().map(usage).collect()
    }

    fn free_blocks(&self, class: SizeClass) -> impl Iterator<Item = Block> {
        // SAFETY: `put_back` wrote the link into this free block. Both callers take none meanwhile.
        let next = |block: &Block| unsafe { block.place::<Option<Block>>().read() };
        iter::successors(self.free[usize::from(class.0)].get(), next)
    }
}

impl Drop for BlockPool {
    fn drop(&mut self) {
        for &(chunk, layout) in &*self.chunks.get_mut() {
            // SAFETY: `allocate` made it with this layout, and no block is in use.
            unsafe { alloc::dealloc(chunk.as_ptr(), layout) };
        }
    }
}

/// A `Pin<Box<U>>` in a scheduler's scratch pool.
pub(crate) struct PoolBox<U: ?Sized> {
    view: NonNull<U>,
    drop_value: unsafe fn(Block),
    memory: Allocation,
}

/// Frees the block, also if the value's destructor panics.
struct Allocation(OwnedScheduler, SizeClass, Block);

impl<U: ?Sized + 'static> PoolBox<U> {
    /// Boxes `value`. `unsize` is `|value| value`, which lets the compiler make it a `U`.
    pub(crate) fn new<T: 'static>(
        sched: &OwnedScheduler,
        value: T,
        unsize: fn(Pin<&mut T>) -> Pin<&mut U>,
    ) -> Result<Self, Exhausted> {
        let (class, block) = sched.allocator.scratch.take_for::<T, T>()?;
        // SAFETY: the block is unused, and has room for a `T`. That never moves, and is dropped
        // before the block is freed.
        unsafe {
            block.place::<T>().write(value);
            let view = unsize(Pin::new_unchecked(&mut *block.place::<T>())).get_unchecked_mut();
            Ok(Self {
                view: NonNull::from(view),
                drop_value: |block| block.place::<T>().drop_in_place(),
                memory: Allocation(sched.clone(), class, block),
            })
        }
    }

    pub(crate) fn as_mut(&mut self) -> Pin<&mut U> {
        // SAFETY: `view` was a pinned, unique reference into the value that we own.
        unsafe { Pin::new_unchecked(self.view.as_mut()) }
    }
}

impl<U: ?Sized> Deref for PoolBox<U> {
    type Target = U;

    fn deref(&self) -> &U {
        // SAFETY: `view` points into the value that we own.
        unsafe { self.view.as_ref() }
    }
}

impl<U: ?Sized> Drop for PoolBox<U> {
    fn drop(&mut self) {
        // SAFETY: the block holds the value that this function was made for.
        unsafe { (self.drop_value)(self.memory.2) };
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it came from this pool with this class, and its value is gone.
        unsafe { self.0.allocator.scratch.put_back(self.1, self.2) };
    }
}
