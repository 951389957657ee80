//! The work that has been placed on one worker and has not started.
//!
//! What the worker's own tasks spawn is taken newest first, which walks a tree of tasks depth first
//! and keeps it small. Thieves take the oldest, which is the largest subtree. What other threads
//! place here is taken in order of arrival.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use crate::sched::Priority;
use crate::util::QueueError;
use crate::util::sync::{AtomicUsize, Mutex, MutexGuard};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// Spawned by a task of this worker.
    Local = 0,
    /// Placed here by another thread.
    Remote = 1,
}

/// Which work of a priority to take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pick {
    /// The worker's own newest, or else the oldest that was placed.
    Next,
    /// The oldest of this origin, or else of the other.
    Oldest(Origin),
    /// What is next in this origin's own order, or else in the other's.
    NextOf(Origin),
}

pub(super) struct LocalQueue<T> {
    queues: Mutex<Queues<T>>,
    /// For each priority.
    capacity: usize,
    /// The length, above a bit for each priority that has work. It is written under the lock.
    summary: AtomicUsize,
}

struct Queues<T> {
    /// By priority and origin.
    levels: [[VecDeque<T>; 2]; Priority::LEVELS],
    is_closed: bool,
}

const ONE: usize = 1 << Priority::LEVELS;

impl<T> LocalQueue<T> {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            queues: Mutex::new(Queues { levels: Default::default(), is_closed: false }),
            capacity,
            summary: AtomicUsize::new(0),
        }
    }

    /// Makes room for all that it can hold, which `reserve` touches.
    pub(super) fn preallocate(
        &self,
        reserve: impl Fn(usize) -> io::Result<Vec<T>>,
    ) -> io::Result<()> {
        for queue in self.lock().levels.iter_mut().flatten() {
            *queue = reserve(self.capacity)?.into();
        }
        Ok(())
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, Queues<T>> {
        self.queues.lock()
    }

    /// Without the lock, so it may be stale.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.summary.load(Relaxed) / ONE
    }

    /// Whether it holds under a quarter of what one priority may. Without the lock, so it may be
    /// stale.
    pub(super) fn is_short(&self) -> bool {
        self.len() < self.capacity / 4
    }

    /// The priority of the most urgent work. Without the lock, so it may be stale.
    #[inline]
    pub(super) fn top(&self) -> Option<Priority> {
        (self.summary.load(Relaxed) % ONE)
            .checked_ilog2()
            .map(|level| Priority::from_bits(level as u8))
    }

    /// The priority of the least urgent work. Without the lock, so it may be stale.
    pub(super) fn bottom(&self) -> Option<Priority> {
        let levels = self.summary.load(Relaxed) % ONE;
        (levels != 0).then(|| Priority::from_bits(levels.trailing_zeros() as u8))
    }

    /// Orders the caller with every push and take: what it wrote before is seen by later ones, and
    /// it sees earlier ones.
    pub(super) fn synchronise(&self) {
        drop(self.lock());
    }

    /// Whether a push would be told to come back later.
    pub(super) fn is_full(&self, priority: Priority) -> bool {
        let queues = self.lock();
        let [local, remote] = &queues.levels[usize::from(priority.level())];
        !queues.is_closed && local.len() + remote.len() == self.capacity
    }

    #[inline]
    pub(super) fn push(
        &self,
        priority: Priority,
        origin: Origin,
        work: T,
    ) -> Result<(), (QueueError, T)> {
        let mut queues = self.lock();
        if queues.is_closed {
            return Err((QueueError::Closed, work));
        }
        let level = &mut queues.levels[usize::from(priority.level())];
        if level[0].len() + level[1].len() == self.capacity {
            return Err((QueueError::WouldBlock, work));
        }
        level[origin as usize].push_back(work);
        self.summary.store((self.summary.load(Relaxed) + ONE) | 1 << priority.level(), Relaxed);
        Ok(())
    }

    /// Takes work of `priority`, if there is some and it `fits`. That must not be user code.
    #[inline]
    pub(super) fn take(
        &self,
        priority: Priority,
        pick: Pick,
        fits: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let mut queues = self.lock();
        let [local, remote] = &mut queues.levels[usize::from(priority.level())];
        let fits = |work: &mut T| fits(work);
        let work = match pick {
            Pick::Next | Pick::NextOf(Origin::Local) => {
                local.pop_back_if(fits).or_else(|| remote.pop_front_if(fits))
            }
            Pick::NextOf(Origin::Remote) => {
                remote.pop_front_if(fits).or_else(|| local.pop_back_if(fits))
            }
            Pick::Oldest(Origin::Local) => {
                local.pop_front_if(fits).or_else(|| remote.pop_front_if(fits))
            }
            Pick::Oldest(Origin::Remote) => {
                remote.pop_front_if(fits).or_else(|| local.pop_front_if(fits))
            }
        }?;
        let emptied = usize::from(local.is_empty() && remote.is_empty()) << priority.level();
        self.summary.store((self.summary.load(Relaxed) - ONE) & !emptied, Relaxed);
        Some(work)
    }

    pub(super) fn close(&self) {
        self.lock().is_closed = true;
    }
}
