//! The flight recorder: the newest scheduling events, in a ring buffer that is allocated once.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::ops::Range;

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
    pushed: Cell<u64>,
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
        Ok(Self {
            ring: RefCell::new(ring.into()),
            capacity,
            pushed: Cell::new(0),
            under_way: Cell::new(None),
        })
    }

    pub(super) fn push(&self, event: Event) {
        let mut ring = self.ring.borrow_mut();
        if ring.len() == self.capacity {
            ring.pop_front();
        }
        ring.push_back(event);
        self.pushed.update(|pushed| pushed + 1);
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

    /// The numbers of the events that it holds, which count from its first.
    pub(super) fn numbers(&self) -> Range<u64> {
        self.pushed.get() - self.ring.borrow().len() as u64..self.pushed.get()
    }

    /// Adds those of the events with these `numbers` that it holds.
    pub(super) fn copy(&self, numbers: Range<u64>, to: &mut Vec<Event>) {
        let held = self.numbers();
        let index = |number: u64| (number.clamp(held.start, held.end) - held.start) as usize;
        to.extend(self.ring.borrow().range(index(numbers.start)..index(numbers.end)).cloned());
    }

    pub(super) fn poll_under_way(&self, now: Time) -> Option<Event> {
        self.under_way.get().map(|poll| Event::Poll(PollRecord { ended: now, ..poll }))
    }
}

#[cfg(all(test, target_pointer_width = "64"))]
#[test]
fn an_event_is_as_large_as_the_builder_says() {
    assert_eq!(size_of::<Event>(), 72);
}
