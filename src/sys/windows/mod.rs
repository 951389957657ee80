//! Windows.

mod stack;
pub(crate) mod tcp;
mod watch;

use std::io;
use std::os::windows::io::AsRawSocket;
pub use std::os::windows::io::{AsSocket as AsDescriptor, RawSocket as RawDescriptor};

pub(crate) use stack::{Stack, catch_overflows, map_stacks};
pub(crate) use watch::Watch;
use windows_sys::Win32::Foundation::ERROR_CANCELLED;

#[inline]
pub(crate) fn raw_descriptor(io: &impl AsDescriptor) -> RawDescriptor {
    io.as_socket().as_raw_socket()
}

pub(crate) fn cancelled() -> io::Error {
    // Not `ERROR_OPERATION_ABORTED`, which `std` takes for a timeout.
    io::Error::from_raw_os_error(ERROR_CANCELLED as i32)
}

/// Exposes the socket of a type with a `source` field.
macro_rules! impl_descriptor {
    ($type:ty) => {
        impl std::os::windows::io::AsSocket for $type {
            #[inline]
            fn as_socket(&self) -> std::os::windows::io::BorrowedSocket<'_> {
                self.source.get_ref().as_socket()
            }
        }

        impl std::os::windows::io::AsRawSocket for $type {
            #[inline]
            fn as_raw_socket(&self) -> std::os::windows::io::RawSocket {
                self.source.get_ref().as_raw_socket()
            }
        }
    };
}
pub(crate) use impl_descriptor;
