//! Linux, Android, Apple's systems and the BSDs.

pub(crate) mod descriptor;
mod overflow;
mod pages;
pub(crate) mod pipe;
pub(crate) mod process;
pub(crate) mod signal;
mod sigpipe;
pub(crate) mod stack;
pub(crate) mod stdio;
pub(crate) mod tcp;
mod thread;
mod watch;

use std::io;
use std::os::fd::AsRawFd;
pub use std::os::fd::{AsFd as AsDescriptor, RawFd as RawDescriptor};

pub(crate) use overflow::catch_overflows;
pub(crate) use sigpipe::without_sigpipe;
pub(crate) use thread::with_signals_blocked;
pub(crate) use watch::Watch;

#[inline]
pub(crate) fn raw_descriptor(io: &impl AsDescriptor) -> RawDescriptor {
    io.as_fd().as_raw_fd()
}

pub(crate) fn out_of_descriptors() -> io::Error {
    io::Error::from_raw_os_error(libc::EMFILE)
}

pub(crate) fn cancelled() -> io::Error {
    io::Error::from_raw_os_error(libc::ECANCELED)
}

/// Exposes the descriptor of a type with a `source` field, or of the part that is named.
macro_rules! impl_descriptor {
    ($(<$param:ident>)? for $type:ty, |$this:ident| $part:expr) => {
        impl$(<$param: std::os::fd::AsFd>)? std::os::fd::AsFd for $type {
            #[inline]
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                let $this = self;
                $part.as_fd()
            }
        }

        impl$(<$param: std::os::fd::AsFd>)? std::os::fd::AsRawFd for $type {
            #[inline]
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                $crate::sys::raw_descriptor(self)
            }
        }
    };
    ($type:ty) => {
        $crate::sys::impl_descriptor!(for $type, |this| this.source.get_ref());
    };
}
pub(crate) use impl_descriptor;
