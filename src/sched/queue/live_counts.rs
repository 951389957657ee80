//! How many live tasks each class has, ready or blocked.
//!
//! This tells the loop whether a blocked task could outrank the ready ones, and so whether it has
//! to poll for events between every two tasks.

use std::cell::Cell;

use super::class::{ClassSet, QueueClass};
use crate::sched::Task;

#[derive(Default)]
pub(in crate::sched) struct LiveCounts {
    all: Counts,
    /// The tasks that have ever waited for a descriptor.
    io_users: Counts,
}

impl LiveCounts {
    #[inline]
    pub(in crate::sched) fn classes(&self) -> ClassSet {
        self.all.occupied.get()
    }

    #[inline]
    pub(in crate::sched) fn io_classes(&self) -> ClassSet {
        self.io_users.occupied.get()
    }

    /// Counts a new task of the normal class.
    #[inline]
    pub(in crate::sched) fn add_normal(&self) {
        self.all.add(QueueClass::NORMAL);
    }

    #[inline]
    pub(in crate::sched) fn add(&self, task: Task<'_>) {
        self.all.add(task.class());
        if task.uses_io() {
            self.add_io_user(task);
        }
    }

    #[inline]
    pub(in crate::sched) fn add_io_user(&self, task: Task<'_>) {
        self.io_users.add(task.class());
    }

    #[inline]
    pub(in crate::sched) fn remove(&self, task: Task<'_>) {
        // With a constant class, the counter's address does not wait for a load from the header.
        match task.class() {
            QueueClass::NORMAL => self.all.remove(QueueClass::NORMAL),
            class => self.all.remove(class),
        }
        if task.uses_io() {
            self.io_users.remove(task.class());
        }
    }

    pub(in crate::sched) fn set_has_deferred(&self, has_deferred: bool) {
        let edit = if has_deferred { ClassSet::with } else { ClassSet::without };
        self.all.occupied.update(|classes| edit(classes, QueueClass::DEFERRED));
    }

    #[inline]
    pub(in crate::sched) fn has_deferred(&self) -> bool {
        self.classes().top() == Some(QueueClass::DEFERRED)
    }

    #[inline]
    pub(in crate::sched) fn total(&self) -> usize {
        self.classes().iter().map(|class| self.all.get(class)).sum()
    }

    pub(in crate::sched) fn with_deadlines(&self) -> usize {
        self.classes().iter().filter(|class| class.is_edf()).map(|class| self.all.get(class)).sum()
    }
}

#[derive(Default)]
struct Counts {
    by_class: [Cell<usize>; QueueClass::COUNT],
    occupied: Cell<ClassSet>,
}

impl Counts {
    #[inline]
    fn get(&self, class: QueueClass) -> usize {
        self.by_class[class.index()].get()
    }

    #[inline]
    fn add(&self, class: QueueClass) {
        if self.by_class[class.index()].replace(self.get(class) + 1) == 0 {
            self.occupied.update(|classes| classes.with(class));
        }
    }

    #[inline]
    fn remove(&self, class: QueueClass) {
        if self.by_class[class.index()].replace(self.get(class) - 1) == 1 {
            self.occupied.update(|classes| classes.without(class));
        }
    }
}
