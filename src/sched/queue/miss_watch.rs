//! The jobs that can still miss their deadline, earliest first, so that a miss is reported as it
//! happens, even if the job is stuck. Only an observed scheduler keeps this.

use std::cell::{Cell, RefCell};
use std::io;

use super::edf_heap::EdfHeap;
use crate::sched::{Priority, Task, TaskRef, Time};

#[derive(Default)]
pub(in crate::sched) struct MissWatch(RefCell<EdfHeap<(TaskRef, Time)>>);

/// A task's key in the heap, and the time that it is there for.
#[derive(Default)]
pub(in crate::sched) struct MissWatchEntry(Cell<Option<(usize, Time)>>);

impl MissWatch {
    /// Makes sure that watching this many tasks needs no memory.
    pub(in crate::sched) fn reserve(&self, tasks: usize) {
        self.0.borrow_mut().reserve(tasks);
    }

    pub(in crate::sched) fn preallocate(&self, tasks: usize) -> io::Result<()> {
        self.0.borrow_mut().preallocate(tasks)
    }

    /// Watches `task` for a miss at `time`, in place of any other. `NEVER` ends the watch.
    pub(in crate::sched) fn set(&self, task: Task<'_>, time: Time) {
        let (mut heap, MissWatchEntry(entry)) = (self.0.borrow_mut(), &task.details().miss_watch);
        if entry.get().map_or(Time::NEVER, |(_, old)| old) == time {
            return;
        }
        if let Some((key, _)) = entry.take() {
            heap.remove(key);
        }
        if time != Time::NEVER {
            entry.set(Some((heap.push((TaskRef::new(task), time), Priority::NORMAL, time), time)));
        }
    }

    pub(in crate::sched) fn first(&self) -> Option<(TaskRef, Time)> {
        self.0.borrow().first().copied()
    }
}
