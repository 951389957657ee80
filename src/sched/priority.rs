//! The eight priority levels.

use std::fmt;

/// How urgent a task is. A greater priority always runs before a lesser one.
///
/// There are eight levels, 0 to 7. Five have names, and [`Priority::new`] gives any of them.
///
/// ```
/// use onbeat::Priority;
///
/// assert!(Priority::HIGH > Priority::NORMAL);
/// assert_eq!(Priority::new(7), Some(Priority::HIGHEST));
/// assert_eq!(Priority::new(8), None);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Priority(u8);

impl Priority {
    /// The number of levels.
    pub const LEVELS: usize = 8;

    /// Level 0.
    pub const LOWEST: Self = Self(0);
    /// Level 1.
    pub const LOW: Self = Self(1);
    /// Level 3: the priority of `block_on`'s future, and of tasks spawned from outside any task.
    pub const NORMAL: Self = Self(3);
    /// Level 5.
    pub const HIGH: Self = Self(5);
    /// Level 7.
    pub const HIGHEST: Self = Self(7);

    /// The priority of `level`, or `None` if that is above 7.
    pub const fn new(level: u8) -> Option<Self> {
        if level <= Self::HIGHEST.0 { Some(Self(level)) } else { None }
    }

    /// This priority's level, from 0 to 7.
    pub const fn level(self) -> u8 {
        self.0
    }

    /// All of them, from the least urgent.
    #[inline]
    pub(crate) fn all() -> impl DoubleEndedIterator<Item = Self> {
        (0..Self::LEVELS as u8).map(Self)
    }

    /// The priority in the low three bits of `bits`.
    #[inline]
    pub(crate) const fn from_bits(bits: u8) -> Self {
        Self(bits & Self::HIGHEST.0)
    }
}

impl Default for Priority {
    fn default() -> Self {
        Self::NORMAL
    }
}

impl fmt::Debug for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::LOWEST => f.pad("LOWEST"),
            Self::LOW => f.pad("LOW"),
            Self::NORMAL => f.pad("NORMAL"),
            Self::HIGH => f.pad("HIGH"),
            Self::HIGHEST => f.pad("HIGHEST"),
            Self(level) => write!(f, "Priority({level})"),
        }
    }
}
