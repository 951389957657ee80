//! Signals.

use std::ffi::c_int;

use onbeat::signal::{Delivery, Listener, Signal};

use crate::error::{ffi_status, ffi_value};
use crate::handle::{Object, object, onbeat_id};
use crate::raw;
use crate::task::lifecycle::onbeat_task;
use crate::task::step;

/// Receives a set of signals for as long as it exists, so none is lost between two waits.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_signals {
    id: onbeat_id,
}

object!(Listener, "signals");

fn unpack(delivery: Delivery, times: Option<&mut usize>) -> c_int {
    raw::write_out(times, delivery.count);
    delivery.signal.as_raw()
}

/// Starts to listen for `count` signal numbers. Every listener receives each signal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn onbeat_signals_create(
    numbers: *const c_int,
    count: usize,
    signals: Option<&mut onbeat_signals>,
) -> c_int {
    ffi_status(|| {
        let created = raw::required(signals)?;
        // SAFETY: the header requires each pointer to be null or valid during the call.
        let numbers = unsafe { raw::items(numbers, count) }?;
        created.id = Listener::new(numbers.iter().copied().map(Signal::from_raw))?.insert();
        Ok(())
    })
}

/// Waits for a signal, and returns its number. The optional `times` is how often it came.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_signals_wait(
    signals: onbeat_signals,
    times: Option<&mut usize>,
    timeout: i64,
) -> c_int {
    ffi_value(|| {
        let listener = Listener::get(signals.id)?;
        Ok(unpack(listener.wait(timeout, listener.recv())?, times))
    })
}

/// As onbeat_signals_wait, from anywhere. If none has come, it returns -EAGAIN.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_signals_try_wait(
    signals: onbeat_signals,
    times: Option<&mut usize>,
) -> c_int {
    ffi_value(|| Ok(unpack(Listener::get(signals.id)?.try_recv()?, times)))
}

/// Stops listening. A signal that has no listener left gets its earlier action back.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_signals_destroy(signals: onbeat_signals) -> c_int {
    ffi_status(|| Listener::remove(signals.id).map(drop))
}

/// Waits until onbeat_signals_try_wait has a signal to return.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_wait_signals(task: onbeat_task, signals: onbeat_signals) -> c_int {
    step::add_wait(task, |cx| Ok(cx.wait_readable(&*Listener::get(signals.id)?)?))
}
