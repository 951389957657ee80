//! The flight recorder: the newest scheduling events, in a ring buffer that is allocated once.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;

use super::TaskInfo;
use crate::sched::{Priority, Task, Time};
use crate::util::reserve_touched;

#[derive(Clone, Debug)]
pub(super) enum Event {
    Poll(PollRecord),
    Miss {
        number: u64,
        due: Time,
        noticed: Time,
        jobs: u64,
    },
    /// It follows all of its task's other events, so the ring keeps it for as long as any of those.
    End(TaskInfo),
}

/// A task's wait for the thread, and the poll that followed.
#[derive(Clone, Copy, Debug)]
pub(super) struct PollRecord {
    pub(super) number: u64,
    pub(super) priority: Priority,
    pub(super) ready_at: Time,
    pub(super) began: Time,
    pub(super) ended: Time,
    pub(super) end: PollEnd,
}

/// How a poll ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PollEnd {
    Ended,
    Yielded,
    /// It blocked, on this if that is known.
    Waits(Option<&'static str>),
    /// The trace was taken before the poll began.
    StillReady,
    /// The trace was taken during the poll.
    StillRunning,
}

impl PollRecord {
    /// The record of a task that is ready, and has not been polled yet.
    pub(super) fn of_ready(task: Task<'_>, now: Time) -> Self {
        Self {
            number: task.number(),
            priority: task.priority(),
            ready_at: task.details().ready_at.get(),
            began: now,
            ended: now,
            end: PollEnd::StillReady,
        }
    }
}

pub(super) struct Recorder {
    ring: RefCell<VecDeque<Event>>,
    capacity: usize,
    under_way: Cell<Option<PollRecord>>,
}

impl Recorder {
    pub(super) fn new(capacity: usize) -> io::Result<Self> {
        if capacity == 0 {
            let message = "a flight recorder needs room for at least one event";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let mut ring = Vec::new();
        reserve_touched(&mut ring, capacity).map_err(|cause| {
            let message = format!("a flight recorder of {capacity} events was refused: {cause}");
            io::Error::new(cause.kind(), message)
        })?;
        Ok(Self { ring: RefCell::new(ring.into()), capacity, under_way: Cell::new(None) })
    }

    pub(super) fn push(&self, event: Event) {
        let mut ring = self.ring.borrow_mut();
        if ring.len() == self.capacity {
            ring.pop_front();
        }
        ring.push_back(event);
    }

    pub(super) fn poll_begins(&self, task: Task<'_>, now: Time) {
        let poll = PollRecord { end: PollEnd::StillRunning, ..PollRecord::of_ready(task, now) };
        self.under_way.set(Some(poll));
    }

    pub(super) fn poll_ends(&self, task: Task<'_>, ended: Time, is_last: bool) {
        let end = if is_last {
            PollEnd::Ended
        } else if task.is_notified() {
            PollEnd::Yielded
        } else {
            PollEnd::Waits(task.details().waits.borrow().first().map(|wait| wait.kind.noun))
        };
        if let Some(poll) = self.under_way.take() {
            self.push(Event::Poll(PollRecord { ended, end, ..poll }));
        }
    }

    pub(super) fn ended(&self, task: Task<'_>) {
        self.push(Event::End(TaskInfo { name: task.take_name(), ..TaskInfo::nameless(task) }));
    }

    /// Oldest first, with the poll that is under way.
    pub(super) fn events(&self, now: Time) -> Vec<Event> {
        let under_way =
            self.under_way.get().map(|poll| Event::Poll(PollRecord { ended: now, ..poll }));
        self.ring.borrow().iter().cloned().chain(under_way).collect()
    }
}

#[cfg(all(test, target_pointer_width = "64"))]
#[test]
fn an_event_is_as_large_as_the_builder_says() {
    assert_eq!(size_of::<Event>(), 72);
}
