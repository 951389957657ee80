//! What sets pipes and FIFOs apart from other descriptors.
#![allow(unsafe_code)]

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{FileType, OFlags};

pub(crate) use super::sigpipe::keep_silent;

pub(crate) fn is_pipe(fd: &OwnedFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(fd)?.st_mode) == FileType::Fifo)
}

pub(crate) fn can_read(fd: &OwnedFd) -> io::Result<bool> {
    Ok(rustix::fs::fcntl_getfl(fd)? & OFlags::RWMODE != OFlags::WRONLY)
}

pub(crate) fn can_write(fd: &OwnedFd) -> io::Result<bool> {
    Ok(rustix::fs::fcntl_getfl(fd)? & OFlags::RWMODE != OFlags::RDONLY)
}

/// Whether opening a FIFO to write failed because nobody has it open to read.
pub(crate) fn lacks_reader(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENXIO)
}

/// Whether a FIFO's empty read was its end. It reads the same before its first writer has come,
/// but POSIX has `poll` report a hang-up only after one has left. Darwin's reports neither.
pub(crate) fn has_ended(fifo: &OwnedFd) -> io::Result<bool> {
    if cfg!(target_vendor = "apple") {
        return Ok(true);
    }
    let mut polled = [PollFd::new(fifo, PollFlags::IN)];
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, Some(&Timespec::default())))?;
    Ok(polled[0].revents().contains(PollFlags::HUP) && rustix::io::ioctl_fionread(fifo)? == 0)
}

/// Closes a pipe's writing end but keeps its number, which then stands for a pipe with no reader.
pub(crate) fn hang_up(writer: &OwnedFd) -> io::Result<()> {
    let (_, broken) = io::pipe()?;
    keep_silent(broken.as_fd(), true)?;
    // SAFETY: the view is never dropped, and `dup` leaves its number open for the real owner.
    let mut view = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(writer.as_raw_fd()) });
    cfg_select! {
        any(target_vendor = "apple", target_os = "android") => {
            rustix::io::dup2(&broken, &mut view)?;
            rustix::io::fcntl_setfd(writer, rustix::io::FdFlags::CLOEXEC)?;
        }
        _ => { rustix::io::dup3(&broken, &mut view, rustix::io::DupFlags::CLOEXEC)?; }
    }
    Ok(())
}
