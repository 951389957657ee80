//! Permits that have been granted to waiters that have yet to run.
//!
//! Such a waiter may be kept from running for long, so a more urgent task can *overtake* it, and
//! take its permits. They are pooled by class, and name no waiter. The woken waiters of a class
//! claim them in the order in which they run, and one that finds too few waits again, at the front
//! of its level.

use std::cell::Cell;

use crate::sched::{QueueClass, TimerClass};

const NORMAL: usize = QueueClass::NORMAL.timer_class().index();

pub(super) struct Grants {
    by_class: [Cell<usize>; TimerClass::COUNT],
    /// No class below this has any, other than the normal one. It can be too low.
    lowest: Cell<usize>,
}

impl Default for Grants {
    fn default() -> Self {
        Self { by_class: Default::default(), lowest: Cell::new(TimerClass::COUNT) }
    }
}

impl Grants {
    #[inline]
    pub(super) fn add(&self, class: QueueClass, amount: usize) {
        // With a constant class, the counter's address does not wait for a load.
        if class == QueueClass::NORMAL {
            return self.by_class[NORMAL].update(|granted| granted.saturating_add(amount));
        }
        let index = class.timer_class().index();
        self.by_class[index].update(|granted| granted.saturating_add(amount));
        self.lowest.update(|lowest| lowest.min(index));
    }

    /// Takes as much of `amount` as `class` still has, and returns that.
    #[inline]
    pub(super) fn claim(&self, class: QueueClass, amount: usize) -> usize {
        if class == QueueClass::NORMAL
            && let Some(rest) = self.by_class[NORMAL].get().checked_sub(amount)
        {
            self.by_class[NORMAL].set(rest);
            return amount;
        }
        self.take(class.timer_class().index(), amount)
    }

    #[inline(never)]
    fn take(&self, index: usize, amount: usize) -> usize {
        let granted = &self.by_class[index];
        let taken = amount.min(granted.get());
        granted.update(|granted| granted - taken);
        taken
    }

    /// Whether the classes below the index `end` may have any.
    #[inline]
    pub(super) fn may_have_any_below(&self, end: usize) -> bool {
        self.lowest.get() < end || NORMAL < end && self.by_class[NORMAL].get() > 0
    }

    /// How many the classes below the index `end` have.
    #[cold]
    pub(super) fn total_below(&self, end: usize) -> usize {
        let lowest = self.by_class.iter().position(|granted| granted.get() > 0);
        self.lowest.set(lowest.unwrap_or(TimerClass::COUNT));
        self.by_class[..end].iter().fold(0, |sum, granted| sum.saturating_add(granted.get()))
    }

    /// Takes up to `amount` from the classes below the index `end`, the least urgent first.
    #[cold]
    pub(super) fn take_below(&self, end: usize, amount: usize) -> usize {
        let wanted = amount.min(self.total_below(end));
        (0..end).fold(0, |taken, index| taken + self.take(index, wanted - taken))
    }
}
