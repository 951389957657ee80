//! Allocating memory and faulting it in up front, for a fixed capacity.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::{io, iter};

use slab::Slab;

/// Makes room for `len` items in all, and has the system back that room with memory now.
pub(crate) fn reserve_touched<T>(vec: &mut Vec<T>, len: usize) -> io::Result<()> {
    vec.try_reserve_exact(len.saturating_sub(vec.len()))?;
    let spare = black_box(vec.spare_capacity_mut());
    spare.fill_with(MaybeUninit::zeroed);
    black_box(spare);
    Ok(())
}

/// An empty slab whose room for `len` entries has been touched.
pub(crate) fn touched_slab<T>(len: usize, filler: impl FnMut() -> T) -> io::Result<Slab<T>> {
    // A slab aborts when memory is refused, so ask first in a way that can fail.
    Vec::<(usize, T)>::new().try_reserve_exact(len)?;
    let mut slab: Slab<T> = iter::repeat_with(filler).take(len).enumerate().collect();
    slab.clear();
    Ok(slab)
}
