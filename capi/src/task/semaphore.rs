//! Counting semaphores.

use std::ffi::c_int;

use libc::ssize_t;
pub(crate) use onbeat::sync::Semaphore;

use crate::error::{Error, ffi_status, ffi_value};
use crate::handle::{Object, object, onbeat_id};
use crate::task::lifecycle::onbeat_task;
use crate::task::step::{self, WaitOutput};
use crate::{raw, wait};

/// A count of units, for the tasks of one thread. The most urgent waiter is served first.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_semaphore {
    id: onbeat_id,
}

object!(Semaphore, "semaphore");

const OVERFLOW: Error =
    Error::Message(-libc::EOVERFLOW, "a semaphore holds at most SSIZE_MAX units");

/// Makes a semaphore with `value` units.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_semaphore_create(
    value: usize,
    semaphore: Option<&mut onbeat_semaphore>,
) -> c_int {
    ffi_status(|| {
        let created = raw::required(semaphore)?;
        ssize_t::try_from(value).or(Err(OVERFLOW))?;
        created.id = Semaphore::new(value).insert();
        Ok(())
    })
}

/// Adds `count` units, and wakes the waiters that they satisfy.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_semaphore_signal(semaphore: onbeat_semaphore, count: usize) -> c_int {
    ffi_status(|| {
        let semaphore = Semaphore::get(semaphore.id)?;
        ssize_t::try_from(semaphore.value().saturating_add(count)).or(Err(OVERFLOW))?;
        semaphore.signal(count);
        Ok(())
    })
}

/// Waits for `count` units, and takes them. If it fails, it has taken none.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_semaphore_wait(
    semaphore: onbeat_semaphore,
    count: usize,
    timeout: i64,
) -> c_int {
    ffi_status(|| {
        let semaphore = Semaphore::get(semaphore.id)?;
        wait::block_on(timeout, semaphore.while_open(semaphore.consume(count)))?
    })
}

/// Takes `count` units, or returns -EAGAIN.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_semaphore_try_wait(semaphore: onbeat_semaphore, count: usize) -> c_int {
    ffi_status(|| {
        let was_taken = Semaphore::get(semaphore.id)?.try_consume(count);
        if was_taken { Ok(()) } else { Err(Error::os(libc::EAGAIN)) }
    })
}

/// Returns the units that are free.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_semaphore_value(semaphore: onbeat_semaphore) -> ssize_t {
    ffi_value(|| Semaphore::get(semaphore.id)?.value().try_into().or(Err(OVERFLOW)))
}

/// Frees a semaphore. Its waiters get ONBEAT_ESTALE.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_semaphore_destroy(semaphore: onbeat_semaphore) -> c_int {
    ffi_status(|| Semaphore::remove(semaphore.id).map(drop))
}

/// Waits for `count` units. The next step takes them with onbeat_step_take_units, or they go back.
/// A step waits for one semaphore or child at a time: a second replaces the first.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_wait_semaphore(
    task: onbeat_task,
    semaphore: onbeat_semaphore,
    count: usize,
) -> c_int {
    step::add_wait(task, |cx| {
        let semaphore = Semaphore::get(semaphore.id)?;
        Ok(cx.wait_on(async move {
            semaphore.while_open(semaphore.acquire_many_owned(count)).await.map(Some)
        })?)
    })
}

/// Takes the units that the last step waited for. It returns 1 if they have come, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_take_units(task: onbeat_task) -> c_int {
    ffi_value(|| {
        let units = step::in_step(task, |cx| cx.output::<WaitOutput>().unwrap_or(Ok(None)))?;
        let Some(units) = units else { return Ok(0) };
        units.forget();
        Ok(1)
    })
}
