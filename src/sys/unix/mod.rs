//! Linux, Android, Apple's systems and the BSDs.

mod overflow;
mod stack;
pub(crate) mod tcp;
mod watch;

use std::io;
use std::os::fd::AsRawFd;
pub use std::os::fd::{AsFd as AsDescriptor, RawFd as RawDescriptor};

pub(crate) use overflow::catch_overflows;
pub(crate) use stack::{Stack, map_stacks};
pub(crate) use watch::Watch;

#[inline]
pub(crate) fn raw_descriptor(io: &impl AsDescriptor) -> RawDescriptor {
    io.as_fd().as_raw_fd()
}

pub(crate) fn cancelled() -> io::Error {
    io::Error::from_raw_os_error(libc::ECANCELED)
}

/// Exposes the descriptor of a type with a `source` field.
macro_rules! impl_descriptor {
    ($type:ty) => {
        impl std::os::fd::AsFd for $type {
            #[inline]
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.source.get_ref().as_fd()
            }
        }

        impl std::os::fd::AsRawFd for $type {
            #[inline]
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                self.source.get_ref().as_raw_fd()
            }
        }
    };
}
pub(crate) use impl_descriptor;
