//! The three ways to write a task, and the root.

use std::fmt;

/// How a task was written.
// The values are the top bits of a header's flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// A future.
    Async = 0,
    /// A closure on its own stack.
    Fiber = 0x40,
    /// A step callback.
    Step = 0x80,
    /// The future of [`block_on`](crate::Runtime::block_on).
    Root = 0xc0,
}

impl Form {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Async => "async task",
            Self::Fiber => "fiber",
            Self::Step => "step task",
            Self::Root => "block_on",
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.noun())
    }
}
