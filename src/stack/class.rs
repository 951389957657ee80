//! The fiber stacks of one size. A stack is *warm* while its pages are resident, and *cold* otherwise.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use crate::sched::{CapacityWaiters, Usage};
use crate::sys::stack::{self, Extent, Stack};
use crate::util::reserve_touched;

/// A class doubles, but by no more stacks or bytes at a time than these, to keep the pause short.
const MAX_BATCH: usize = 32;
const MAX_BATCH_BYTES: usize = 16 << 20;

/// This many idle stacks keep their memory for good.
const KEPT_WARM: usize = 8;

pub(crate) struct PooledStack {
    pub(crate) stack: Stack,
    pub(crate) id: StackId,
}

/// Names a stack among those of its class.
#[derive(Clone, Copy)]
pub(crate) struct StackId(usize);

enum Growth {
    /// Tells the pool when this class has more warm stacks than it keeps.
    Growing(Rc<Cell<bool>>),
    /// Where spawners wait for a stack.
    Fixed(CapacityWaiters),
}

pub(super) struct StackClass {
    pub(super) size: usize,
    growth: Growth,
    /// Idle stacks that have no memory, and then those that do, the last used at the back. There is
    /// room for every stack, so giving one back needs no memory.
    idle: RefCell<VecDeque<PooledStack>>,
    /// How many at the front of `idle` have no memory.
    cold: Cell<usize>,
    /// How many at the front of `idle` have been there since `begin_idle_period`.
    unused: Cell<usize>,
    /// Every stack, and its high-water mark from before its memory was last given back.
    stacks_by_id: RefCell<Vec<(Extent, usize)>>,
    total: Cell<usize>,
    /// Fibers that have a stack, or the right to take one.
    reserved: Cell<usize>,
    peak: Cell<usize>,
}

impl StackClass {
    fn new(size: usize, growth: Growth) -> Self {
        let [cold, unused, total, reserved, peak] = Default::default();
        Self {
            size,
            growth,
            idle: RefCell::default(),
            stacks_by_id: RefCell::default(),
            cold,
            unused,
            total,
            reserved,
            peak,
        }
    }

    pub(super) fn growing(size: usize, has_surplus: Rc<Cell<bool>>) -> Self {
        Self::new(size, Growth::Growing(has_surplus))
    }

    pub(super) fn fixed(
        size: usize,
        count: usize,
        region: Option<&mut &'static mut [u8]>,
        waiters: CapacityWaiters,
    ) -> io::Result<Self> {
        let (mut stacks, mut idle) = (Vec::new(), Vec::new());
        reserve_touched(&mut idle, count)?;
        match region {
            Some(region) => stack::place(region, size, count, &mut stacks)?,
            None => stack::map(size, count, &mut stacks)?,
        }
        for stack in stacks.iter_mut() {
            stack::touch(stack)?;
        }
        let class = Self::new(size, Growth::Fixed(waiters));
        class.idle.replace(idle.into());
        class.add(stacks);
        Ok(class)
    }

    pub(super) fn grow(&self) -> io::Result<()> {
        let count = self.total.get().min(MAX_BATCH).min(MAX_BATCH_BYTES / self.size).max(1);
        let in_use = self.total.get() - self.idle.borrow().len();
        self.idle.borrow_mut().try_reserve(in_use + count)?;
        self.stacks_by_id.borrow_mut().try_reserve(count)?;
        let mut stacks = Vec::new();
        stacks.try_reserve(count)?;
        let mapped = stack::map(self.size, count, &mut stacks);
        if stacks.is_empty() {
            return mapped;
        }
        self.add(stacks);
        Ok(())
    }

    fn add(&self, stacks: Vec<Stack>) {
        let (mut idle, mut stacks_by_id) = (self.idle.borrow_mut(), self.stacks_by_id.borrow_mut());
        for counter in [&self.total, &self.cold, &self.unused] {
            counter.set(counter.get() + stacks.len());
        }
        for stack in stacks {
            stacks_by_id.push((stack::extent(&stack), 0));
            idle.push_front(PooledStack { stack, id: StackId(stacks_by_id.len() - 1) });
        }
    }

    #[inline]
    pub(super) fn has_spare(&self) -> bool {
        self.reserved.get() < self.total.get()
    }

    #[inline]
    pub(super) fn reserve(&self) {
        self.reserved.set(self.reserved.get() + 1);
        self.peak.set(self.peak.get().max(self.reserved.get()));
    }

    #[inline]
    pub(super) fn release(&self) {
        self.reserved.set(self.reserved.get() - 1);
        match &self.growth {
            Growth::Growing(has_surplus) if self.has_surplus() => has_surplus.set(true),
            Growth::Fixed(waiters) if self.has_spare() => waiters.notify_one(self.size),
            _ => {}
        }
    }

    #[inline]
    pub(super) fn take(&self) -> PooledStack {
        let mut idle = self.idle.borrow_mut();
        let stack = idle.pop_back().expect("a reservation is backed by a stack");
        self.cold.set(self.cold.get().min(idle.len()));
        self.unused.set(self.unused.get().min(idle.len()));
        stack
    }

    #[inline]
    pub(super) fn give_back(&self, stack: PooledStack) {
        self.idle.borrow_mut().push_back(stack);
    }

    pub(super) fn forget_leaked(&self) {
        self.total.set(self.total.get() - 1);
    }

    #[inline]
    pub(super) fn has_surplus(&self) -> bool {
        self.idle.borrow().len() - self.cold.get() > KEPT_WARM
    }

    pub(super) fn begin_idle_period(&self) {
        self.unused.set(self.idle.borrow().len());
    }

    /// Gives back the memory of the warm stack that has been idle longest, if it has stayed unused.
    pub(super) fn trim_one(&self) -> bool {
        if !self.has_surplus() || self.cold.get() >= self.unused.get() {
            return false;
        }
        let PooledStack { stack, id } = &mut self.idle.borrow_mut()[self.cold.get()];
        let (extent, mark) = &mut self.stacks_by_id.borrow_mut()[id.0];
        *mark = extent.high_water().max(*mark);
        stack::discard(stack, self.size);
        *extent = stack::extent(stack);
        self.cold.set(self.cold.get() + 1);
        true
    }

    pub(super) fn usage(&self) -> Usage {
        let limit = matches!(self.growth, Growth::Fixed(_)).then(|| self.total.get());
        Usage { in_use: self.reserved.get(), peak: self.peak.get(), limit }
    }

    pub(super) fn high_waters(&self) -> Vec<usize> {
        self.stacks_by_id
            .borrow()
            .iter()
            .map(|(extent, mark)| extent.high_water().max(*mark))
            .collect()
    }
}
