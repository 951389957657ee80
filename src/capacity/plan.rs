//! Checking a capacity, and working out its limits and its footprint.

use std::collections::BTreeMap;
use std::io;

use super::{Capacity, Footprint};
use crate::driver::Limits;
use crate::driver::inject::BYTES_PER_COMMAND;
use crate::sched::{BYTES_PER_TASK, GRAIN, SizeClass};
use crate::{reactor, stack, sys};

/// What each task gets of scratch, unless the capacity says otherwise: enough for a wait on any
/// of the synchronisation types, with a small message.
const DEFAULT_SCRATCH: usize = 384;

const DEFAULT_COMMANDS: usize = 16;

pub(super) fn plan(capacity: &Capacity) -> io::Result<(Limits, Footprint)> {
    let (limits, footprint) = checked_plan(capacity)
        .ok_or_else(|| impossible("it needs more bytes than an address space has"))?;
    let [tasks, stacks] = [count(&limits.tasks), count(&limits.stacks)];
    if limits.commands == 0 {
        return Err(impossible("a command queue needs room for at least one command"));
    }
    if stacks > tasks {
        return Err(impossible(&format!(
            "it has {stacks} stacks, but room for only {tasks} tasks to use them"
        )));
    }
    Ok((limits, footprint))
}

pub(super) fn check_region(name: &str, region: Option<&[u8]>, needed: usize) -> io::Result<()> {
    match region.map(<[u8]>::len) {
        Some(given) if given < needed => {
            Err(impossible(&format!("it needs a {name} region of {needed} bytes, not {given}")))
        }
        _ => Ok(()),
    }
}

/// `None` if a number overflows.
fn checked_plan(capacity: &Capacity) -> Option<(Limits, Footprint)> {
    let class = |bytes: usize| (bytes < isize::MAX as usize / 2).then(|| SizeClass::of(bytes));
    let tasks = merge(&capacity.tasks, class)?;
    let task_bytes = sum(&tasks, |class| Some(class.bytes()))?;
    let default_scratch = [(count(&tasks), DEFAULT_SCRATCH)];
    let scratch = merge(capacity.scratch.as_deref().unwrap_or(&default_scratch), class)?;
    let stacks = merge(&capacity.stacks, stack::fixed_size)?;
    let waits = capacity.descriptors.checked_mul(2)?.checked_add(count(&tasks) + 1)?;

    let commands = capacity.commands.unwrap_or(DEFAULT_COMMANDS);
    let slack = if stacks.is_empty() { 0 } else { sys::stack::region_slack() };
    let footprint = Footprint {
        tasks: task_bytes
            .checked_add(sum(&scratch, |class| Some(class.bytes()))?)?
            .checked_add(GRAIN)?,
        stacks: sum(&stacks, sys::stack::stride)?.checked_add(slack)?,
        tables: (count(&tasks) + 1)
            .checked_mul(BYTES_PER_TASK)?
            .checked_add(commands.checked_mul(BYTES_PER_COMMAND)?)?
            .checked_add(reactor::bytes_for(capacity.descriptors, waits)?)?,
    };
    isize::try_from(footprint.tasks.checked_add(footprint.stacks)?.checked_add(footprint.tables)?)
        .ok()?;
    let descriptors = capacity.descriptors;
    Some((Limits { tasks, scratch, stacks, descriptors, waits, commands }, footprint))
}

fn impossible(reason: &str) -> io::Error {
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
