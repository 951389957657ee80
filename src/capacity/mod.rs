//! A fixed capacity, as users describe it.

use std::collections::BTreeMap;
use std::io;

use super::commands::BYTES_PER_COMMAND;
use super::stacks;
use crate::sched::{BYTES_PER_SLOT, GRAIN, SizeClass};
use crate::{reactor, sys};

/// What each task gets of scratch, unless the capacity says otherwise: enough for a wait on any
/// of the synchronisation types, with a small message.
const DEFAULT_SCRATCH: usize = 384;

const DEFAULT_COMMANDS: usize = 16;

/// All that a runtime will ever have. With [one](crate::runtime::Builder::capacity), everything is
/// allocated and touched when the runtime is built, and running out is an ordinary error.
///
/// [`Runtime::usage`](crate::Runtime::usage) on an ordinary runtime shows what a program needs.
///
/// ```
/// use onbeat::Runtime;
/// use onbeat::runtime::Capacity;
///
/// let capacity = Capacity::new()
///     .tasks(100, 256)
///     .tasks(4, 4096)
///     .stacks(8, 64 * 1024)
///     .descriptors(32);
/// println!("{} bytes in all", capacity.footprint()?.total());
/// let runtime = Runtime::builder().capacity(capacity).build()?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "a capacity does nothing until a runtime is built with it"]
pub struct Capacity {
    /// Each list has counts and sizes, as they were given.
    tasks: Vec<(usize, usize)>,
    scratch: Option<Vec<(usize, usize)>>,
    stacks: Vec<(usize, usize)>,
    descriptors: usize,
    commands: Option<usize>,
}

/// The bytes that a [`Capacity`] needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// Task storage and scratch: how long a [task region](crate::runtime::Builder::task_region) must be.
    pub tasks: usize,
    /// Stacks and their guards: how long a [stack region](crate::runtime::Builder::stack_region) must be.
    pub stacks: usize,
    /// About how much the runtime's own tables take, always from the global allocator.
    pub tables: usize,
}

impl Footprint {
    /// The sum of the parts.
    pub fn total(&self) -> usize {
        self.tasks + self.stacks + self.tables
    }
}

/// A capacity that has been checked. Its lists have rounded sizes and counts, in order of size.
pub(super) struct Plan {
    pub(super) tasks: Vec<(SizeClass, usize)>,
    pub(super) scratch: Vec<(SizeClass, usize)>,
    pub(super) stacks: Vec<(usize, usize)>,
    pub(super) descriptors: usize,
    /// Waits for descriptors, all at once.
    pub(super) waits: usize,
    pub(super) commands: usize,
    pub(super) footprint: Footprint,
}

impl Capacity {
    /// Room for nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds room for `count` tasks, of any form, that take up to `bytes` each.
    ///
    /// An async task takes the size of its future, and a fiber or a step task that of its closure
    /// and about 150 bytes. A task goes in the smallest free place that holds it, and keeps that
    /// until it has ended and been joined or detached. Sizes are rounded up, by at most a quarter.
    pub fn tasks(mut self, count: usize, bytes: usize) -> Self {
        self.tasks.push((count, bytes));
        self
    }

    /// Adds `count` fiber stacks of `bytes` each, at least 16 KiB. A fiber needs a task's place too.
    ///
    /// A fiber that asks for no size, in a runtime that sets no default, takes the smallest free one.
    pub fn stacks(mut self, count: usize, bytes: usize) -> Self {
        self.stacks.push((count, bytes));
        self
    }

    /// Adds room for `count` task-local values, or futures that step tasks
    /// [wait on](crate::step::Context::wait_on), of up to `bytes` each. If this is never called,
    /// there is one of 384 bytes for each task.
    pub fn scratch(mut self, count: usize, bytes: usize) -> Self {
        self.scratch.get_or_insert_default().push((count, bytes));
        self
    }

    /// Sets how many sockets and other descriptors can be in use at once. The next is refused with
    /// the system's error for too many open files, and a client waits in its listener's backlog.
    ///
    /// Each task, and a reader and a writer on each descriptor, can wait for I/O at the same time.
    /// A wait beyond that gets the same error.
    pub fn descriptors(mut self, count: usize) -> Self {
        self.descriptors = count;
        self
    }

    /// Sets how many commands of each priority can wait in the queue of a
    /// [handle](crate::runtime::Handle), or in the backlog of a pool's worker. The default is 16.
    pub fn commands(mut self, count: usize) -> Self {
        self.commands = Some(count);
        self
    }

    /// How many bytes this capacity needs.
    ///
    /// # Errors
    ///
    /// If it is impossible, with the reason.
    pub fn footprint(&self) -> io::Result<Footprint> {
        self.plan().map(|plan| plan.footprint)
    }

    pub(super) fn plan(&self) -> io::Result<Plan> {
        let plan = self
            .checked_plan()
            .ok_or_else(|| impossible("it needs more bytes than an address space has"))?;
        let [tasks, stacks] = [count(&plan.tasks), count(&plan.stacks)];
        if plan.commands == 0 {
            return Err(impossible("a command queue needs room for at least one command"));
        }
        if stacks > tasks {
            return Err(impossible(&format!(
                "it has {stacks} stacks, but room for only {tasks} tasks to use them"
            )));
        }
        Ok(plan)
    }

    /// `None` if a number overflows.
    fn checked_plan(&self) -> Option<Plan> {
        let class = |bytes: usize| (bytes < isize::MAX as usize / 2).then(|| SizeClass::of(bytes));
        let tasks = merge(&self.tasks, class)?;
        let task_bytes = sum(&tasks, |class| Some(class.bytes()))?;
        let default_scratch = [(count(&tasks), DEFAULT_SCRATCH)];
        let scratch = merge(self.scratch.as_deref().unwrap_or(&default_scratch), class)?;
        let stacks = merge(&self.stacks, stacks::fixed_size)?;
        let waits = self.descriptors.checked_mul(2)?.checked_add(count(&tasks) + 1)?;

        let commands = self.commands.unwrap_or(DEFAULT_COMMANDS);
        let slack = if stacks.is_empty() { 0 } else { sys::stack::region_slack() };
        let footprint = Footprint {
            tasks: task_bytes
                .checked_add(sum(&scratch, |class| Some(class.bytes()))?)?
                .checked_add(GRAIN)?,
            stacks: sum(&stacks, sys::stack::stride)?.checked_add(slack)?,
            tables: (count(&tasks) + 1)
                .checked_mul(BYTES_PER_SLOT)?
                .checked_add(commands.checked_mul(BYTES_PER_COMMAND)?)?
                .checked_add(reactor::bytes_for(self.descriptors, waits)?)?,
        };
        isize::try_from(
            footprint.tasks.checked_add(footprint.stacks)?.checked_add(footprint.tables)?,
        )
        .ok()?;
        Some(Plan {
            tasks,
            scratch,
            stacks,
            descriptors: self.descriptors,
            waits,
            commands,
            footprint,
        })
    }
}

pub(super) fn impossible(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("impossible capacity: {reason}"))
}

/// Rounds the sizes, and adds up the counts of each.
fn merge<S: Ord>(
    given: &[(usize, usize)],
    round: impl Fn(usize) -> Option<S>,
) -> Option<Vec<(S, usize)>> {
    let mut merged = BTreeMap::<S, usize>::new();
    for &(count, bytes) in given.iter().filter(|&&(count, _)| count > 0) {
        let total = merged.entry(round(bytes)?).or_default();
        *total = total.checked_add(count)?;
    }
    Some(merged.into_iter().collect())
}

fn sum<S: Copy>(classes: &[(S, usize)], bytes: impl Fn(S) -> Option<usize>) -> Option<usize> {
    classes
        .iter()
        .try_fold(0_usize, |sum, &(size, count)| sum.checked_add(bytes(size)?.checked_mul(count)?))
}

/// This cannot overflow once `sum` has not.
fn count<S>(classes: &[(S, usize)]) -> usize {
    classes.iter().map(|&(_, count)| count).sum()
}
