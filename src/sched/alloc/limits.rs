//! What can run out, and how much of it is in use.

use std::{fmt, io};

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
