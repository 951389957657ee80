//! Jobs that wait for a thread, most urgent first.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::sched::{Priority, Scheduler, Time};

/// How soon a job should start. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Urgency(Reverse<Priority>, Time);

impl Urgency {
    /// That of the running task: its priority, and then its deadline.
    pub(super) fn current(sched: &Scheduler) -> Self {
        let of_task = sched.current().map(|task| (task.priority(), task.deadline().due()));
        let (priority, due) = of_task.unwrap_or((Priority::NORMAL, Time::NEVER));
        Self(Reverse(priority), due)
    }
}

/// A job's place in its queue. No two are the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(Urgency, u64);

/// Kept sorted. Jobs nearly always join at one end, and it allocates nothing once it has grown.
pub(super) struct Queue<T> {
    jobs: VecDeque<(Place, T)>,
    serial: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { jobs: VecDeque::new(), serial: 0 }
    }
}

impl<T> Queue<T> {
    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    pub(super) fn push(&mut self, urgency: Urgency, job: T) -> Place {
        self.serial += 1;
        let place = Place(urgency, self.serial);
        self.jobs.insert(self.jobs.partition_point(|(other, _)| *other < place), (place, job));
        place
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        self.jobs.pop_front().map(|(_, job)| job)
    }

    pub(super) fn remove(&mut self, place: Place) -> Option<T> {
        let index = self.jobs.binary_search_by_key(&place, |(place, _)| *place).ok()?;
        self.jobs.remove(index).map(|(_, job)| job)
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        std::mem::take(&mut self.jobs).into_iter().map(|(_, job)| job)
    }
}
