//! Which worker has what, and which are idle: placement, stealing, and the handshake for sleep.
//!
//! No work is left waiting while a worker sleeps. A pusher adds work under a backlog's lock and then
//! looks for idle workers; a worker says that it is idle and then looks under every backlog's lock.
//! Work placed on an idle worker is left to it, so that it is not taken back while that wakes up.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use super::backlog::{Backlog, Origin, Pick};
use crate::sched::{Baton, Priority, Stall};
use crate::sys::sync::{AtomicBool, AtomicUsize, fence};

pub(super) struct Board<T, B> {
    pub(super) desks: Box<[CachePadded<Desk<T, B>>]>,
    idle: AtomicUsize,
    /// Spreads placements among equally loaded workers.
    rotation: CachePadded<AtomicUsize>,
    /// For each priority: whether a sender waits for room, and where.
    room: [(AtomicBool, Baton); Priority::LEVELS],
}

pub(super) struct Desk<T, B> {
    pub(super) backlog: Backlog<T>,
    /// Has the worker look at the board.
    bell: B,
    /// Its living tasks, as it last said.
    pub(super) tasks: AtomicUsize,
    is_idle: AtomicBool,
    /// It is idle, and has been called to steal.
    is_called: AtomicBool,
}

impl<T, B: Fn()> Board<T, B> {
    pub(super) fn new(workers: impl IntoIterator<Item = (Backlog<T>, B)>) -> Self {
        let desk = |(backlog, bell)| {
            let (tasks, is_idle, is_called) = Default::default();
            CachePadded::new(Desk { backlog, bell, tasks, is_idle, is_called })
        };
        let (idle, rotation, room) = Default::default();
        Self { desks: workers.into_iter().map(desk).collect(), idle, rotation, room }
    }

    /// Places work on the least loaded worker that has room.
    pub(super) fn place(&self, priority: Priority, mut work: T) -> Result<(), (Stall, T)> {
        let (count, first) = (self.desks.len(), self.rotation.fetch_add(1, Relaxed));
        let rotated = |start: usize| (0..count).map(move |offset| (start % count + offset) % count);
        let load = |&index: &usize| {
            let desk = &self.desks[index];
            (desk.tasks.load(Relaxed) + desk.backlog.len(), !desk.is_idle.load(Relaxed))
        };
        for index in rotated(rotated(first).min_by_key(load).unwrap_or(0)) {
            match self.push(index, priority, Origin::Placed, work) {
                Err((Stall::Later, refused)) => work = refused,
                pushed => return pushed,
            }
        }
        Err((Stall::Later, work))
    }

    /// Work of its own origin is pushed by the worker itself, which needs no bell.
    #[inline]
    pub(super) fn push(
        &self,
        index: usize,
        priority: Priority,
        origin: Origin,
        work: T,
    ) -> Result<(), (Stall, T)> {
        let desk = &self.desks[index];
        desk.backlog.push(priority, origin, work)?;
        if !desk.is_idle.load(SeqCst) {
            self.call_thief();
        }
        if origin == Origin::Placed {
            (desk.bell)();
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
        let work = self.desks[index].backlog.take(priority, pick, fits)?;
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
        let desk = &self.desks[me];
        if !desk.is_idle.load(Relaxed)
            && let Some(found) = self.search(me, fits)
        {
            return Some(found);
        }
        desk.is_called.store(false, SeqCst);
        if !desk.is_idle.swap(true, SeqCst) {
            self.idle.fetch_add(1, SeqCst);
        }
        fence(SeqCst);
        self.desks.iter().for_each(|desk| desk.backlog.synchronise());
        let found = self.search(me, fits);
        // Work that does not fit here must not be left to this worker.
        if found.is_some() || desk.backlog.top().is_some() {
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
        let mut own = down_from(self.desks[me].backlog.top());
        own.find_map(|priority| Some((priority, self.take(me, priority, Pick::Hottest, fits)?)))
            .or_else(|| {
                let victims = || {
                    (0..self.desks.len())
                        .filter(|&index| index != me && !self.desks[index].is_idle.load(SeqCst))
                };
                down_from(victims().filter_map(|index| self.desks[index].backlog.top()).max())
                    .find_map(|priority| {
                        let mut stocked = victims()
                            .filter(|&index| self.desks[index].backlog.top() >= Some(priority));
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
        let desk = &self.desks[me];
        if desk.is_idle.load(Relaxed) {
            desk.is_idle.store(false, SeqCst);
            self.idle.fetch_sub(1, SeqCst);
            fence(SeqCst);
            // This worker may have been the one that was called for another's work.
            self.desks.iter().for_each(|desk| desk.backlog.synchronise());
            if self
                .desks
                .iter()
                .any(|desk| desk.backlog.top().is_some() && !desk.is_idle.load(SeqCst))
            {
                self.call_thief();
            }
        }
    }

    #[inline]
    fn call_thief(&self) {
        if self.idle.load(SeqCst) > 0 {
            let mut idle = self.desks.iter().filter(|desk| desk.is_idle.load(SeqCst));
            idle.find(|desk| !desk.is_called.swap(true, SeqCst)).inspect(|desk| (desk.bell)());
        }
    }

    pub(super) fn room(&self, priority: Priority) -> &Baton {
        &self.room[usize::from(priority.level())].1
    }

    /// Has the [`room`](Self::room) passed at the next take. False if there is room now.
    pub(super) fn ask_for_room(&self, priority: Priority) -> bool {
        self.room[usize::from(priority.level())].0.store(true, Relaxed);
        self.desks.iter().all(|desk| desk.backlog.is_full(priority))
    }

    /// Refuses new work. Each worker must then empty its own backlog.
    pub(super) fn close(&self) {
        self.desks.iter().for_each(|desk| desk.backlog.close());
        self.room.iter().for_each(|(_, waiters)| waiters.pass_to_all());
    }
}
