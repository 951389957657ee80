//! How often a worker with a long backlog leaves its newest work for its oldest.
//!
//! The oldest work may be a large subtree. To open one at every turn would walk the tree breadth
//! first, and fill the backlog. So the next waits until the last has left the backlog no longer than
//! it was. A chain of spawns that forks never does, so that wait has a limit. The limit multiplies
//! with what was left behind, so the backlog grows only with the logarithm of time.

use std::cell::Cell;

/// In routine turns, of about 100 µs.
const FIRST_PATIENCE: u64 = 64;

pub(super) struct FairnessTick {
    last: Cell<Option<Detour>>,
    patience: Cell<u64>,
}

#[derive(Clone, Copy)]
struct Detour {
    /// The backlog's length when it began.
    from: usize,
    /// Its first task has been polled, so the backlog shows what that spawned.
    has_run: bool,
    turns: u64,
}

impl FairnessTick {
    pub(super) fn new() -> Self {
        Self { last: Cell::new(None), patience: Cell::new(FIRST_PATIENCE) }
    }

    /// Follows the backlog's `len`. `is_settled` says whether all that was taken has been polled.
    #[inline]
    pub(super) fn observe(&self, len: usize, is_settled: impl FnOnce() -> bool) {
        if let Some(last) = self.last.get()
            && (len < last.from || !last.has_run)
            && is_settled()
        {
            self.last.set((len >= last.from).then_some(Detour { has_run: true, ..last }));
        }
    }

    /// Counts a routine turn, and says whether it is for the oldest work.
    pub(super) fn try_begin(&self, len: usize, is_short: bool) -> bool {
        match self.last.get() {
            _ if is_short => self.patience.set(FIRST_PATIENCE),
            Some(last) if len > last.from || !last.has_run => {
                if last.turns < self.patience.get() {
                    self.last.set(Some(Detour { turns: last.turns + 1, ..last }));
                    return false;
                }
                let growth = len.saturating_sub(last.from) as u64;
                self.patience.update(|turns| turns.saturating_mul(1 + growth));
            }
            _ => {}
        }
        self.last.set(Some(Detour { from: len, has_run: false, turns: 0 }));
        true
    }
}
