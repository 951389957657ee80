//! The jobs of one pool, queued and running, and the rule for which may start.

use slab::Slab;

use crate::sched::{EdfHeap, Priority, Urgency};

/// How many jobs may run at once.
#[derive(Clone, Copy)]
pub(crate) struct JobLimit {
    /// A job waits while this many run that have its priority or a greater one.
    pub(crate) per_priority: usize,
    /// Whether less urgent jobs count too. Otherwise they cannot hold it up.
    pub(crate) is_total: bool,
}

/// Names a job while it is queued.
#[derive(Clone, Copy)]
pub(super) struct JobKey {
    index: usize,
    serial: u64,
}

struct Queued<T> {
    job: T,
    serial: u64,
    priority: Priority,
}

/// Most urgent first. It allocates nothing once it has grown.
pub(super) struct JobQueue<T> {
    limit: JobLimit,
    jobs: EdfHeap<Queued<T>>,
    /// How many of those have each priority.
    queued: [usize; Priority::LEVELS],
    /// The serial numbers of the running jobs, and the priorities of those that count.
    running: Slab<(u64, Option<Priority>)>,
    serial: u64,
}

impl<T> JobQueue<T> {
    pub(super) fn new(limit: JobLimit) -> Self {
        let (jobs, queued) = Default::default();
        Self { limit, jobs, queued, running: Slab::new(), serial: 0 }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.jobs.len() == 0 && self.running() == self.exempted()
    }

    /// How many of the running jobs are [exempt](Self::exempt).
    pub(super) fn exempted(&self) -> usize {
        self.running.iter().filter(|(_, (_, counted))| counted.is_none()).count()
    }

    pub(super) fn running(&self) -> usize {
        self.running.len()
    }

    /// Makes sure that starting this many jobs needs no memory.
    pub(super) fn reserve_running(&mut self, jobs: usize) {
        self.running.reserve(jobs.saturating_sub(self.running.len()));
    }

    /// How many running jobs a job of `priority` must count against the limit.
    fn rivals(&self, priority: Priority) -> usize {
        let least = if self.limit.is_total { Priority::LOWEST } else { priority };
        self.running.iter().filter(|(_, (_, counted))| *counted >= Some(least)).count()
    }

    /// How many queued jobs could start now, given the threads.
    pub(super) fn startable(&self) -> usize {
        let has_jobs = |priority: &Priority| self.queued[usize::from(priority.level())] > 0;
        Priority::all().rev().filter(has_jobs).fold(0, |started, priority| {
            let room = self.limit.per_priority.saturating_sub(self.rivals(priority) + started);
            started + room.min(self.queued[usize::from(priority.level())])
        })
    }

    pub(super) fn push(&mut self, urgency: Urgency, job: T) -> JobKey {
        self.serial += 1;
        let (priority, serial) = (urgency.priority(), self.serial);
        self.queued[usize::from(priority.level())] += 1;
        let index = self.jobs.push(Queued { job, serial, priority }, priority, urgency.due());
        JobKey { index, serial }
    }

    /// Takes a job that has not started.
    pub(super) fn remove(&mut self, key: JobKey) -> Option<T> {
        self.jobs.get(key.index).filter(|queued| queued.serial == key.serial)?;
        Some(self.take(key.index)?.job)
    }

    /// Takes the most urgent job, whatever the limit.
    pub(super) fn pop(&mut self) -> Option<T> {
        Some(self.take(self.jobs.first_key()?)?.job)
    }

    /// Takes the most urgent job if it may start, with a key for [`end`](Self::end).
    pub(super) fn start(&mut self) -> Option<(T, usize)> {
        self.jobs.first().filter(|it| self.rivals(it.priority) < self.limit.per_priority)?;
        let Queued { job, serial, priority } = self.take(self.jobs.first_key()?)?;
        Some((job, self.running.insert((serial, Some(priority)))))
    }

    pub(super) fn end(&mut self, running: usize) {
        self.running.remove(running);
    }

    /// Stops counting a job that is running against the limit.
    pub(super) fn exempt(&mut self, key: JobKey) {
        if let Some((_, (_, counted))) = self.running.iter_mut().find(|(_, it)| it.0 == key.serial)
        {
            *counted = None;
        }
    }

    fn take(&mut self, index: usize) -> Option<Queued<T>> {
        let queued = self.jobs.remove(index)?;
        self.queued[usize::from(queued.priority.level())] -= 1;
        Some(queued)
    }
}
