//! A list of a runtime's tasks, and of what each waits for.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::{Duration, Instant};

use super::snapshot::Snapshot;
use super::{TaskInfo, TaskState, Wait};
use crate::sched::{Task, TaskRef, Time};

/// A runtime's tasks at one moment, as [`dump`](super::dump()) gives them. It prints a line for
/// each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dump {
    /// In the order of their spawns.
    pub tasks: Vec<TaskEntry>,
    /// The runtime's time.
    pub taken_at: Instant,
    /// Whether the runtime keeps [task details](crate::runtime::Builder::task_details).
    pub has_details: bool,
}

/// One task of a [`Dump`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskEntry {
    /// Which task it is.
    pub info: TaskInfo,
    /// What it is doing.
    pub state: TaskState,
    /// For how long it has been ready or blocked, if the runtime keeps task details.
    pub duration: Option<Duration>,
    /// Whether it has been cancelled, and has yet to end.
    pub is_cancelled: bool,
    /// When its job is due, if it has a deadline.
    pub deadline: Option<Instant>,
    /// What would wake it. Its mutexes are always listed, and with task details the first eight
    /// things that its last poll waited for. Those include any that it gave up in that same poll,
    /// such as the loser of a race. Another crate's future lists nothing.
    pub waits: Vec<Wait>,
}

impl Dump {
    pub(super) async fn take(snapshot: Snapshot) -> Self {
        let sched = &snapshot.sched;
        let (taken_at, has_details) = (sched.clock().now().into(), sched.is_observed());
        let mut tasks = Vec::with_capacity(sched.live_count());
        let add =
            |task: Task<'_>| tasks.push(TaskEntry::of(task, has_details, sched.clock().last()));
        snapshot.for_each_task(add).await;
        Self { tasks, taken_at, has_details }
    }

    /// The first task of this name.
    pub fn named(&self, name: &str) -> Option<&TaskEntry> {
        self.tasks.iter().find(|entry| entry.info.name.as_deref() == Some(name))
    }

    fn write_time(&self, f: &mut fmt::Formatter<'_>, time: Instant) -> fmt::Result {
        match time.checked_duration_since(self.taken_at) {
            _ if Time::from(time) == Time::NEVER => f.write_str("never"),
            Some(ahead) => write!(f, "in {ahead:.1?}"),
            None => write!(f, "{:.1?} ago", self.taken_at - time),
        }
    }

    fn write_wait(
        &self,
        f: &mut fmt::Formatter<'_>,
        wait: Wait,
        tasks: &HashMap<TaskRef, &TaskInfo>,
    ) -> fmt::Result {
        let title = |task| {
            fmt::from_fn(move |f| match tasks.get(&task) {
                Some(info) => write!(f, "task {}", info.title()),
                None => f.write_str("no living task of this runtime"),
            })
        };
        let noun = wait.noun();
        match wait {
            Wait::Timer(due) => {
                write!(f, "{noun} that is due ").and_then(|()| self.write_time(f, due))
            }
            Wait::Readable(it) | Wait::Writable(it) | Wait::Exceptional(it) => {
                write!(f, "{noun} on descriptor {it}")
            }
            Wait::Task(task) => write!(f, "{}", title(task)),
            Wait::Mutex { holder, has_guard: true } => {
                write!(f, "{noun} held by {}", title(holder))
            }
            Wait::Mutex { holder, has_guard: false } => write!(
                f,
                "{noun} granted to {}, whose `lock` future has not been polled since",
                title(holder)
            ),
            _ => f.write_str(noun),
        }
    }
}

impl TaskEntry {
    fn of(task: Task<'_>, has_details: bool, now: Time) -> Self {
        let (state, deadline) = (task.public_state(), task.deadline());
        let is_waiting = has_details && state != TaskState::Running;
        Self {
            info: TaskInfo::of(task),
            state,
            duration: is_waiting.then(|| now - task.details().ready_at.get()),
            is_cancelled: task.is_cancelled(),
            deadline: deadline.pending(state == TaskState::Blocked).map(Into::into),
            waits: distinct_waits(task),
        }
    }
}

/// Only mutexes can be many, so the rest need no set.
fn distinct_waits(task: Task<'_>) -> Vec<Wait> {
    let (mut waits, mut mutexes, mut holders) = (Vec::new(), Vec::new(), HashSet::new());
    task.for_each_wait(|reason| match Wait::of(reason) {
        wait @ Wait::Mutex { holder, has_guard } => {
            mutexes.extend(holders.insert((holder, has_guard)).then_some(wait));
        }
        wait if waits.contains(&wait) => {}
        wait => waits.push(wait),
    });
    waits.append(&mut mutexes);
    waits
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tasks = self.tasks.iter().map(|entry| (entry.info.task, &entry.info)).collect();
        for TaskEntry { info, state, duration, is_cancelled, deadline, waits } in &self.tasks {
            let state = match state {
                TaskState::Running => "running",
                TaskState::Ready => "ready",
                TaskState::Blocked => "blocked",
            };
            write!(f, "{info}: {}{state}", if *is_cancelled { "cancelled, " } else { "" })?;
            if let Some(duration) = duration {
                write!(f, " for {duration:.1?}")?;
            }
            if let Some(deadline) = *deadline {
                f.write_str(", deadline ")?;
                self.write_time(f, deadline)?;
            }
            for (index, &wait) in waits.iter().enumerate() {
                f.write_str(if index == 0 { "; waits for " } else { ", or " })?;
                self.write_wait(f, wait, &tasks)?;
            }
            writeln!(f)?;
        }
        if !self.has_details {
            writeln!(f, "(`runtime::Builder::task_details` adds spawn sites and all waits)")?;
        }
        Ok(())
    }
}
