//! Systems that cannot promise that a read will not wait.

use std::fs::File;
use std::io;

use crate::sys::AsDescriptor;

pub(crate) fn read_cached(_: &File, _: &mut [u8], _: u64) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) enum SplicePipe {}

impl SplicePipe {
    pub(crate) fn new() -> Option<Self> {
        None
    }

    pub(super) fn fill(&self, _: &File, _: u64, _: usize) -> io::Result<usize> {
        match *self {}
    }

    pub(crate) fn drain(&self, _: &impl AsDescriptor, _: usize) -> io::Result<usize> {
        match *self {}
    }
}
