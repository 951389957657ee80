//! A child process. Windows has no zombies: closing the handle is enough.
#![allow(unsafe_code)]

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, AsSocket, BorrowedSocket};
use std::process::{self, ExitStatus};

use windows_sys::Win32::System::Threading::{INFINITE, WaitForSingleObject};

pub(crate) struct Process(process::Child);

impl Process {
    pub(crate) fn from_std(child: process::Child) -> Self {
        Self(child)
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(crate) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.0.try_wait()
    }

    pub(crate) fn kill(&mut self) -> io::Result<()> {
        self.0.kill()
    }

    pub(crate) fn exit_descriptor(&self) -> Option<ExitDescriptor> {
        None
    }

    pub(crate) fn exit_blocker(&self) -> io::Result<impl FnOnce() + Send + use<>> {
        let handle = self.0.as_handle().try_clone_to_owned()?;
        // SAFETY: the closure owns the handle, so it stays open during the wait.
        Ok(move || _ = unsafe { WaitForSingleObject(handle.as_raw_handle(), INFINITE) })
    }
}

pub(crate) enum ExitDescriptor {}

impl ExitDescriptor {
    pub(crate) fn check(&self) -> io::Result<()> {
        match *self {}
    }
}

impl AsSocket for ExitDescriptor {
    fn as_socket(&self) -> BorrowedSocket<'_> {
        match *self {}
    }
}
