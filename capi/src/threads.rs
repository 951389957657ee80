//! What crosses threads: posts, blocking jobs and the worker pool.

use std::ffi::{c_int, c_void};
use std::io;

use onbeat::pool::{self, Pool};
use onbeat::runtime::{self, RemoteJoinHandle};

use crate::error::{Error, Result, ffi_status, ffi_value};
use crate::handle::{Object, object, onbeat_id};
use crate::loop_state::{Loop, RunGuard, onbeat_loop};
use crate::raw::{self, UserData, onbeat_call_fn, onbeat_destroy_fn, onbeat_work_fn};
use crate::registry::Registry;
use crate::task::lifecycle::{SpawnOptions, onbeat_task_options};
use crate::{event_loop, time, wait};

/// Worker threads, each with a loop of its own. Any thread can give it work.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_pool {
    id: onbeat_id,
}

object!(Pool, "pool");

static POOLS: Registry<pool::Handle> = Registry::new();

/// From any thread, has `callback` called on the loop's thread. If the loop's queue is full, this
/// returns -EAGAIN. It is not safe in a signal handler. Of `options`, the priority and deadline
/// apply.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_loop_post(
    r#loop: onbeat_loop,
    callback: onbeat_call_fn,
    data: *mut c_void,
    destroy: onbeat_destroy_fn,
    options: *const onbeat_task_options,
) -> c_int {
    ffi_status(|| {
        let work = UserData::new(data, destroy).bind(callback)?;
        // SAFETY: the header requires `options` to be null or valid for its `size`.
        let options = unsafe { SpawnOptions::read(options) }?.detached()?;
        Ok(Loop::remote(r#loop.id)?.with(options).post(work)?)
    })
}

/// From any thread, makes the loop's current run return. If it is not running, its next run returns
/// at once. Tasks stay alive.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_loop_stop(r#loop: onbeat_loop) -> c_int {
    ffi_status(|| Loop::remote(r#loop.id).map(|remote| remote.stop()))
}

/// Runs `work`, which may block, on a helper thread, and waits for its optional `result`.
///
/// If the wait fails, work that has started goes on. So keep `data` off the fiber's stack, and free
/// it in `destroy`, which may be called on that thread.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_run_blocking(
    work: onbeat_work_fn,
    data: *mut c_void,
    destroy: onbeat_destroy_fn,
    result: Option<&mut c_int>,
    timeout: i64,
) -> c_int {
    ffi_status(|| {
        let work = UserData::new(data, destroy).bind(work)?;
        raw::write_out(result, wait::block_on(timeout, onbeat::blocking::run(work))??);
        Ok(())
    })
}

/// Keeps a loop handle open for a worker's runtime, for as long as the worker lives.
struct Worker(RunGuard);

impl Worker {
    fn start() -> io::Result<Self> {
        let remote = runtime::Handle::current().ok_or(io::ErrorKind::NotFound)?;
        RunGuard::new(Loop::open(None, remote))
            .map(Self)
            .or(Err(io::ErrorKind::ResourceBusy.into()))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _reported_on_stderr = event_loop::close(self.0.0);
    }
}

/// Starts `workers` threads, or for zero one for each core.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_pool_create(workers: usize, pool: Option<&mut onbeat_pool>) -> c_int {
    ffi_status(|| {
        let created = raw::required(pool)?;
        let builder = if workers == 0 { Pool::builder() } else { Pool::builder().workers(workers) };
        let pool = builder.build_with(|_| Worker::start(), |_| ())?;
        let remote = pool.handle().clone();
        created.id = pool.insert();
        POOLS.insert(created.id, remote);
        Ok(())
    })
}

/// # Safety
///
/// `options` is null or valid for its `size`, and its `name` is null or a C string.
unsafe fn submit(
    pool: onbeat_pool,
    work: impl FnOnce() -> c_int + Send + 'static,
    options: *const onbeat_task_options,
) -> Result<RemoteJoinHandle<c_int>> {
    // SAFETY: the caller upholds this function's contract.
    let options = unsafe { SpawnOptions::read(options) }?.detached()?;
    Ok(POOLS.find::<Pool>(pool.id)?.with(options).spawn_fiber(work)?)
}

/// From any thread, starts a fiber on the least loaded worker, where it stays. If the pool's queues
/// are full, this returns -EAGAIN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_pool_spawn(
    pool: onbeat_pool,
    work: onbeat_work_fn,
    data: *mut c_void,
    destroy: onbeat_destroy_fn,
    options: *const onbeat_task_options,
) -> c_int {
    ffi_status(|| {
        let work = UserData::new(data, destroy).bind(work)?;
        // SAFETY: the header requires `options` to be null or valid for its `size`.
        unsafe { submit(pool, work, options) }.map(drop)
    })
}

/// As onbeat_pool_spawn, and waits for the fiber's optional `result`. If the wait fails, that fiber
/// is cancelled but may not have ended: treat `data` as for onbeat_run_blocking.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_pool_run(
    pool: onbeat_pool,
    work: onbeat_work_fn,
    data: *mut c_void,
    destroy: onbeat_destroy_fn,
    options: *const onbeat_task_options,
    result: Option<&mut c_int>,
    timeout: i64,
) -> c_int {
    ffi_status(|| {
        let work = UserData::new(data, destroy).bind(work)?;
        // Nothing is started for a caller that cannot wait.
        wait::block_on(timeout, async {})?;
        // SAFETY: the header requires `options` to be null or valid for its `size`.
        let mut job = unsafe { submit(pool, work, options) }?;
        let joined = wait::block_on(timeout, &mut job);
        if joined.is_err() {
            job.cancel();
        }
        raw::write_out(result, joined?.map_err(io::Error::from)?);
        Ok(())
    })
}

/// Returns the number of the worker that the caller runs on, from zero.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_pool_worker_index() -> c_int {
    ffi_value(|| {
        Ok(pool::worker_index().ok_or(Error::context("this is not a pool's worker"))? as c_int)
    })
}

/// Cancels the pool's tasks, gives them `grace` to clean up, and blocks until the workers have
/// ended. Call it on the thread that made the pool, outside any task.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_pool_destroy(pool: onbeat_pool, grace: i64) -> c_int {
    ffi_status(|| {
        let grace = time::duration(grace)?;
        RunGuard::ensure_not_running()?;
        let owned = Pool::take(pool.id)?;
        POOLS.remove(pool.id);
        drop(owned.shutdown(grace));
        Ok(())
    })
}
