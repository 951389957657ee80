//! Wait records: lists of wakers, linked by index through one slab.

use std::collections::VecDeque;
use std::io;
use std::task::Waker;

use rustc_hash::FxHashSet;
use slab::Slab;

use super::limits::touched_slab;
use crate::sys::reserve_touched;

/// Names one record. A record is freed as it fires, so a key that is not found has fired.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WaitKey {
    index: usize,
    serial: u64,
}

/// The waiters of one direction of one descriptor, oldest first.
#[derive(Default)]
pub(super) struct WaitList {
    ends: Option<(usize, usize)>,
}

impl WaitList {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.ends.is_none()
    }
}

/// Whose a record is. Only a future has a key, as poll-style calls have nowhere to keep one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Future {
        serial: u64,
    },
    /// A task that found the list empty, and so stays at its head.
    FirstTask,
    LaterTask {
        list: usize,
    },
    Foreign,
}

pub(super) struct Record {
    waker: Waker,
    owner: Owner,
    prev: Option<usize>,
    next: Option<usize>,
}

#[derive(Default)]
pub(super) struct Waiters {
    records: Slab<Record>,
    /// Wakers to wake once the table is unlocked.
    fired: VecDeque<Waker>,
    /// The list and the waker's address of each [`Owner::LaterTask`].
    later_tasks: FxHashSet<(usize, usize)>,
}

/// How many wakers of other executors one list keeps for poll-style calls, which never say that
/// they gave up.
const FOREIGN_POLLERS: usize = 32;

impl Waiters {
    /// With touched room for `waits` records.
    pub(super) fn touched(waits: usize) -> io::Result<Self> {
        let filler = || Record {
            waker: Waker::noop().clone(),
            owner: Owner::Foreign,
            prev: None,
            next: None,
        };
        let mut fired = Vec::new();
        reserve_touched(&mut fired, 2 * waits)?;
        // A set that is at most half full clears its tombstones in place.
        let mut later_tasks = FxHashSet::default();
        later_tasks.try_reserve(2 * waits + 2)?;
        later_tasks.extend((0..later_tasks.capacity()).map(|list| (list, 0)));
        later_tasks.clear();
        Ok(Self { records: touched_slab(waits, filler)?, fired: fired.into(), later_tasks })
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub(super) fn push(&mut self, list: &mut WaitList, waker: Waker, serial: u64) -> WaitKey {
        WaitKey { index: self.link(list, waker, Owner::Future { serial }), serial }
    }

    /// Adds a record that stays until it fires, unless the task of `waker` has one. `number` is one
    /// that no other list has.
    #[inline]
    pub(super) fn push_task(&mut self, list: &mut WaitList, number: usize, waker: Waker) {
        let Some((first, _)) = list.ends else {
            self.link(list, waker, Owner::FirstTask);
            return;
        };
        let first = &self.records[first];
        let is_first = first.owner == Owner::FirstTask && first.waker.will_wake(&waker);
        if !is_first && self.later_tasks.insert((number, waker.data().addr())) {
            self.link(list, waker, Owner::LaterTask { list: number });
        }
    }

    /// As [`push_task`](Self::push_task), for another executor's waker, which is given back if it has
    /// a record. Those hold resources, so the oldest is fired to make room.
    pub(super) fn push_foreign(&mut self, list: &mut WaitList, waker: Waker) -> Option<Waker> {
        let (mut oldest, mut count) = (None, 0);
        let indices =
            std::iter::successors(list.ends.map(|ends| ends.0), |&index| self.records[index].next);
        for index in indices.filter(|&index| self.records[index].owner == Owner::Foreign) {
            if self.records[index].waker.will_wake(&waker) {
                return Some(waker);
            }
            oldest.get_or_insert(index);
            count += 1;
        }
        if let Some(oldest) = oldest.filter(|_| count >= FOREIGN_POLLERS) {
            let evicted = self.unlink(list, oldest);
            self.fired.push_back(evicted);
        }
        self.link(list, waker, Owner::Foreign);
        None
    }

    #[inline]
    pub(super) fn is_waiting(&self, key: WaitKey) -> bool {
        self.records
            .get(key.index)
            .is_some_and(|record| record.owner == Owner::Future { serial: key.serial })
    }

    pub(super) fn will_wake(&self, key: WaitKey, waker: &Waker) -> bool {
        self.is_waiting(key) && self.records[key.index].waker.will_wake(waker)
    }

    /// Removes a record of `list` that has not fired.
    #[inline]
    pub(super) fn cancel(&mut self, list: &mut WaitList, key: WaitKey) -> Option<Waker> {
        self.is_waiting(key).then(|| self.unlink(list, key.index))
    }

    #[inline]
    pub(super) fn fire_all(&mut self, list: &mut WaitList) {
        while let Some((first, _)) = list.ends {
            let waker = self.unlink(list, first);
            self.fired.push_back(waker);
        }
    }

    pub(super) fn has_fired(&self) -> bool {
        !self.fired.is_empty()
    }

    /// The next waker to wake, and whether it is the last.
    #[inline]
    pub(super) fn next_fired(&mut self) -> Option<(Waker, bool)> {
        self.fired.pop_front().map(|waker| (waker, self.fired.is_empty()))
    }

    #[inline]
    fn link(&mut self, list: &mut WaitList, waker: Waker, owner: Owner) -> usize {
        let prev = list.ends.map(|(_, last)| last);
        let index = self.records.insert(Record { waker, owner, prev, next: None });
        // Firing must need no memory.
        self.fired.reserve(self.records.len());
        if let Some(prev) = prev {
            self.records[prev].next = Some(index);
        }
        list.ends = Some((list.ends.map_or(index, |(first, _)| first), index));
        index
    }

    #[inline]
    fn unlink(&mut self, list: &mut WaitList, index: usize) -> Waker {
        let Record { waker, owner, prev, next } = self.records.remove(index);
        if let Owner::LaterTask { list } = owner {
            self.later_tasks.remove(&(list, waker.data().addr()));
        }
        let (mut first, mut last) = list.ends.unzip();
        match prev {
            Some(prev) => self.records[prev].next = next,
            None => first = next,
        }
        match next {
            Some(next) => self.records[next].prev = prev,
            None => last = prev,
        }
        list.ends = first.zip(last);
        waker
    }
}
