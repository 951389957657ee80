//! Which worker has what, and which are idle: placement, stealing, and the handshake for sleep.
//!
//! No work is left waiting while a worker sleeps. A pusher adds work under a backlog's lock and then
//! looks for idle workers; a worker says that it is idle and then looks under every backlog's lock.
//! Work placed on an idle worker is left to it, so that it is not taken back while that wakes up.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use super::backlog::{LocalQueue, Origin, Pick};
use crate::sched::{Notify, Priority, QueueError};
use crate::sys::sync::{AtomicBool, AtomicUsize, fence};

pub(super) struct Stealer<T, B> {
    pub(super) workers: Box<[CachePadded<WorkerState<T, B>>]>,
    idle: AtomicUsize,
    /// Spreads placements among equally loaded workers.
    rotation: CachePadded<AtomicUsize>,
    /// For each priority: whether a sender waits for room, and where.
    room: [(AtomicBool, Notify); Priority::LEVELS],
}

pub(super) struct WorkerState<T, B> {
    pub(super) backlog: LocalQueue<T>,
    /// Has the worker look at the board.
    bell: B,
    /// Its living tasks, as it last said.
    pub(super) tasks: AtomicUsize,
    is_idle: AtomicBool,
    /// It is idle, and has been called to steal.
    is_called: AtomicBool,
}

impl<T, B: Fn()> Stealer<T, B> {
    pub(super) fn new(workers: impl IntoIterator<Item = (LocalQueue<T>, B)>) -> Self {
        let worker = |(backlog, bell)| {
            let (tasks, is_idle, is_called) = Default::default();
            CachePadded::new(WorkerState { backlog, bell, tasks, is_idle, is_called })
        };
        let (idle, rotation, room) = Default::default();
        Self { workers: workers.into_iter().map(worker).collect(), idle, rotation, room }
    }

    /// Places work on the least loaded worker that has room.
    pub(super) fn place(&self, priority: Priority, mut work: T) -> Result<(), (QueueError, T)> {
        let (count, first) = (self.workers.len(), self.rotation.fetch_add(1, Relaxed));
        let rotated = |start: usize| (0..count).map(move |offset| (start % count + offset) % count);
        let load = |&index: &usize| {
            let worker = &self.workers[index];
            (worker.tasks.load(Relaxed) + worker.backlog.len(), !worker.is_idle.load(Relaxed))
        };
        for index in rotated(rotated(first).min_by_key(load).unwrap_or(0)) {
            match self.push(index, priority, Origin::Placed, work) {
                Err((QueueError::WouldBlock, refused)) => work = refused,
                pushed => return pushed,
            }
        }
        Err((QueueError::WouldBlock, work))
    }

    /// Work of its own origin is pushed by the worker itself, which needs no bell.
    #[inline]
    pub(super) fn push(
        &self,
        index: usize,
        priority: Priority,
        origin: Origin,
        work: T,
    ) -> Result<(), (QueueError, T)> {
        let worker = &self.workers[index];
        worker.backlog.push(priority, origin, work)?;
        if !worker.is_idle.load(SeqCst) {
            self.call_thief();
        }
        if origin == Origin::Placed {
            (worker.bell)();
        }
        Ok(())
    }

    #[inline]
    pub(super) fn take(
        &self,
        index: usize,
        priority: Priority,
        pick: Pick,
        fits: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let work = self.workers[index].backlog.take(priority, pick, fits)?;
        let (is_wanted, waiters) = &self.room[usize::from(priority.level())];
        if is_wanted.load(Relaxed) && is_wanted.swap(false, Relaxed) {
            waiters.pass();
            // The next must not depend on how soon that one runs.
            is_wanted.fetch_or(waiters.has_waiters(), Relaxed);
        }
        Some(work)
    }

    /// Finds work for a worker that has nothing to run. If there is none, the worker counts as idle
    /// until it says that it is [`busy`](Self::busy), and its bell will be rung.
    #[inline]
    pub(super) fn find(
        &self,
        me: usize,
        fits: impl Fn(&T) -> bool + Copy,
    ) -> Option<(Priority, T)> {
        let worker = &self.workers[me];
        if !worker.is_idle.load(Relaxed)
            && let Some(found) = self.search(me, fits)
        {
            return Some(found);
        }
        worker.is_called.store(false, SeqCst);
        if !worker.is_idle.swap(true, SeqCst) {
            self.idle.fetch_add(1, SeqCst);
        }
        fence(SeqCst);
        self.workers.iter().for_each(|worker| worker.backlog.synchronise());
        let found = self.search(me, fits);
        // Work that does not fit here must not be left to this worker.
        if found.is_some() || worker.backlog.top().is_some() {
            self.busy(me);
        }
        found
    }

    /// The worker's own most urgent work, or else the most urgent that a busy worker has.
    #[inline]
    fn search(&self, me: usize, fits: impl Fn(&T) -> bool + Copy) -> Option<(Priority, T)> {
        let down_from = |top: Option<Priority>| {
            Priority::all().rev().filter(move |&priority| Some(priority) <= top)
        };
        let mut own = down_from(self.workers[me].backlog.top());
        own.find_map(|priority| Some((priority, self.take(me, priority, Pick::Hottest, fits)?)))
            .or_else(|| {
                let victims = || {
                    (0..self.workers.len())
                        .filter(|&index| index != me && !self.workers[index].is_idle.load(SeqCst))
                };
                down_from(victims().filter_map(|index| self.workers[index].backlog.top()).max())
                    .find_map(|priority| {
                        let mut stocked = victims()
                            .filter(|&index| self.workers[index].backlog.top() >= Some(priority));
                        Some((
                            priority,
                            stocked.find_map(|index| {
                                self.take(index, priority, Pick::Oldest(Origin::Placed), fits)
                            })?,
                        ))
                    })
            })
    }

    /// Says that a worker has something to run, and has an idle one take what is left anywhere.
    #[inline]
    pub(super) fn busy(&self, me: usize) {
        let worker = &self.workers[me];
        if worker.is_idle.load(Relaxed) {
            worker.is_idle.store(false, SeqCst);
            self.idle.fetch_sub(1, SeqCst);
            fence(SeqCst);
            // This worker may have been the one that was called for another's work.
            self.workers.iter().for_each(|worker| worker.backlog.synchronise());
            if self
                .workers
                .iter()
                .any(|worker| worker.backlog.top().is_some() && !worker.is_idle.load(SeqCst))
            {
                self.call_thief();
            }
        }
    }

    #[inline]
    fn call_thief(&self) {
        if self.idle.load(SeqCst) > 0 {
            let mut idle = self.workers.iter().filter(|worker| worker.is_idle.load(SeqCst));
            idle.find(|worker| !worker.is_called.swap(true, SeqCst))
                .inspect(|worker| (worker.bell)());
        }
    }

    pub(super) fn room(&self, priority: Priority) -> &Notify {
        &self.room[usize::from(priority.level())].1
    }

    /// Has the [`room`](Self::room) passed at the next take. False if there is room now.
    pub(super) fn ask_for_room(&self, priority: Priority) -> bool {
        self.room[usize::from(priority.level())].0.store(true, Relaxed);
        self.workers.iter().all(|worker| worker.backlog.is_full(priority))
    }

    /// Refuses new work. Each worker must then empty its own backlog.
    pub(super) fn close(&self) {
        self.workers.iter().for_each(|worker| worker.backlog.close());
        self.room.iter().for_each(|(_, waiters)| waiters.pass_to_all());
    }
}
