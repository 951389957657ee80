//! Limits: what can run out, how much of it is in use, and a scheduler that never grows.

use std::{fmt, io};

use super::blocks::SizeClass;
use super::header::{Header, Trailer};
use super::{CapacityWaiters, OwnedScheduler, Scheduler, Wait};

/// Something that a runtime has a limited amount of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource {
    /// Storage for tasks of any form.
    Tasks,
    /// Fiber stacks.
    Stacks,
    /// Storage for task-local values, and for the futures that step tasks wait on.
    Scratch,
}

/// A [fixed capacity](crate::runtime::Capacity) has no room. Nothing was started, and the runtime
/// goes on. As an [`io::Error`] it has the kind `OutOfMemory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exhausted {
    resource: Resource,
    bytes: usize,
    largest: usize,
}

impl Exhausted {
    pub(crate) fn new(resource: Resource, bytes: usize, largest: usize) -> Self {
        Self { resource, bytes: bytes.max(1), largest }
    }

    /// What ran out.
    pub fn resource(&self) -> Resource {
        self.resource
    }

    /// The size that was needed.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the capacity has nothing of that size at all, so that waiting would not help.
    pub fn is_too_large(&self) -> bool {
        self.bytes > self.largest
    }
}

impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource, bytes, largest } = *self;
        let name = match resource {
            Resource::Tasks => "tasks",
            Resource::Stacks => "stacks",
            Resource::Scratch => "scratch",
        };
        if largest == 0 {
            write!(f, "the fixed capacity has no {name}: add some with `Capacity::{name}`")
        } else if self.is_too_large() {
            write!(
                f,
                "the fixed capacity for {name} has sizes up to {largest} bytes, and {bytes} are needed"
            )
        } else {
            write!(f, "the fixed capacity for {name} of {bytes} bytes or more is all in use")
        }
    }
}

impl std::error::Error for Exhausted {}

impl From<Exhausted> for io::Error {
    fn from(error: Exhausted) -> Self {
        Self::new(io::ErrorKind::OutOfMemory, error)
    }
}

/// How much of one resource a runtime uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// How many are in use now.
    pub in_use: usize,
    /// The most that have been in use at once.
    pub peak: usize,
    /// How many there are, if the capacity is fixed.
    pub limit: Option<usize>,
}

/// The bytes that each task takes beside its block: its header, extras and place in the heap.
pub(crate) const BYTES_PER_SLOT: usize =
    size_of::<Header>() + size_of::<Trailer>() + super::heap::ENTRY_BYTES;

impl OwnedScheduler {
    /// Makes and touches all the memory that tasks will ever have. Both lists are as `BlockPool::fix`
    /// takes them.
    pub(crate) fn fix(
        &self,
        tasks: &[(SizeClass, usize)],
        scratch: &[(SizeClass, usize)],
        mut region: Option<&'static mut [u8]>,
    ) -> io::Result<()> {
        self.blocks.fix(tasks, region.as_mut())?;
        self.scratch.fix(scratch, region.as_mut())?;
        // One more for the future of `block_on`.
        let slots = tasks.iter().map(|&(_, count)| count).sum::<usize>() + 1;
        self.slots.prepare(self.leaked(), slots)?;
        self.ready.prepare(slots)?;
        let sizes = tasks.iter().map(|(class, _)| class.bytes());
        self.room.replace(Some(CapacityWaiters::new(sizes, &Wait::Capacity)));
        Ok(())
    }
}

impl Scheduler {
    /// Why a task of `bytes` could not be spawned now, if it could not.
    pub(crate) fn shortage(&self, bytes: usize) -> Option<Exhausted> {
        let is_short = self.room.borrow().is_some() && self.blocks.largest(true) < bytes.max(1);
        is_short.then(|| Exhausted::new(Resource::Tasks, bytes, self.blocks.largest(false)))
    }

    /// Where producers wait for task storage.
    #[inline]
    pub(crate) fn room(&self) -> Option<CapacityWaiters> {
        self.room.borrow().clone()
    }

    /// Wakes a producer whose task would fit now.
    #[inline(never)]
    pub(crate) fn offer_room(&self) {
        if let (Some(room), largest @ 1..) = (self.room(), self.blocks.largest(true)) {
            room.offer(largest);
        }
    }

    /// Of task storage and of scratch, by size.
    pub(crate) fn usage(&self) -> [Vec<(usize, Usage)>; 2] {
        [self.blocks.usage(), self.scratch.usage()]
    }
}
