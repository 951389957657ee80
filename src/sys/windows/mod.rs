//! Windows.

pub(crate) mod descriptor;
mod overflow;
pub(crate) mod process;
pub(crate) mod signal;
#[cfg_attr(target_arch = "aarch64", path = "no_stack.rs")]
pub(crate) mod stack;
pub(crate) mod stdio;
pub(crate) mod tcp;
mod watch;

use std::io;
use std::os::windows::io::AsRawSocket;
pub use std::os::windows::io::{AsSocket as AsDescriptor, RawSocket as RawDescriptor};

pub(crate) use overflow::catch_overflows;
pub(crate) use watch::Watch;
use windows_sys::Win32::Foundation::ERROR_CANCELLED;

#[inline]
pub(crate) fn raw_descriptor(io: &impl AsDescriptor) -> RawDescriptor {
    io.as_socket().as_raw_socket()
}

pub(crate) fn with_signals_blocked<R>(spawn: impl FnOnce() -> R) -> R {
    spawn()
}

pub(crate) fn out_of_descriptors() -> io::Error {
    io::Error::from_raw_os_error(windows_sys::Win32::Networking::WinSock::WSAEMFILE)
}

pub(crate) fn cancelled() -> io::Error {
    // Not `ERROR_OPERATION_ABORTED`, which `std` takes for a timeout.
    io::Error::from_raw_os_error(ERROR_CANCELLED as i32)
}

/// Exposes the socket of a type with a `source` field, or of the part that is named.
macro_rules! impl_descriptor {
    ($(<$param:ident>)? for $type:ty, |$this:ident| $part:expr) => {
        impl$(<$param: std::os::windows::io::AsSocket>)? std::os::windows::io::AsSocket for $type {
            #[inline]
            fn as_socket(&self) -> std::os::windows::io::BorrowedSocket<'_> {
                let $this = self;
                $part.as_socket()
            }
        }

        impl$(<$param: std::os::windows::io::AsSocket>)? std::os::windows::io::AsRawSocket for $type {
            #[inline]
            fn as_raw_socket(&self) -> std::os::windows::io::RawSocket {
                $crate::sys::raw_descriptor(self)
            }
        }
    };
    ($type:ty) => {
        $crate::sys::impl_descriptor!(for $type, |this| this.source.get_ref());
    };
}
pub(crate) use impl_descriptor;
