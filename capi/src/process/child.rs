//! Child processes.

use std::cell::RefCell;
use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;

use libc::pid_t;
use onbeat::process;
use onbeat::signal::Signal;

use crate::error::{Error, Result, ffi_status};
use crate::handle::{Object, object, onbeat_id};
use crate::raw;
use crate::task::lifecycle::onbeat_task;
use crate::task::step::{self, WaitOutput};

/// A child process.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct onbeat_child {
    id: onbeat_id,
}

struct Child(RefCell<process::Child>);

object!(Child, "child");

impl Child {
    fn reap(&self, status: Option<&mut c_int>) -> Result<()> {
        let exit_status = self.0.borrow_mut().try_wait()?.ok_or(Error::os(libc::EAGAIN))?;
        raw::write_out(status, exit_status.into_raw());
        Ok(())
    }
}

/// Takes over a child that fork or posix_spawn made. Other code must not wait for it from now on.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_child_adopt(pid: pid_t, child: Option<&mut onbeat_child>) -> c_int {
    ffi_status(|| {
        let created = raw::required(child)?;
        let pid = pid.try_into().or(Err(Error::os(libc::ECHILD)))?;
        created.id = Child(process::Child::from_id(pid)?.into()).insert();
        Ok(())
    })
}

/// Waits for the child to end. The optional `status` is as waitpid returns it, and can be asked for
/// again. If the wait fails, the child lives on.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_child_wait(
    child: onbeat_child,
    status: Option<&mut c_int>,
    timeout: i64,
) -> c_int {
    ffi_status(|| {
        let child = Child::get(child.id)?;
        let exit = child.0.borrow_mut().exited();
        child.wait(timeout, exit)?;
        child.reap(status)
    })
}

/// As onbeat_child_wait, from anywhere. If the child has not ended, it returns -EAGAIN.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_child_try_wait(child: onbeat_child, status: Option<&mut c_int>) -> c_int {
    ffi_status(|| Child::get(child.id)?.reap(status))
}

/// Sends the child a signal. It never reaches another process that has reused its pid.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_child_signal(child: onbeat_child, number: c_int) -> c_int {
    ffi_status(|| Ok(Child::get(child.id)?.0.borrow_mut().signal(Signal::from_raw(number))?))
}

/// Frees the handle. A child that is running goes on, and leaves no zombie.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_child_destroy(child: onbeat_child) -> c_int {
    ffi_status(|| Child::remove(child.id).map(drop))
}

/// Waits until the child has ended, so that onbeat_child_try_wait has its status.
#[unsafe(no_mangle)]
pub extern "C" fn onbeat_step_wait_child(task: onbeat_task, child: onbeat_child) -> c_int {
    step::add_wait(task, |cx| {
        let child = Child::get(child.id)?;
        let exit = child.0.borrow_mut().exited();
        Ok(cx.wait_on(async move {
            child.while_open(exit).await??;
            WaitOutput::Ok(None)
        })?)
    })
}
