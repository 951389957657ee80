//! Blocking calls on files, on Unix.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::os::fd::{IntoRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{OFlags, fcntl_getfl};

use super::FileProperties;

/// A file without offsets, as something that can be waited on.
pub(crate) type Device = OwnedFd;

impl FileProperties {
    /// Also gives a second descriptor, if the file is to be used by readiness.
    pub(crate) fn of(mut file: &File) -> io::Result<(Self, Option<Device>)> {
        let flags = fcntl_getfl(file)?;
        // Some systems let a terminal seek.
        let position = match file.stream_position() {
            Err(error) if error.kind() == io::ErrorKind::NotSeekable => None,
            position => Some(position?).filter(|_| !file.is_terminal()),
        };
        let device = position.is_none().then(|| file.try_clone()).transpose()?;
        let appends = flags.contains(OFlags::APPEND);
        #[cfg(target_os = "linux")]
        let is_direct = flags.contains(OFlags::DIRECT);
        #[cfg(not(target_os = "linux"))]
        let is_direct = false;
        Ok((Self { position, appends, is_direct }, device.map(Device::from)))
    }
}

pub(super) fn read_at(file: &File, buf: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buf, offset)
}

pub(super) fn write_at(file: &File, buf: &[u8], offset: u64) -> io::Result<usize> {
    file.write_at(buf, offset)
}

/// Closes the file. A network file system may only now report that a write failed.
pub(crate) fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and is not used again, whatever the outcome.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Exposes the descriptor of a type with an `as_std` method.
macro_rules! impl_file_descriptor {
    ($type:ty) => {
        $crate::sys::impl_descriptor!(for $type, |this| this.as_std());
    };
}
pub(crate) use impl_file_descriptor;

/// A FIFO waits for its other end. A device is never shared between calls, as each open may make a
/// new one, and only one may be allowed.
pub(crate) fn id_if_open_may_wait(path: &std::path::Path) -> Option<super::FileId> {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};

    let metadata = std::fs::metadata(path).ok()?;
    metadata.file_type().is_fifo().then(|| (metadata.dev(), metadata.ino()))
}
