//! Jobs that wait for a thread, most urgent first.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::sched::Urgency;

/// A job's place in its queue. The least goes first, and no two are the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobKey(Reverse<Urgency>, u64);

/// Kept sorted. Jobs nearly always join at one end, and it allocates nothing once it has grown.
pub(super) struct JobQueue<T> {
    jobs: VecDeque<(JobKey, T)>,
    serial: u64,
}

impl<T> Default for JobQueue<T> {
    fn default() -> Self {
        Self { jobs: VecDeque::new(), serial: 0 }
    }
}

impl<T> JobQueue<T> {
    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    pub(super) fn push(&mut self, urgency: Urgency, job: T) -> JobKey {
        self.serial += 1;
        let key = JobKey(Reverse(urgency), self.serial);
        self.jobs.insert(self.jobs.partition_point(|(other, _)| *other < key), (key, job));
        key
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        self.jobs.pop_front().map(|(_, job)| job)
    }

    pub(super) fn remove(&mut self, key: JobKey) -> Option<T> {
        let index = self.jobs.binary_search_by_key(&key, |(key, _)| *key).ok()?;
        self.jobs.remove(index).map(|(_, job)| job)
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        std::mem::take(&mut self.jobs).into_iter().map(|(_, job)| job)
    }
}
