//! Creating, running and destroying a loop.

mod options;

use std::cell::Cell;
use std::ffi::c_int;

use onbeat::Runtime;
use onbeat::runtime::HostWait;

use self::options::onbeat_loop_options;
use crate::error::{Error, ONBEAT_EABANDONED, Result, ffi_status, ffi_value};
use crate::handle::{Object, onbeat_id};
use crate::loop_state::{Loop, RunGuard, onbeat_loop};
use crate::raw;
use crate::task::group::Group;
use crate::task::lifecycle::Task;
use crate::task::timer::Timer;
use crate::time::{self, FOREVER};

/// Frees the handles of a loop whose runtime has shut down, and of its timers, groups and tasks.
pub(crate) fn close(id: onbeat_id) -> Result<()> {
    Loop::unregister(id)?;
    Timer::remove_where(|timer| timer.loop_id == id);
    Group::remove_where(|group| group.loop_id == id);
    let any_abandoned = Cell::new(false);
    Task::remove_where(|task| {
        if task.loop_id == id && task.abandon() {
            any_abandoned.set(true);
        }
        task.loop_id == id
    });
    if any_abandoned.get() {
        return Err(Error::Message(ONBEAT_EABANDONED, "a fiber ignored its cancellation"));
    }
    Ok(())
}

fn with_runtime<R>(handle: onbeat_loop, work: impl FnOnce(&Runtime) -> R) -> Result<R> {
    Loop::get(handle.id)?.with_runtime(work)
}

fn drive<R>(handle: onbeat_loop, work: impl FnOnce(&Runtime) -> R) -> Result<R> {
    with_runtime(handle, |runtime| RunGuard::new(handle.id).map(|_running| work(runtime)))?
}

fn saturating_int(value: usize) -> c_int {
    value.try_into().unwrap_or(c_int::MAX)
}

/// Makes a loop for the calling thread. It starts no thread until something needs one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_loop_create(
    options: *const onbeat_loop_options,
    r#loop: Option<&mut onbeat_loop>,
) -> c_int {
    ffi_status(|| {
        let created = raw::required(r#loop)?;
        // SAFETY: the header requires `options` to be null or valid for its `size`.
        let options = unsafe { raw::options(options) }?;
        // SAFETY: the header requires the caller not to touch the memory until the loop is
        // destroyed, by when `close` has dropped every join handle.
        let runtime = unsafe { options.builder() }?.build()?;
        options.reserve_handles();
        let remote = runtime.handle();
        created.id = Loop::open(Some(runtime), remote);
        Loop::get(created.id)?.diagnostics.set(options.diagnostics_config());
        Ok(())
    })
}

/// Runs until no task is alive and no timer is running, or until onbeat_loop_stop.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_run(r#loop: onbeat_loop) -> c_int {
    ffi_status(|| drive(r#loop, Runtime::run))
}

/// Runs until onbeat_loop_stop. With nothing to do, it waits for posts.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_run_until_stopped(r#loop: onbeat_loop) -> c_int {
    ffi_status(|| drive(r#loop, Runtime::run_until_stopped))
}

/// Runs one turn of the loop, and returns how many times it ran a task. If none is ready, it first
/// blocks for up to `patience`. With ONBEAT_FOREVER, it blocks only while some task is alive.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_turn(r#loop: onbeat_loop, patience: i64) -> c_int {
    ffi_value(|| {
        let patience = Some(time::duration(patience)?).filter(|_| patience != FOREVER);
        drive(r#loop, |runtime| saturating_int(runtime.turn(patience)))
    })
}

/// Returns the descriptor that a host loop watches for reading. Never read or close it.
#[cfg(unix)]
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_fd(r#loop: onbeat_loop) -> c_int {
    ffi_value(|| with_runtime(r#loop, crate::sys::raw_fd))
}

/// Has `wake` called on another thread in place of onbeat_loop_fd becoming readable: at most once
/// after each onbeat_loop_prepare that did not return zero. It should only tell the host to
/// dispatch, and must not wait for it. Windows has no onbeat_loop_fd, so hosts there use this.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_set_wake(
    r#loop: onbeat_loop,
    wake: raw::onbeat_call_fn,
    data: *mut std::ffi::c_void,
    destroy: raw::onbeat_destroy_fn,
) -> c_int {
    ffi_status(|| {
        let data = raw::UserData::new(data, destroy);
        let wake = raw::callback(wake)?;
        Ok(drive(r#loop, |runtime| runtime.set_wake_callback(move || wake(data.pointer())))??)
    })
}

/// Call this each time before a host waits on onbeat_loop_fd. It returns the longest that the host
/// may wait: zero if a task is ready now, and ONBEAT_FOREVER if waiting on the descriptor is
/// enough.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_prepare(r#loop: onbeat_loop) -> i64 {
    ffi_value(|| match drive(r#loop, Runtime::prepare_wait)? {
        HostWait::Idle { timeout } => Ok(timeout.map_or(FOREVER, time::nanos)),
        _ => Ok(0),
    })
}

/// Runs ready tasks for a host until `budget` is used up, and returns how many times it ran one. It
/// never blocks.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_dispatch(r#loop: onbeat_loop, budget: i64) -> c_int {
    ffi_value(|| {
        let budget = time::duration(budget)?;
        drive(r#loop, |runtime| saturating_int(runtime.turn_within(budget)))
    })
}

/// Returns how many tasks are alive.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_task_count(r#loop: onbeat_loop) -> c_int {
    ffi_value(|| with_runtime(r#loop, |runtime| saturating_int(runtime.counts().live)))
}

/// Returns the loop that the caller runs in, which is how a task on a pool finds its worker's.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_current(r#loop: Option<&mut onbeat_loop>) -> c_int {
    ffi_status(|| {
        raw::required(r#loop)?.id = Loop::running().ok_or(Error::context("no loop is running"))?;
        Ok(())
    })
}

/// Cancels every task and stops every timer. They end as the loop runs on, and it stays usable.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_cancel_all(r#loop: onbeat_loop) -> c_int {
    ffi_status(|| {
        let state = Loop::get(r#loop.id)?;
        state.cancel_epoch.update(|epoch| epoch + 1);
        state.enter(onbeat::task::cancel_all);
        Ok(())
    })
}

/// Cancels every task, runs for up to `grace` while they clean up, and frees the loop with its
/// tasks, timers and groups. Sockets, files, semaphores and the like are closed separately.
///
/// No fiber is unwound: its waits return -ECANCELED until it returns. One that never does is
/// abandoned, its data is not destroyed, and the result is ONBEAT_EABANDONED.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_destroy(r#loop: onbeat_loop, grace: i64) -> c_int {
    ffi_status(|| {
        let (state, grace) = (Loop::get(r#loop.id)?, time::duration(grace)?);
        let running = RunGuard::new(r#loop.id)?;
        state.cancel_epoch.update(|epoch| epoch + 1);
        let _unfinished = state.take_runtime().map(|runtime| runtime.shutdown(grace));
        drop((running, state));
        close(r#loop.id)
    })
}
