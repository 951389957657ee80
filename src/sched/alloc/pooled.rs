//! A pinned box in the scheduler's scratch memory, for task-locals and what step tasks wait on.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::pin::Pin;
use std::ptr::NonNull;

use super::blocks::{Block, SizeClass};
use super::{Exhausted, OwnedScheduler, Resource, Scheduler};

/// Owns some value, seen as a `U`. It holds the scheduler's tenancy, as a slot does.
pub(crate) struct PoolBox<U: ?Sized> {
    view: NonNull<U>,
    drop_value: unsafe fn(Block),
    memory: Memory,
}

/// Frees the block, also if the value's destructor panics.
struct Memory {
    home: &'static Scheduler,
    class: SizeClass,
    block: Block,
}

impl OwnedScheduler {
    /// Boxes `value`. `erase` is `|value| value`, which lets the compiler unsize it.
    pub(crate) fn pooled<T: 'static, U: ?Sized + 'static>(
        &self,
        value: T,
        erase: fn(Pin<&mut T>) -> Pin<&mut U>,
    ) -> Result<PoolBox<U>, Exhausted> {
        let bytes = Block::bytes_for::<T>();
        let (class, block) = self
            .scratch
            .take(SizeClass::of(bytes))
            .ok_or_else(|| Exhausted::new(Resource::Scratch, bytes, self.scratch.largest(false)))?;
        self.slots.hold();
        // SAFETY: the block is unused, and has room for a `T`. That never moves, and is dropped
        // before the block is freed.
        unsafe {
            block.place::<T>().write(value);
            let view = erase(Pin::new_unchecked(&mut *block.place::<T>())).get_unchecked_mut();
            Ok(PoolBox {
                view: NonNull::from(view),
                drop_value: |block| block.place::<T>().drop_in_place(),
                memory: Memory { home: self.leaked(), class, block },
            })
        }
    }
}

impl<U: ?Sized> PoolBox<U> {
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
        unsafe { (self.drop_value)(self.memory.block) };
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it came from this pool with this class, and its value is gone.
        unsafe { self.home.scratch.put_back(self.class, self.block) };
        self.home.let_go();
    }
}
