//! A child process. Its number is ours until we reap it, so nothing here can reach another process.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};
use std::thread;
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, waitid, waitpid};

#[cfg(not(any(target_os = "linux", target_os = "android")))]
use crate::sys::kqueue::exit_notice as notice;
use crate::sys::lock::Mutex;

/// Asks whether a child has ended, and leaves it to be reaped.
const PEEK: WaitIdOptions = WaitIdOptions::EXITED.union(WaitIdOptions::NOWAIT);

/// Children whose reaping thread could not be started. Later spawns and drops look at them again.
static UNATTENDED: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

pub(crate) struct Process {
    pid: Pid,
    /// `None` while the number is ours. An error says that other code reaped the child.
    outcome: Option<Result<ExitStatus, Errno>>,
}

impl Process {
    pub(crate) fn from_std(mut child: process::Child) -> Self {
        reap_unattended();
        // `std` remembers the status if it has been waited for already.
        let outcome = child.try_wait().map_err(|_| Errno::CHILD).transpose();
        Self { pid: Pid::from_child(&child), outcome }
    }

    pub(crate) fn from_id(id: u32) -> io::Result<Self> {
        let pid = i32::try_from(id).ok().and_then(Pid::from_raw).ok_or(Errno::CHILD)?;
        can_be_reaped(WaitId::Pid(pid))?;
        Ok(Self { pid, outcome: None })
    }

    pub(crate) fn id(&self) -> u32 {
        self.pid.as_raw_pid().unsigned_abs()
    }

    pub(crate) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.outcome = self.outcome.or_else(|| try_reap(self.pid).transpose());
        Ok(self.outcome.transpose()?)
    }

    pub(crate) fn kill(&mut self) -> io::Result<()> {
        self.signal(libc::SIGKILL)
    }

    pub(crate) fn signal(&mut self, signal: i32) -> io::Result<()> {
        // If other code has reaped the child, this is how we learn that the number is not ours.
        match self.try_wait() {
            Ok(None) => super::signal::send(self.pid, signal),
            Ok(Some(_)) | Err(_) => Ok(()),
        }
    }

    /// `None` if the system has no such thing, or refuses one.
    pub(crate) fn exit_descriptor(&self) -> Option<ExitDescriptor> {
        notice::open(self.pid).map(|notice| ExitDescriptor(notice, self.pid))
    }

    /// A call that blocks until the child has ended, and does not reap it.
    pub(crate) fn exit_blocker(&self) -> io::Result<impl FnOnce() + Send + use<>> {
        let pid = self.pid;
        Ok(move || {
            // Darwin also reports a child that has only stopped, and goes on doing so.
            while let Ok(Some(status)) = retry_on_intr(|| waitid(WaitId::Pid(pid), PEEK))
                && status.stopped()
            {
                thread::sleep(Duration::from_millis(10));
            }
        })
    }
}

impl Drop for Process {
    /// Only a thread is sure to be there when the child ends: every runtime may be gone by then.
    fn drop(&mut self) {
        reap_unattended();
        if matches!(self.try_wait(), Ok(None)) {
            let pid = self.pid;
            let reap = move || _ = retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
            if crate::sys::start_helper("onbeat-reap", reap).is_err() {
                UNATTENDED.lock().push(pid);
            }
        }
    }
}

pub(in crate::sys) fn can_be_reaped(child: WaitId<'_>) -> Result<bool, Errno> {
    Ok(waitid(child, PEEK | WaitIdOptions::NOHANG)?.is_some_and(|status| !status.stopped()))
}

fn try_reap(pid: Pid) -> Result<Option<ExitStatus>, Errno> {
    let status = waitpid(Some(pid), WaitOptions::NOHANG)?;
    Ok(status.map(|(_, status)| ExitStatus::from_raw(status.as_raw())))
}

fn reap_unattended() {
    if let Some(mut unattended) = UNATTENDED.try_lock() {
        unattended.retain(|&pid| try_reap(pid) == Ok(None));
    }
}

/// Becomes readable when a child ends.
pub(crate) struct ExitDescriptor(OwnedFd, Pid);

impl ExitDescriptor {
    /// `WouldBlock` until the child can be reaped, or has been.
    pub(crate) fn check(&self) -> io::Result<()> {
        match notice::has_ended(&self.0, self.1) {
            Ok(false) => Err(io::ErrorKind::WouldBlock.into()),
            Ok(true) | Err(Errno::CHILD) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for ExitDescriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(target_os = "linux")]
mod notice {
    use rustix::process::{PidfdFlags, pidfd_open};

    use super::*;

    /// Linux 5.3 can open one, but it takes 5.4 to wait on it.
    pub(super) fn open(pid: Pid) -> Option<OwnedFd> {
        pidfd_open(pid, PidfdFlags::empty()).ok().filter(|fd| has_ended(fd, pid).is_ok())
    }

    pub(super) fn has_ended(fd: &OwnedFd, _: Pid) -> Result<bool, Errno> {
        can_be_reaped(WaitId::PidFd(fd.as_fd()))
    }
}

/// Android may kill a process for trying a pidfd.
#[cfg(target_os = "android")]
mod notice {
    use super::*;

    pub(super) fn open(_: Pid) -> Option<OwnedFd> {
        None
    }

    pub(super) fn has_ended(_: &OwnedFd, _: Pid) -> Result<bool, Errno> {
        Err(Errno::NOSYS)
    }
}
