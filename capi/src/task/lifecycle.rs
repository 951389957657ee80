//! Spawning, cancelling and joining, which step tasks and fibers share.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::mem;

use onbeat::Priority;
use onbeat::task::{Builder, JoinHandle, SpawnError, TaskRef};

use crate::error::{Error, Result, ffi_status, ffi_value};
use crate::handle::{Object, object, onbeat_id};
use crate::loop_state::{Loop, onbeat_loop};
use crate::raw::{self, UserData};
use crate::task::group::{Group, onbeat_group};
use crate::task::result::{TaskResult, to_code};
use crate::{time, wait};

/// The least of the eight priorities. A greater one always runs first.
pub const ONBEAT_PRIORITY_LOWEST: c_int = 1;
/// For bulk work.
pub const ONBEAT_PRIORITY_LOW: c_int = 2;
/// The priority of a task that is spawned from outside any task.
pub const ONBEAT_PRIORITY_NORMAL: c_int = 4;
/// For urgent work.
pub const ONBEAT_PRIORITY_HIGH: c_int = 6;
/// The greatest of the eight priorities.
pub const ONBEAT_PRIORITY_HIGHEST: c_int = 8;

/// A step task or a fiber. It is stale once the task has ended or, if joinable, been joined.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_task {
    pub(crate) id: onbeat_id,
}

/// The settings of a task.
#[repr(C)]
pub struct onbeat_task_options {
    /// The sizeof this struct.
    size: usize,
    /// For diagnostics, and the report of a stack overflow. It is copied.
    name: *const c_char,
    /// From 1 to 8. The default is the spawning task's.
    priority: c_int,
    /// If not zero, the task keeps its result until it is joined or detached.
    joinable: c_int,
    /// How long it has from each wake to its next wait. Within a priority, tasks with a deadline
    /// run earliest first. A late one is counted, not stopped.
    deadline: i64,
    /// The bytes of a fiber's stack. The default is the loop's.
    stack_size: usize,
    /// The group that gets the task's result, in place of a join.
    group: onbeat_group,
}

/// A validated [`onbeat_task_options`].
pub(crate) struct SpawnOptions {
    pub(crate) builder: Builder,
    pub(crate) is_joinable: bool,
    group: onbeat_id,
}

impl SpawnOptions {
    /// # Safety
    ///
    /// `options` is null or valid for its `size`, and its `name` is null or a C string.
    #[inline]
    pub(crate) unsafe fn read(options: *const onbeat_task_options) -> Result<Self> {
        // SAFETY: the caller upholds this function's contract.
        let options = unsafe { raw::options(options) }?;
        let mut builder = Builder::new();
        // SAFETY: the caller upholds this function's contract.
        if let Ok(name) = unsafe { raw::text(options.name) } {
            builder = builder.name(name.to_string_lossy().into_owned());
        }
        if options.priority != 0 {
            builder = builder.priority(priority(options.priority)?);
        }
        if let Some(deadline) = time::optional_duration(options.deadline)? {
            builder = builder.deadline(deadline);
        }
        if options.stack_size != 0 {
            builder = builder.stack_size(options.stack_size);
        }
        Ok(Self { builder, is_joinable: options.joinable != 0, group: options.group.id })
    }

    /// Returns the builder for work that cannot be joined, such as a timer or a post. It fails if
    /// the options ask for a result.
    pub(crate) fn detached(self) -> Result<Builder> {
        if self.is_joinable || !self.group.is_null() {
            return Err(Error::invalid("`joinable` and `group` do not apply to this call"));
        }
        Ok(self.builder)
    }
}

fn priority(number: c_int) -> Result<Priority> {
    let level = u8::try_from(number.wrapping_sub(ONBEAT_PRIORITY_LOWEST)).ok();
    level.and_then(Priority::new).ok_or(Error::invalid("a priority is from 1 to 8"))
}

pub(crate) struct Task {
    pub(crate) loop_id: onbeat_id,
    is_joinable: Cell<bool>,
    task_ref: Cell<Option<TaskRef>>,
    /// The join handle of a joinable task. A fiber takes it out while it waits for the task.
    join: Cell<Option<JoinHandle<TaskResult>>>,
    /// The caller's data. It is `Some` from the spawn until the task's closure is dropped.
    data: Cell<Option<UserData>>,
}

object!(Task, "task");

impl Task {
    /// If the task's closure has not been dropped, leaks its data, to which the fiber's stack may
    /// still refer. Returns whether it did.
    pub(crate) fn abandon(&self) -> bool {
        self.data.take().map(mem::forget).is_some()
    }
}

/// A task's closure owns this, so it is dropped however the task ends. It then destroys the
/// caller's data, and frees the handle unless the task is joinable.
pub(crate) struct TaskGuard(onbeat_id);

impl TaskGuard {
    #[inline]
    pub(crate) fn handle(&self) -> onbeat_task {
        onbeat_task { id: self.0 }
    }
}

impl Drop for TaskGuard {
    fn drop(&mut self) {
        let Ok(task) = Task::get(self.0) else { return };
        let (_destroyed_last, is_joinable) = (task.data.take(), task.is_joinable.get());
        drop(task);
        if !is_joinable {
            drop(Task::remove(self.0));
        }
    }
}

/// Allocates a handle, and calls `start` to spawn the task, whose closure must own the
/// [`TaskGuard`].
// Inlining avoids a copy of the options, which would stall on the stores that just built them.
#[inline]
pub(crate) fn spawn(
    r#loop: onbeat_loop,
    SpawnOptions { builder, is_joinable, group }: SpawnOptions,
    data: UserData,
    start: impl FnOnce(Builder, TaskGuard) -> std::result::Result<JoinHandle<TaskResult>, SpawnError>,
) -> Result<onbeat_task> {
    let state = Loop::get(r#loop.id)?;
    let group = (!group.is_null()).then(|| Group::get(group)).transpose()?;
    if group.as_ref().is_some_and(|group| is_joinable || group.loop_id != r#loop.id) {
        return Err(Error::invalid("a task in a group is on its loop, and is not joinable"));
    }
    let id = Task {
        loop_id: r#loop.id,
        is_joinable: Cell::new(false),
        task_ref: Cell::new(None),
        join: Cell::new(None),
        data: Cell::new(None),
    }
    .insert();
    let guard = TaskGuard(id);
    let is_inside = Loop::running() == Some(r#loop.id);
    let start =
        || if is_inside { start(builder, guard) } else { state.enter(|| start(builder, guard)) };
    let (task_ref, join) = match group {
        Some(group) => (group.members.borrow_mut().spawn_with(start)?, None),
        None => start().map(|join| (join.task(), is_joinable.then_some(join)))?,
    };
    let task = Task::get(id)?;
    task.is_joinable.set(is_joinable);
    task.task_ref.set(Some(task_ref));
    task.join.set(join);
    task.data.set(Some(data));
    Ok(onbeat_task { id })
}

fn task_ref(task: onbeat_task) -> Result<TaskRef> {
    Task::get(task.id)?.task_ref.get().ok_or(task.id.missing::<Task>())
}

/// Calls `wait` with the join handle. If that succeeds, the task is no longer joinable.
fn join_with<R>(
    handle: onbeat_task,
    wait: impl FnOnce(&mut JoinHandle<TaskResult>) -> Result<R>,
) -> Result<R> {
    let task = Task::get(handle.id)?;
    if !task.is_joinable.get() {
        return Err(Error::invalid("the task is not joinable"));
    }
    let mut join = task.join.take().ok_or(Error::busy("another fiber is joining the task"))?;
    let output = wait(&mut join);
    if output.is_err() {
        task.join.set(Some(join));
        return output;
    }
    // If the closure is still alive, its `TaskGuard` frees the handle later.
    task.is_joinable.set(false);
    let data = task.data.take();
    let has_body = data.is_some();
    task.data.set(data);
    drop(task);
    if !has_body {
        Task::remove(handle.id)?;
    }
    output
}

/// Cancels a task, from any task or from outside. A step task is removed and never called again. A
/// fiber is resumed, and all its waits return -ECANCELED.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_task_cancel(task: onbeat_task) -> c_int {
    ffi_status(|| Ok(task_ref(task)?.cancel()?))
}

/// Wakes a step task, so that it is called whatever it waits for.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_task_wake(task: onbeat_task) -> c_int {
    ffi_status(|| Ok(task_ref(task)?.wake()?))
}

/// Returns a task's priority.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_task_priority(task: onbeat_task) -> c_int {
    ffi_value(|| Ok(c_int::from(task_ref(task)?.priority()?.level()) + ONBEAT_PRIORITY_LOWEST))
}

/// Changes a task's priority.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_task_set_priority(task: onbeat_task, priority: c_int) -> c_int {
    ffi_status(|| Ok(task_ref(task)?.set_priority(self::priority(priority)?)?))
}

/// Returns how often a task has missed its deadline.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_task_deadline_misses(task: onbeat_task) -> i64 {
    ffi_value(|| Ok(task_ref(task)?.deadline_misses()?.cast_signed()))
}

/// Sets the calling task's deadline, on the clock of onbeat_now, in place of its relative one.
/// ONBEAT_FOREVER removes it.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_set_deadline(deadline: i64) -> c_int {
    ffi_status(|| {
        onbeat::task::current().ok_or(Error::context("only a task can have a deadline"))?;
        onbeat::task::set_deadline((deadline != time::FOREVER).then(|| time::instant(deadline)));
        Ok(())
    })
}

/// Waits for a joinable task to end. The optional `result` is what a fiber or a last step returned,
/// or -ECANCELED if the task was removed or never ran.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_task_join(
    task: onbeat_task,
    result: Option<&mut c_int>,
    timeout: i64,
) -> c_int {
    ffi_status(|| {
        let joined = join_with(task, |join| {
            if onbeat::task::current() == Some(join.task()) {
                return Err(Error::Message(-libc::EDEADLK, "a task cannot join itself"));
            }
            Loop::require_running(Task::get(task.id)?.loop_id)?;
            wait::block_on(timeout, join)
        })?;
        raw::write_out(result, to_code(joined));
        Ok(())
    })
}

/// As onbeat_task_join, from anywhere. If the task has not ended, it returns -EAGAIN.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_task_try_join(task: onbeat_task, result: Option<&mut c_int>) -> c_int {
    ffi_status(|| {
        let joined = join_with(task, |join| join.try_join().ok_or(Error::os(libc::EAGAIN)))?;
        raw::write_out(result, to_code(joined));
        Ok(())
    })
}

/// Discards a joinable task's result. The task keeps running.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_task_detach(task: onbeat_task) -> c_int {
    ffi_status(|| join_with(task, |_| Ok(())))
}
