//! Work stealing, the placement of new work, and the handshake by which a worker parks.
//!
//! Only work that has not started is stolen, as a task never changes thread.
//!
//! No work is left waiting while a worker is parked. A pusher adds work under a local queue's lock,
//! and then checks for idle workers. A worker says that it is idle, and then checks under every local
//! queue's lock. Work placed on an idle worker is left to it, so that it is not stolen while that
//! wakes up.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use super::local_queue::{LocalQueue, Origin, Pick};
use crate::sched::Priority;
use crate::util::sync::{AtomicBool, AtomicUsize, fence};
use crate::util::{Notify, QueueError};

pub(super) struct Stealer<T, B> {
    pub(super) workers: Box<[CachePadded<WorkerState<T, B>>]>,
    idle: AtomicUsize,
    /// Spreads placements among equally loaded workers.
    rotation: CachePadded<AtomicUsize>,
    /// For each priority: whether a sender waits for room, and where.
    room: [(AtomicBool, Notify); Priority::LEVELS],
}

pub(super) struct WorkerState<T, B> {
    pub(super) local_queue: LocalQueue<T>,
    /// Wakes the worker, to search for work.
    unparker: B,
    /// How many live tasks it had when it last searched.
    pub(super) tasks: AtomicUsize,
    is_idle: AtomicBool,
    /// It is idle, and has been unparked to steal.
    is_unparked: AtomicBool,
}

impl<T, B: Fn()> Stealer<T, B> {
    pub(super) fn new(workers: impl IntoIterator<Item = (LocalQueue<T>, B)>) -> Self {
        let worker = |(local_queue, unparker)| {
            let (tasks, is_idle, is_unparked) = Default::default();
            CachePadded::new(WorkerState { local_queue, unparker, tasks, is_idle, is_unparked })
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
            (worker.tasks.load(Relaxed) + worker.local_queue.len(), !worker.is_idle.load(Relaxed))
        };
        for index in rotated(rotated(first).min_by_key(load).unwrap_or(0)) {
            match self.push(index, priority, Origin::Remote, work) {
                Err((QueueError::WouldBlock, refused)) => work = refused,
                pushed => return pushed,
            }
        }
        Err((QueueError::WouldBlock, work))
    }

    /// Local work is pushed by the worker itself, which need not be unparked.
    #[inline]
    pub(super) fn push(
        &self,
        index: usize,
        priority: Priority,
        origin: Origin,
        work: T,
    ) -> Result<(), (QueueError, T)> {
        let worker = &self.workers[index];
        worker.local_queue.push(priority, origin, work)?;
        if !worker.is_idle.load(SeqCst) {
            self.unpark_idle_worker();
        }
        if origin == Origin::Remote {
            (worker.unparker)();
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
        let work = self.workers[index].local_queue.take(priority, pick, fits)?;
        let (is_wanted, waiters) = &self.room[usize::from(priority.level())];
        if is_wanted.load(Relaxed) && is_wanted.swap(false, Relaxed) {
            waiters.notify_one();
            // If more senders wait, the next take must wake one even if this one has not run yet.
            is_wanted.fetch_or(waiters.has_waiters(), Relaxed);
        }
        Some(work)
    }

    /// Finds work for a worker that has nothing to run. If there is none, the worker counts as idle
    /// until it says that it is [busy](Self::set_busy), and will be unparked for new work.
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
        worker.is_unparked.store(false, SeqCst);
        if !worker.is_idle.swap(true, SeqCst) {
            self.idle.fetch_add(1, SeqCst);
        }
        fence(SeqCst);
        self.synchronise();
        let found = self.search(me, fits);
        // Work that does not fit here must not be left to this worker.
        if found.is_some() || worker.local_queue.top().is_some() {
            self.set_busy(me);
        }
        found
    }

    /// The worker's own most urgent work, or else the most urgent that a busy worker has.
    #[inline]
    fn search(&self, me: usize, fits: impl Fn(&T) -> bool + Copy) -> Option<(Priority, T)> {
        for priority in down_from(self.workers[me].local_queue.top()) {
            if let Some(work) = self.take(me, priority, Pick::Next, fits) {
                return Some((priority, work));
            }
        }
        self.steal(me, fits)
    }

    fn steal(&self, me: usize, fits: impl Fn(&T) -> bool + Copy) -> Option<(Priority, T)> {
        let is_victim = |&index: &usize| index != me && !self.workers[index].is_idle.load(SeqCst);
        let victims = || (0..self.workers.len()).filter(is_victim);
        let top_of = |index: usize| self.workers[index].local_queue.top();
        for priority in down_from(victims().filter_map(top_of).max()) {
            for victim in victims().filter(|&index| top_of(index) >= Some(priority)) {
                if let Some(work) = self.take(victim, priority, Pick::Oldest(Origin::Remote), fits)
                {
                    return Some((priority, work));
                }
            }
        }
        None
    }

    /// Orders the caller with every push and take, on every worker.
    fn synchronise(&self) {
        for worker in &self.workers {
            worker.local_queue.synchronise();
        }
    }

    /// Says that a worker has something to run, and has an idle one take what is left anywhere.
    #[inline]
    pub(super) fn set_busy(&self, me: usize) {
        let worker = &self.workers[me];
        if worker.is_idle.load(Relaxed) {
            worker.is_idle.store(false, SeqCst);
            self.idle.fetch_sub(1, SeqCst);
            fence(SeqCst);
            // This worker may have been the one that was unparked for another's work.
            self.synchronise();
            if self
                .workers
                .iter()
                .any(|worker| worker.local_queue.top().is_some() && !worker.is_idle.load(SeqCst))
            {
                self.unpark_idle_worker();
            }
        }
    }

    #[inline]
    fn unpark_idle_worker(&self) {
        if self.idle.load(SeqCst) > 0 {
            let mut idle = self.workers.iter().filter(|worker| worker.is_idle.load(SeqCst));
            if let Some(worker) = idle.find(|worker| !worker.is_unparked.swap(true, SeqCst)) {
                (worker.unparker)();
            }
        }
    }

    pub(super) fn room(&self, priority: Priority) -> &Notify {
        &self.room[usize::from(priority.level())].1
    }

    /// Asks for [`room`](Self::room) to be notified at the next take. False if there is room now.
    pub(super) fn subscribe_to_room(&self, priority: Priority) -> bool {
        self.room[usize::from(priority.level())].0.store(true, Relaxed);
        self.workers.iter().all(|worker| worker.local_queue.is_full(priority))
    }

    /// Refuses new work. Each worker must then empty its own local queue.
    pub(super) fn close(&self) {
        for worker in &self.workers {
            worker.local_queue.close();
        }
        for (_, waiters) in &self.room {
            waiters.notify_all();
        }
    }
}

/// The priorities from `top` downwards.
#[inline]
fn down_from(top: Option<Priority>) -> impl Iterator<Item = Priority> {
    Priority::all().rev().filter(move |&priority| Some(priority) <= top)
}
