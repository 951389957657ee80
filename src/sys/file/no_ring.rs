//! Systems without io_uring.

use std::convert::Infallible;
use std::io;
use std::marker::PhantomData;
use std::time::Instant;

use super::{Action, Request};
use crate::sys::RawDescriptor;

pub(crate) struct Ring<T>(Infallible, PhantomData<T>);

impl<T> Ring<T> {
    pub(crate) fn new(_: u32) -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "it is not used on this system"))
    }

    pub(crate) fn descriptor(&self) -> RawDescriptor {
        match self.0 {}
    }

    pub(crate) fn is_idle(&self) -> bool {
        match self.0 {}
    }

    pub(crate) fn is_retired(&self) -> bool {
        match self.0 {}
    }

    pub(crate) fn accepts(&self, _: Action) -> bool {
        match self.0 {}
    }

    pub(crate) fn push(&mut self, _: T, _: Request) {
        match self.0 {}
    }

    pub(crate) fn submit(&mut self) {
        match self.0 {}
    }

    pub(crate) fn next_finished(&mut self) -> Option<(T, Request, Option<io::Result<u64>>)> {
        match self.0 {}
    }

    pub(crate) fn wait(&self, _: Instant) -> bool {
        match self.0 {}
    }

    pub(crate) fn abandon_one(&mut self) -> Option<T> {
        match self.0 {}
    }
}
