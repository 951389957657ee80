//! Memory for task bodies and other small values, which either grows or has a fixed capacity.

mod block_pool;
mod limits;
mod size_class;

use std::cell::OnceCell;
use std::io;

pub(super) use block_pool::Block;
use block_pool::BlockPool;
pub(crate) use block_pool::PoolBox;
pub use limits::{Exhausted, Resource, Usage};
pub(crate) use size_class::{GRAIN, SizeClass};

use super::CapacityWaiters;

pub(crate) struct Allocator {
    /// Task bodies, and then their outcomes.
    pub(super) tasks: BlockPool,
    /// Task-locals, and the futures that step tasks wait on.
    scratch: BlockPool,
    /// Set if the capacity is fixed.
    waiters: OnceCell<CapacityWaiters>,
}

impl Allocator {
    pub(super) fn new() -> Self {
        let [tasks, scratch] = [Resource::Tasks, Resource::Scratch].map(BlockPool::new);
        Self { tasks, scratch, waiters: OnceCell::new() }
    }

    /// Fixes the capacity. Both lists are as [`BlockPool::preallocate`] takes them.
    pub(super) fn preallocate(
        &self,
        tasks: &[(SizeClass, usize)],
        scratch: &[(SizeClass, usize)],
        mut region: Option<&'static mut [u8]>,
    ) -> io::Result<()> {
        self.tasks.preallocate(tasks, region.as_mut())?;
        self.scratch.preallocate(scratch, region.as_mut())?;
        self.waiters.get_or_init(|| CapacityWaiters::new(tasks.iter().map(|(it, _)| it.bytes())));
        Ok(())
    }

    #[inline]
    pub(crate) fn is_fixed(&self) -> bool {
        self.waiters.get().is_some()
    }

    /// Why a task of `bytes` could not be spawned now, and where to wait until it can.
    pub(crate) fn shortage(&self, bytes: usize) -> Option<(Exhausted, CapacityWaiters)> {
        let waiters = self.waiters.get().filter(|_| self.tasks.largest_free() < bytes.max(1))?;
        Some((self.tasks.exhausted(bytes), waiters.clone()))
    }

    /// Wakes a waiter whose task would fit now.
    #[inline]
    pub(crate) fn notify_waiter(&self) {
        if let Some(waiters) = self.waiters.get() {
            self.notify_fitting(waiters);
        }
    }

    #[inline(never)]
    fn notify_fitting(&self, waiters: &CapacityWaiters) {
        if let largest @ 1.. = self.tasks.largest_free() {
            waiters.notify_one(largest);
        }
    }

    pub(super) fn notify_all_waiters(&self) {
        if let Some(waiters) = self.waiters.get() {
            waiters.notify_all();
        }
    }

    /// Of task storage and of scratch, by size.
    pub(crate) fn usage(&self) -> [Vec<(usize, Usage)>; 2] {
        [self.tasks.usage(), self.scratch.usage()]
    }
}
