//! The standard streams, used without changing the flags that other processes share.

use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{self, FileType, Mode, OFlags, Stat};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, RecvFlags, SendFlags};
use rustix::stdio::{stderr, stdin, stdout};

use super::descriptor;
pub(crate) use crate::sys::Output;

/// Elsewhere, opening a descriptor's path only duplicates it, and a send may block in spite of
/// `MSG_DONTWAIT`.
const HAS_DIRECT_ROUTES: bool = cfg!(any(target_os = "linux", target_os = "android"));

/// A descriptor of our own for a standard stream, on which calls do not block.
pub(crate) struct Direct {
    fd: OwnedFd,
    is_socket: bool,
}

impl Direct {
    pub(crate) fn input() -> Option<Self> {
        Self::open(stdin(), OFlags::RDONLY)
    }

    pub(crate) fn output(output: Output) -> Option<Self> {
        Self::open(stream(output), OFlags::WRONLY)
    }

    fn open(shared: BorrowedFd<'_>, access: OFlags) -> Option<Self> {
        fill_closed();
        let allowed = fs::fcntl_getfl(shared).ok()? & OFlags::ACCMODE;
        if !HAS_DIRECT_ROUTES || ![access, OFlags::RDWR].contains(&allowed) {
            return None;
        }
        let stat = fs::fstat(shared).ok()?;
        let kind = FileType::from_raw_mode(stat.st_mode);
        let device = (fs::major(stat.st_rdev), fs::minor(stat.st_rdev));
        let fd = match (kind, device) {
            // The device is `/dev/null`.
            (FileType::Socket, _) | (FileType::CharacterDevice, (1, 3)) => {
                shared.try_clone_to_owned().ok()?
            }
            // These stand for another terminal each time: `tty0`, `tty`, `console` and `ptmx`.
            (FileType::CharacterDevice, (4, 0) | (5, 0..=2)) => return None,
            (FileType::CharacterDevice, _) if shared.is_terminal() => {
                reopen(shared, &stat, access)?
            }
            (FileType::Fifo, _) => reopen(shared, &stat, access)?,
            _ => return None,
        };
        Some(Self { fd, is_socket: kind == FileType::Socket })
    }

    pub(crate) fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        if self.is_socket {
            return Ok(net::recv(&self.fd, buf, RecvFlags::DONTWAIT)?.0);
        }
        descriptor::read(&self.fd, buf)
    }

    pub(crate) fn write(&self, buf: &[u8]) -> io::Result<usize> {
        if self.is_socket {
            let quietly = SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as _);
            return Ok(net::send(&self.fd, buf, SendFlags::DONTWAIT | quietly)?);
        }
        descriptor::write(&self.fd, buf)
    }
}

super::impl_descriptor!(for Direct, |this| this.fd);

/// Opens the same pipe or terminal with flags of its own. It fails without `/proc`, or if the file
/// belongs to another user.
fn reopen(shared: BorrowedFd<'_>, stat: &Stat, access: OFlags) -> Option<OwnedFd> {
    let flags = access | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let fd =
        fs::open(format!("/proc/self/fd/{}", shared.as_raw_fd()), flags, Mode::empty()).ok()?;
    let opened = fs::fstat(&fd).ok()?;
    ((opened.st_dev, opened.st_ino) == (stat.st_dev, stat.st_ino)).then_some(fd)
}

/// Puts `/dev/null` in place of closed standard descriptors, as Rust does before `main`. Otherwise
/// the next descriptor would take the number, and get what the program prints.
pub(crate) fn fill_closed() {
    let is_closed = |fd| rustix::io::fcntl_getfd(fd) == Err(Errno::BADF);
    while [stdin(), stdout(), stderr()].into_iter().any(is_closed) {
        match fs::open("/dev/null", OFlags::RDWR, Mode::empty()) {
            Ok(null) if null.as_raw_fd() <= stderr().as_raw_fd() => _ = null.into_raw_fd(),
            _ => return,
        }
    }
}

pub(crate) fn read_blocking(buf: &mut [u8]) -> io::Result<usize> {
    blocking(stdin(), PollFlags::IN, 0, |fd| descriptor::read(&fd, buf))
}

pub(crate) fn write_all_blocking(output: Output, mut buf: &[u8]) -> io::Result<()> {
    while !buf.is_empty() {
        let write = |fd| descriptor::write(&fd, buf);
        match blocking(stream(output), PollFlags::OUT, buf.len(), write)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => buf = &buf[count..],
        }
    }
    Ok(())
}

/// Waits for `call` even if another process has made `fd` non-blocking.
fn blocking<'a>(
    fd: BorrowedFd<'a>,
    ready: PollFlags,
    if_closed: usize,
    mut call: impl FnMut(BorrowedFd<'a>) -> io::Result<usize>,
) -> io::Result<usize> {
    loop {
        let result = call(fd);
        match result.as_ref().err().and_then(Errno::from_io_error) {
            Some(Errno::INTR) => {}
            Some(Errno::AGAIN) => {
                retry_on_intr(|| rustix::event::poll(&mut [PollFd::new(&fd, ready)], None))?;
            }
            Some(Errno::BADF) => return Ok(if_closed),
            _ => return result,
        }
    }
}

fn stream(output: Output) -> BorrowedFd<'static> {
    match output {
        Output::Stdout => stdout(),
        Output::Stderr => stderr(),
    }
}
