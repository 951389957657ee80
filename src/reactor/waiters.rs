//! Wait records: lists of wakers, linked by index through one slab.

use std::collections::VecDeque;
use std::io;
use std::task::Waker;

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

pub(super) struct Record {
    waker: Waker,
    /// `None` for a record that nobody has the key of.
    serial: Option<u64>,
    prev: Option<usize>,
    next: Option<usize>,
}

#[derive(Default)]
pub(super) struct Waiters {
    records: Slab<Record>,
    /// Wakers to wake once the table is unlocked.
    fired: VecDeque<Waker>,
}

/// How many wakers of other executors one list keeps for poll-style calls, which never say that
/// they gave up.
const FOREIGN_POLLERS: usize = 32;

impl Waiters {
    /// With touched room for `waits` records.
    pub(super) fn touched(waits: usize) -> io::Result<Self> {
        let filler =
            || Record { waker: Waker::noop().clone(), serial: None, prev: None, next: None };
        let mut fired = Vec::new();
        reserve_touched(&mut fired, 2 * waits)?;
        Ok(Self { records: touched_slab(waits, filler)?, fired: fired.into() })
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub(super) fn push(&mut self, list: &mut WaitList, waker: Waker, serial: u64) -> WaitKey {
        WaitKey { index: self.link(list, waker, Some(serial)), serial }
    }

    /// Adds a record that stays until it fires, unless `waker` has one; then gives it back. Task
    /// wakers are few and hold nothing. Of the others, the oldest is fired to make room.
    pub(super) fn push_keyless(
        &mut self,
        list: &mut WaitList,
        waker: Waker,
        is_task: fn(&Waker) -> bool,
    ) -> Option<Waker> {
        let (mut oldest_foreign, mut foreign) = (None, 0);
        let indices =
            std::iter::successors(list.ends.map(|ends| ends.0), |&index| self.records[index].next);
        for (index, record) in indices.map(|index| (index, &self.records[index])) {
            if record.serial.is_none() && record.waker.will_wake(&waker) {
                return Some(waker);
            }
            if record.serial.is_none() && !is_task(&record.waker) {
                oldest_foreign.get_or_insert(index);
                foreign += 1;
            }
        }
        if let Some(oldest) = oldest_foreign.filter(|_| foreign >= FOREIGN_POLLERS) {
            let evicted = self.unlink(list, oldest);
            self.fired.push_back(evicted);
        }
        self.link(list, waker, None);
        None
    }

    #[inline]
    pub(super) fn is_waiting(&self, key: WaitKey) -> bool {
        self.records.get(key.index).is_some_and(|record| record.serial == Some(key.serial))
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
    fn link(&mut self, list: &mut WaitList, waker: Waker, serial: Option<u64>) -> usize {
        let prev = list.ends.map(|(_, last)| last);
        let index = self.records.insert(Record { waker, serial, prev, next: None });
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
        let Record { waker, prev, next, .. } = self.records.remove(index);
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
