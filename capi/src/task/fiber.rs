//! Fibers.

use std::ffi::{c_int, c_void};

use onbeat::fiber;

use crate::error::{ffi_status, ffi_value};
use crate::loop_state::onbeat_loop;
use crate::raw::{self, UserData, onbeat_destroy_fn, onbeat_work_fn};
use crate::task::lifecycle::{self, SpawnOptions, onbeat_task, onbeat_task_options};
use crate::task::result::from_code;
use crate::time::{self, FOREVER};
use crate::wait;

/// Starts a fiber on a guarded stack of its own. `task` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_spawn_fiber(
    r#loop: onbeat_loop,
    work: onbeat_work_fn,
    data: *mut c_void,
    destroy: onbeat_destroy_fn,
    options: *const onbeat_task_options,
    task: Option<&mut onbeat_task>,
) -> c_int {
    ffi_status(|| {
        let owned = UserData::new(data, destroy);
        // SAFETY: the header requires `options` to be null or valid for its `size`.
        let (work, settings) = (raw::callback(work)?, unsafe { SpawnOptions::read(options) }?);
        let spawned = lifecycle::spawn(r#loop, settings, owned, |builder, guard| {
            builder.spawn_fiber(move || {
                let _guard = guard;
                from_code(work(data))
            })
        })?;
        raw::write_out(task, spawned);
        Ok(())
    })
}

/// Suspends the calling fiber for `duration`.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_sleep(duration: i64) -> c_int {
    ffi_status(|| wait::block_on(FOREVER, onbeat::time::sleep(time::duration(duration)?)))
}

/// Suspends the calling fiber until `deadline`, by onbeat_now.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_sleep_until(deadline: i64) -> c_int {
    ffi_status(|| wait::block_on(FOREVER, onbeat::time::sleep_until(time::instant(deadline))))
}

/// Yields: moves the calling fiber to the back of the run queue of its priority.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_yield() -> c_int {
    ffi_status(|| Ok(fiber::yield_now()?))
}

/// Yields only if something more urgent is due, or the fiber's time slice is used up. Call it every
/// few microseconds of a long computation.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_checkpoint() -> c_int {
    ffi_status(|| Ok(fiber::checkpoint()?))
}

/// Calls `work`, and returns its result. From `deadline` on, by onbeat_now, its waits return
/// -ETIMEDOUT.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_with_deadline(
    deadline: i64,
    work: onbeat_work_fn,
    data: *mut c_void,
) -> c_int {
    ffi_value(|| {
        let work = UserData::new(data, None).bind(work)?;
        Ok(fiber::timeout_at(time::instant(deadline), work).unwrap_or_else(|late| late.0))
    })
}

/// Calls `work`, and returns its result. Its waits ignore the fiber's cancellation and outer
/// deadlines, so it can clean up. That protection ends when the `grace` of onbeat_loop_destroy runs
/// out.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_shield(work: onbeat_work_fn, data: *mut c_void) -> c_int {
    ffi_value(|| Ok(fiber::shield(UserData::new(data, None).bind(work)?)))
}
