//! A reactor that never grows.

use std::io;

use super::Reactor;
use super::borrowed::{BORROWS_PER_WAIT, Borrow};
use super::scheduled_io::{IoKey, ScheduledIo};
use super::table::Limits;
use crate::sys::RawDescriptor;
use crate::util::{WakerLists, reserve_touched, touched_slab};

/// About how many bytes a reactor with these limits takes. `None` if that overflows.
pub(crate) fn bytes_for(descriptors: usize, waits: usize) -> Option<usize> {
    let per_descriptor = size_of::<ScheduledIo>() + 3 * size_of::<(RawDescriptor, IoKey)>();
    let per_wait = WakerLists::BYTES_PER_WAITER + BORROWS_PER_WAIT * size_of::<Borrow>();
    descriptors.checked_mul(per_descriptor)?.checked_add(waits.checked_mul(per_wait)?)
}

impl Reactor {
    /// Makes and touches all the memory that this many descriptors and waits can need.
    pub(crate) fn preallocate(&mut self, descriptors: usize, waits: usize) -> io::Result<()> {
        self.home.lock().preallocate(Limits { descriptors, waits })?;
        self.borrows.replace(touched_slab(waits * BORROWS_PER_WAIT, Borrow::filler)?);
        reserve_touched(self.ready.get_mut(), 2 * waits)?;
        self.is_fixed = true;
        Ok(())
    }

    /// Fails if the reactor is fixed and full.
    #[inline]
    pub(crate) fn check_room(&self) -> io::Result<()> {
        if self.is_fixed { self.home.lock().check_descriptors() } else { Ok(()) }
    }

    /// How many descriptors are watched, the most there have been, and the most there may be.
    pub(crate) fn usage(&self) -> (usize, usize, Option<usize>) {
        self.home.lock().usage()
    }
}
