//! The standard streams. They are always relayed, through `std`, which knows the console's encoding.

use std::io::{self, Read, Write};
use std::os::windows::io::{AsSocket, BorrowedSocket};

pub(crate) use crate::sys::Output;

pub(crate) enum Direct {}

impl Direct {
    pub(crate) fn input() -> Option<Self> {
        None
    }

    pub(crate) fn output(_: Output) -> Option<Self> {
        None
    }

    pub(crate) fn read(&self, _: &mut [u8]) -> io::Result<usize> {
        match *self {}
    }

    pub(crate) fn write(&self, _: &[u8]) -> io::Result<usize> {
        match *self {}
    }
}

impl AsSocket for Direct {
    fn as_socket(&self) -> BorrowedSocket<'_> {
        match *self {}
    }
}

/// A new handle never takes the place of a missing standard one.
pub(crate) fn fill_closed() {}

pub(crate) fn read_blocking(buf: &mut [u8]) -> io::Result<usize> {
    io::stdin().read(buf)
}

pub(crate) fn write_all_blocking(output: Output, buf: &[u8]) -> io::Result<()> {
    match output {
        Output::Stdout => io::stdout().write_all(buf).and_then(|()| io::stdout().flush()),
        Output::Stderr => io::stderr().write_all(buf),
    }
}
