//! What the hooks are told.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::time::{Duration, Instant};

use crate::sched::{Form, Priority, Task, TaskRef};

/// Which task a report is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskInfo {
    /// Counts the runtime's tasks from 1, in the order of their spawns.
    pub number: u64,
    /// Its name, if it was given one.
    pub name: Option<Cow<'static, str>>,
    /// How it was written.
    pub form: Form,
    /// The priority that it runs at, which a mutex may have raised.
    pub priority: Priority,
    /// The call that spawned it, or made its [builder](crate::task::Builder). It is known with
    /// [`task_details`](crate::runtime::Builder::task_details).
    pub spawned_at: Option<&'static Location<'static>>,
    /// Reaches the task, unless it has ended.
    pub task: TaskRef,
}

impl TaskInfo {
    pub(super) fn of(task: Task<'_>) -> Self {
        Self { name: task.name(), ..Self::nameless(task) }
    }

    /// This never allocates.
    pub(super) fn nameless(task: Task<'_>) -> Self {
        Self {
            number: task.number(),
            name: None,
            form: task.form(),
            priority: task.priority(),
            spawned_at: task.site(),
            task: TaskRef::new(task),
        }
    }

    /// Its number and name.
    pub(super) fn title(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            write!(f, "#{}", self.number)?;
            match &self.name {
                Some(name) => write!(f, " {name:?}"),
                None => Ok(()),
            }
        })
    }
}

impl fmt::Display for TaskInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, {:?}", self.title(), self.form, self.priority)?;
        if let Some(site) = self.spawned_at {
            write!(f, ", from {site}")?;
        }
        f.write_str(")")
    }
}

/// A task held the thread for long, with no chance for a more urgent one to run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LongPoll {
    /// The task.
    pub task: TaskInfo,
    /// The longest stretch of its poll that had no [checkpoint](crate::task::checkpoint).
    pub duration: Duration,
    /// The [watchdog](crate::runtime::Builder::watchdog) saw it, and it had not ended then.
    pub is_ongoing: bool,
}

impl fmt::Display for LongPoll {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tense = if self.is_ongoing { "has held" } else { "held" };
        write!(f, "task {} {tense} the thread for {:.1?}", self.task, self.duration)
    }
}

/// A task's job had not ended by its [deadline](crate::task::Builder::deadline).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadlineMiss {
    /// The task.
    pub task: TaskInfo,
    /// When the job was released.
    pub released: Instant,
    /// When it should have ended.
    pub due: Instant,
    /// How long after that the miss was noticed. The job may still be under way.
    pub late: Duration,
    /// How many jobs one poll found late. The other fields describe the first.
    pub jobs: u64,
}

impl fmt::Display for DeadlineMiss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {} missed its deadline by {:.1?}", self.task, self.late)?;
        match self.jobs {
            ..=1 => Ok(()),
            jobs => write!(f, ", and {} more after it", jobs - 1),
        }
    }
}
