//! How often a worker with a long local queue takes its oldest work instead of its newest.
//!
//! LIFO order keeps a tree of tasks small, but would starve old work. So between batches the worker
//! gets a fairness tick, much as tokio's does for its global queue. The oldest work may be a large
//! subtree, though, and to open one at every tick would walk the tree breadth first and fill the
//! queue. So another is opened only once the queue is back to the length that it had before the last.
//! If tasks keep spawning several more, it never shrinks that far, so the wait has a limit. Each time
//! that is reached it is multiplied by the queue's growth, so the queue grows only with the logarithm
//! of time.

use std::cell::Cell;

/// In ticks, which are about 100 µs apart.
const FIRST_LIMIT: u64 = 64;

pub(super) struct FairnessTick {
    last: Cell<Option<Subtree>>,
    limit: Cell<u64>,
}

/// Old work that has been taken, and all that it spawns.
#[derive(Clone, Copy)]
struct Subtree {
    /// The queue's length when it was opened.
    len_before: usize,
    /// Its first task has been polled, so the queue shows what that spawned.
    has_run: bool,
    ticks: u64,
}

impl FairnessTick {
    pub(super) fn new() -> Self {
        Self { last: Cell::new(None), limit: Cell::new(FIRST_LIMIT) }
    }

    /// Follows the queue's `len`. `has_all_started` says whether all that was taken has been polled.
    #[inline]
    pub(super) fn observe(&self, len: usize, has_all_started: impl FnOnce() -> bool) {
        if let Some(last) = self.last.get()
            && (len < last.len_before || !last.has_run)
            && has_all_started()
        {
            self.last.set((len >= last.len_before).then_some(Subtree { has_run: true, ..last }));
        }
    }

    /// Counts a tick, and says whether it is for the oldest work.
    pub(super) fn tick(&self, len: usize, is_short: bool) -> bool {
        match self.last.get() {
            _ if is_short => self.limit.set(FIRST_LIMIT),
            Some(last) if len > last.len_before || !last.has_run => {
                if last.ticks < self.limit.get() {
                    self.last.set(Some(Subtree { ticks: last.ticks + 1, ..last }));
                    return false;
                }
                let growth = len.saturating_sub(last.len_before) as u64;
                self.limit.update(|ticks| ticks.saturating_mul(1 + growth));
            }
            _ => {}
        }
        self.last.set(Some(Subtree { len_before: len, has_run: false, ticks: 0 }));
        true
    }
}
