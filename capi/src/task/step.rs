//! Step tasks.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use onbeat::io::Interest;
use onbeat::step::{Context, Step};
use onbeat::sync::OwnedPermit;

use crate::error::{Error, Result, ffi_value};
use crate::handle::{Object, onbeat_id};
use crate::loop_state::onbeat_loop;
use crate::raw::{self, UserData, onbeat_destroy_fn};
use crate::sys::{self, pollfd};
use crate::task::lifecycle::{self, SpawnOptions, Task, onbeat_task, onbeat_task_options};
use crate::task::result::{TaskResult, from_code};
use crate::time;

/// Returned by a step: the task has finished.
pub const ONBEAT_DONE: c_int = 0;
/// Returned by a step: call it again after the other ready tasks of its priority.
pub const ONBEAT_YIELD: c_int = 1;
/// Returned by a step: call it again when any of the waits that it added in this call ends.
pub const ONBEAT_WAIT: c_int = 2;

/// One step of a task. It returns ONBEAT_DONE, ONBEAT_YIELD, ONBEAT_WAIT, or a negative code, which
/// ends the task. `resume_point` is zero at first. onbeat_step_now returns the time.
///
/// A step may call several onbeat_step_wait functions, which apply together to its next wait only.
/// Each returns ONBEAT_WAIT or an error code, so a step can return that result directly.
pub type onbeat_step_fn =
    Option<extern "C" fn(task: onbeat_task, resume_point: u32, data: *mut c_void) -> c_int>;

/// The output of every future that a step waits on.
pub(crate) type WaitOutput = Result<Option<OwnedPermit>>;

/// The step callback that is running on this thread.
struct StepCall<'a, 'b> {
    task: onbeat_id,
    cx: &'a mut Context<'b>,
}

thread_local! {
    static CURRENT_STEP: Cell<Option<NonNull<StepCall<'static, 'static>>>> = const { Cell::new(None) };
}

/// Calls `work` with the step's context, or fails if the caller is not `task`'s own step. `work`
/// must not call C, which could borrow the context again.
#[inline]
pub(crate) fn in_step<R>(
    task: onbeat_task,
    work: impl FnOnce(&mut Context<'_>) -> Result<R>,
) -> Result<R> {
    // SAFETY: the pointer is set only while its step is running, further up this stack. Nothing
    // else uses it until `work` has returned.
    match CURRENT_STEP.get().map(|mut call| unsafe { call.as_mut() }) {
        Some(call) if call.task == task.id => work(call.cx),
        _ => Task::get(task.id).and(Err(Error::context("only the task's own step can call this"))),
    }
}

/// Runs the body of an `onbeat_step_wait` function, and returns `ONBEAT_WAIT` or an error code.
#[inline]
pub(crate) fn add_wait(
    task: onbeat_task,
    work: impl FnOnce(&mut Context<'_>) -> Result<()>,
) -> c_int {
    ffi_value(|| in_step(task, work).map(|()| ONBEAT_WAIT))
}

#[inline]
fn decode(code: c_int) -> std::io::Result<Step> {
    let result: TaskResult = match code {
        ONBEAT_YIELD => return Ok(Step::Yield),
        ONBEAT_WAIT => return Ok(Step::Wait),
        ..=ONBEAT_DONE => from_code(code),
        _ => from_code(-libc::EINVAL),
    };
    result.map(|()| Step::Done)
}

/// Starts a step task. It is first called when the loop next gets to it. `task` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_spawn_step(
    r#loop: onbeat_loop,
    step: onbeat_step_fn,
    data: *mut c_void,
    destroy: onbeat_destroy_fn,
    options: *const onbeat_task_options,
    task: Option<&mut onbeat_task>,
) -> c_int {
    ffi_value(|| {
        let owned = UserData::new(data, destroy);
        // SAFETY: the header requires `options` to be null or valid for its `size`.
        let (step, settings) = (raw::callback(step)?, unsafe { SpawnOptions::read(options) }?);
        let spawned = lifecycle::spawn(r#loop, settings, owned, |builder, guard| {
            builder.spawn_step(move |cx| {
                let (task, resume_point) = (guard.handle(), cx.resume_point());
                let mut call = StepCall { task: task.id, cx };
                CURRENT_STEP.set(Some(NonNull::from(&mut call).cast()));
                let code = step(task, resume_point, data);
                CURRENT_STEP.set(None);
                decode(code)
            })
        })?;
        raw::write_out(task, spawned);
        Ok(0)
    })
}

/// Sets the resume point of later steps.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_resume_at(task: onbeat_task, resume_point: u32) -> c_int {
    ffi_value(|| {
        in_step(task, |cx| {
            cx.resume_at(resume_point);
            Ok(0)
        })
    })
}

/// Returns the time of this step, by onbeat_now. It stays the same throughout the call.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_now(task: onbeat_task) -> i64 {
    ffi_value(|| in_step(task, |cx| Ok(time::timestamp(cx.now()))))
}

/// Returns the wall clock, in milliseconds since 1970 began in UTC.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_wall_clock_ms(task: onbeat_task) -> i64 {
    ffi_value(|| in_step(task, |cx| Ok(cx.wall_clock_ms().cast_signed())))
}

/// Waits until a read or an accept on `fd` would not block. This is level-triggered. Keep `fd` open
/// until the next step, or the task's end.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_wait_readable(task: onbeat_task, fd: c_int) -> c_int {
    add_wait(task, |cx| Ok(cx.wait_readable(&raw::descriptor(fd)?)?))
}

/// Waits until a write to `fd` would not block, or its connect has ended.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_wait_writable(task: onbeat_task, fd: c_int) -> c_int {
    add_wait(task, |cx| Ok(cx.wait_writable(&raw::descriptor(fd)?)?))
}

/// Waits for the first of several descriptors, each for POLLIN, POLLOUT or both. Negative ones are
/// skipped. The array is not kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_step_wait_any(
    task: onbeat_task,
    fds: *const pollfd,
    count: usize,
) -> c_int {
    add_wait(task, |cx| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        for entry in unsafe { raw::items(fds, count) }? {
            for (_, interest) in raw::interests(entry)? {
                cx.wait_descriptor(sys::polled_fd(entry) as _, interest)?;
            }
        }
        Ok(())
    })
}

/// Sets each `revents` to the events that the last step waited for and that have come. Returns how
/// many entries have any. An error or a hang-up shows as readiness.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_step_ready(
    task: onbeat_task,
    fds: *mut pollfd,
    count: usize,
) -> c_int {
    ffi_value(|| {
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let fds = unsafe { raw::items_mut(fds, count) }?;
        in_step(task, |cx| {
            let mut ready = 0;
            for entry in fds {
                let is_ready = |&(_, interest): &(_, Interest)| {
                    cx.is_ready(sys::polled_fd(entry) as _, interest)
                };
                entry.revents =
                    raw::interests(entry)?.filter(is_ready).map(|(event, _)| event).sum();
                ready += c_int::from(entry.revents != 0);
            }
            Ok(ready)
        })
    })
}

/// Waits for at most `duration` after the time of this step.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_wait_for(task: onbeat_task, duration: i64) -> c_int {
    add_wait(task, |cx| time::duration(duration).map(|duration| cx.wait_for(duration)))
}

/// Waits until `deadline`, by onbeat_now, at the latest.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_wait_until(task: onbeat_task, deadline: i64) -> c_int {
    add_wait(task, |cx| {
        cx.wait_until(time::instant(deadline));
        Ok(())
    })
}

/// Returns 1 if the time that the last step waited for has come, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_timed_out(task: onbeat_task) -> c_int {
    ffi_value(|| in_step(task, |cx| Ok(cx.timed_out().into())))
}

/// Has the step called every `period` without drift, whatever else it waits for, until a period of
/// zero ends that. Setting the same period again keeps the phase. It returns ONBEAT_WAIT.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_every(task: onbeat_task, period: i64) -> c_int {
    add_wait(task, |cx| {
        match time::optional_duration(period)? {
            Some(period) => cx.every(period),
            None => cx.stop_recurring(),
        }
        Ok(())
    })
}

/// Returns how many ticks of onbeat_step_every this step stands for: 0 if it has another cause, and
/// more than 1 after an overrun.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_ticks(task: onbeat_task) -> i64 {
    ffi_value(|| {
        in_step(task, |cx| Ok(cx.tick().map_or(0, |tick| 1 + tick.missed().cast_signed())))
    })
}
