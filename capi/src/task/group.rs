//! Groups of tasks.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::future::poll_fn;
use std::pin::pin;

use onbeat::task::Group as TaskGroup;

use crate::error::{Error, Result, ffi_status, ffi_value};
use crate::handle::{Object, object, onbeat_id};
use crate::loop_state::{Loop, onbeat_loop};
use crate::task::result::{TaskResult, to_code};
use crate::{raw, wait};

/// Tasks that are waited for and cancelled together. A task joins one through its options. One
/// fiber of its loop at a time can wait on it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_group {
    pub(crate) id: onbeat_id,
}

type Members = TaskGroup<TaskResult>;

pub(crate) struct Group {
    pub(crate) loop_id: onbeat_id,
    pub(crate) members: RefCell<Members>,
    is_awaited: Cell<bool>,
}

object!(Group, "group");

/// Suspends the calling fiber on `operation`. A group's futures are cancel safe, so each poll
/// creates a new one. The members are then not borrowed between polls, and other tasks can spawn
/// into the group.
fn wait<R>(
    group: onbeat_group,
    timeout: i64,
    operation: impl AsyncFn(&mut Members) -> R,
) -> Result<R> {
    let group = Group::get(group.id)?;
    // Task results live in their loop's memory. A fiber of another loop could still hold them after
    // that memory is freed.
    Loop::require_running(group.loop_id)?;
    if group.is_awaited.replace(true) {
        return Err(Error::busy("another fiber is waiting on the group"));
    }
    let future = poll_fn(|cx| pin!(operation(&mut group.members.borrow_mut())).poll(cx));
    let output = wait::block_on(timeout, group.while_open(future));
    group.is_awaited.set(false);
    output?
}

/// Makes a group. Unless `limit` is zero, a spawn beyond that many running tasks returns -EAGAIN.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_group_create(
    r#loop: onbeat_loop,
    limit: usize,
    group: Option<&mut onbeat_group>,
) -> c_int {
    ffi_status(|| {
        let created = raw::required(group)?;
        Loop::get(r#loop.id)?;
        let members = if limit == 0 { Members::new() } else { Members::bounded(limit) }.into();
        created.id = Group { loop_id: r#loop.id, members, is_awaited: Cell::new(false) }.insert();
        Ok(())
    })
}

/// Waits until the group is below its limit.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_group_wait_room(group: onbeat_group, timeout: i64) -> c_int {
    ffi_status(|| wait(group, timeout, async |members| members.room().await))
}

/// Waits for the next task to end. It returns 1 and the optional `result`, or 0 if there is no
/// task.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_group_join_next(
    group: onbeat_group,
    result: Option<&mut c_int>,
    timeout: i64,
) -> c_int {
    ffi_value(|| {
        let joined = wait(group, timeout, async |members| members.join_next().await)?;
        let Some(joined) = joined else { return Ok(0) };
        raw::write_out(result, to_code(joined));
        Ok(1)
    })
}

/// Waits for every task. The optional `result` is the first that is not zero, in order of spawning.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_group_join_all(
    group: onbeat_group,
    result: Option<&mut c_int>,
    timeout: i64,
) -> c_int {
    ffi_status(|| {
        let joined = wait(group, timeout, async |members| members.join_all().await)?;
        raw::write_out(
            result,
            joined.into_iter().map(to_code).find(|&code| code != 0).unwrap_or(0),
        );
        Ok(())
    })
}

/// Cancels every task of the group. They can still be joined.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_group_cancel(group: onbeat_group) -> c_int {
    ffi_status(|| Group::get(group.id).map(|group| group.members.borrow().cancel()))
}

/// Cancels the group's tasks, and frees it. A task that calls this is not joined before they end.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_group_destroy(group: onbeat_group) -> c_int {
    ffi_status(|| Group::remove(group.id).map(drop))
}
