//! Blocking calls on files, on Windows.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::os::windows::fs::FileExt;
use std::os::windows::io::{AsRawHandle, IntoRawHandle, OwnedSocket};

use windows_sys::Win32::Foundation::CloseHandle;
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_PIPE, GetFileType};

use super::FileProperties;

/// Only a socket can be waited on, and no file is one.
pub(crate) type Device = OwnedSocket;

impl FileProperties {
    /// A handle that may only append does so whatever the offset, so that need not be known.
    pub(crate) fn of(mut file: &File) -> io::Result<(Self, Option<Device>)> {
        // SAFETY: the handle is open.
        if unsafe { GetFileType(file.as_raw_handle()) } == FILE_TYPE_PIPE || file.is_terminal() {
            let message = "on Windows, a read of a pipe or a console could not be cancelled";
            return Err(io::Error::new(io::ErrorKind::Unsupported, message));
        }
        // A device such as `NUL` has no position, and ignores offsets.
        let position = Some(file.stream_position().unwrap_or(0));
        Ok((Self { position, ..Self::default() }, None))
    }
}

pub(super) fn read_at(file: &File, buf: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buf, offset)
}

pub(super) fn write_at(file: &File, buf: &[u8], offset: u64) -> io::Result<usize> {
    file.seek_write(buf, offset)
}

pub(crate) fn close(file: File) -> io::Result<()> {
    // SAFETY: the handle is ours, and is not used again, whatever the outcome.
    match unsafe { CloseHandle(file.into_raw_handle()) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Exposes the handle of a type with an `as_std` method.
macro_rules! impl_file_descriptor {
    ($type:ty) => {
        impl std::os::windows::io::AsHandle for $type {
            fn as_handle(&self) -> std::os::windows::io::BorrowedHandle<'_> {
                self.as_std().as_handle()
            }
        }

        impl std::os::windows::io::AsRawHandle for $type {
            fn as_raw_handle(&self) -> std::os::windows::io::RawHandle {
                self.as_std().as_raw_handle()
            }
        }
    };
}
pub(crate) use impl_file_descriptor;

pub(crate) fn id_if_open_may_wait(_: &std::path::Path) -> Option<super::FileId> {
    None
}
