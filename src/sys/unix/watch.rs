//! A descriptor's registration with epoll or kqueue.
#![allow(unsafe_code)]

use std::os::fd::RawFd;
use std::{io, mem};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::fs::FileType;

use crate::sys::Watched;

const IS_KQUEUE: bool = !cfg!(any(target_os = "linux", target_os = "android"));

pub(crate) struct Watch(RawFd);

impl Watch {
    pub(crate) const ONE_SHOT: bool = false;
    pub(crate) const CAN_BE_DOUBLED: bool = true;
    pub(crate) const PRIORITY: Option<Interest> = cfg_select! {
        any(target_os = "linux", target_os = "android") => Some(Interest::PRIORITY),
        _ => None,
    };

    pub(crate) fn start(
        registry: &Registry,
        fd: RawFd,
        token: Token,
        interest: Interest,
    ) -> io::Result<Watched<Self>> {
        if IS_KQUEUE && is_on_disk(fd) {
            return Ok(Watched::AlwaysReady);
        }
        let mut watch = Self(fd);
        let started = match registry.register(&mut SourceFd(&fd), token, with_urgent_data(interest))
        {
            // The descriptor was closed while watched, lived on in a duplicate, and has its old
            // number again.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                watch.modify(registry, token, interest)
            }
            started => started,
        };
        match started {
            Ok(()) => Ok(Watched::Yes(watch)),
            Err(error) if never_blocks(&error) => Ok(Watched::AlwaysReady),
            Err(error) => Err(error),
        }
    }

    /// `borrowed` says that other code may have closed the descriptor since the watch began.
    pub(crate) fn renew(
        &mut self,
        registry: &Registry,
        token: Token,
        interest: Interest,
        borrowed: bool,
    ) -> io::Result<Watched<()>> {
        match self.modify(registry, token, interest) {
            Ok(()) => Ok(Watched::Yes(())),
            Err(error)
                if borrowed
                    && (error.kind() == io::ErrorKind::NotFound || never_blocks(&error)) =>
            {
                Ok(Watched::Replaced)
            }
            Err(error) => Err(error),
        }
    }

    /// Asks the system, without waiting. A hang-up or an error counts as ready.
    pub(crate) fn is_ready(fd: RawFd, interest: Interest) -> bool {
        let events = match (interest.is_readable(), interest.is_writable()) {
            (true, _) => libc::POLLIN,
            (_, true) => libc::POLLOUT,
            _ => libc::POLLPRI,
        };
        let mut polled = libc::pollfd { fd, events, revents: 0 };
        // SAFETY: it is given one `pollfd`. A closed descriptor is only a result.
        unsafe { libc::poll(&mut polled, 1, 0) != 0 }
    }

    pub(crate) fn stop(self, registry: &Registry) {
        let _already_closed = registry.deregister(&mut SourceFd(&self.0));
    }

    fn modify(&mut self, registry: &Registry, token: Token, interest: Interest) -> io::Result<()> {
        registry.reregister(&mut SourceFd(&self.0), token, with_urgent_data(interest))
    }
}

/// kqueue would take such a file, but never report it readable at its end, nor watch it for
/// writing.
fn is_on_disk(fd: RawFd) -> bool {
    // SAFETY: all zeros is a valid `stat`, which the call fills in. A closed descriptor is an
    // error.
    let mode = unsafe {
        let mut stat: libc::stat = mem::zeroed();
        libc::fstat(fd, &mut stat);
        stat.st_mode
    };
    matches!(FileType::from_raw_mode(mode as _), FileType::RegularFile | FileType::Directory)
}

/// epoll answers `EPERM` for regular files and directories, and kqueue `ENODEV` for some devices.
fn never_blocks(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENODEV))
}

/// A TCP read stops short at the urgent mark with more data behind it, so readers must hear of one.
fn with_urgent_data(interest: Interest) -> Interest {
    Watch::PRIORITY.filter(|_| interest.is_readable()).map_or(interest, |urgent| interest | urgent)
}
