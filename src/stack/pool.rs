//! The pool of fiber stacks.
//!
//! A spawn only reserves a stack. The fiber takes one when it first runs, and gets the one that was
//! used last, so fibers that never wait all run on the same warm memory.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use super::shelf::{PooledStack, Shelf};
use crate::sched::{Exhausted, Resource, Room, SpawnError, Usage, Wait};
use crate::sys::{self, OverflowCheck};

const MIN_STACK: usize = 16 * 1024;
const DEFAULT_STACK: usize = 256 * 1024;

/// How much of one fiber stack has been used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackMark {
    /// The stack's size in bytes.
    pub size: usize,
    /// The most bytes that any fiber has used of it.
    pub high_water: usize,
}

pub(crate) struct StackPool {
    /// Sorted by size.
    shelves: RefCell<Vec<Rc<Shelf>>>,
    /// With a fixed capacity: the producers that wait for a stack.
    room: Option<Room>,
    default_size: usize,
    /// Some shelf has more warm stacks than it keeps.
    has_surplus: Rc<Cell<bool>>,
}

/// The right to one stack.
pub(crate) struct StackReservation(Rc<Shelf>);

/// The size that a stack of a fixed capacity gets.
pub(super) fn fixed_size(bytes: usize) -> Option<usize> {
    bytes.max(MIN_STACK).checked_next_multiple_of(4096)
}

impl StackPool {
    pub(super) fn growing(default_size: Option<usize>) -> Self {
        Self::new(Vec::new(), None, default_size.unwrap_or(DEFAULT_STACK))
    }

    fn new(shelves: Vec<Rc<Shelf>>, room: Option<Room>, default_size: usize) -> Self {
        Self { shelves: RefCell::new(shelves), room, default_size, has_surplus: Rc::default() }
    }

    /// Makes and touches `classes`, which are sizes and counts in order of size, and never more.
    pub(super) fn fixed(
        default_size: Option<usize>,
        classes: &[(usize, usize)],
        mut region: Option<&'static mut [u8]>,
        check: OverflowCheck,
    ) -> io::Result<Self> {
        let room = Room::new(classes.iter().map(|&(size, _)| size), &Wait::Capacity);
        let mut shelves = Vec::new();
        for &(size, count) in classes {
            sys::catch_overflows(check)?;
            shelves.push(Rc::new(Shelf::fixed(size, count, region.as_mut(), room.clone())?));
        }
        let default_size =
            default_size.or(classes.first().map(|&(size, _)| size)).unwrap_or(MIN_STACK);
        Ok(Self::new(shelves, Some(room), default_size))
    }

    #[inline]
    pub(crate) fn default_size(&self) -> usize {
        self.default_size
    }

    /// Reserves a stack of at least `bytes`. `check` will see this thread's memory faults.
    #[inline]
    pub(crate) fn reserve(
        &self,
        bytes: usize,
        check: OverflowCheck,
    ) -> Result<StackReservation, SpawnError> {
        let shelf = match self.room {
            _ if !sys::switch::IS_POSSIBLE => return Err(SpawnError::NoFibers),
            Some(_) => self.fixed_shelf(bytes)?,
            None => self.growing_shelf(bytes, check)?,
        };
        shelf.promise();
        Ok(StackReservation(shelf))
    }

    #[inline]
    fn growing_shelf(&self, bytes: usize, check: OverflowCheck) -> Result<Rc<Shelf>, SpawnError> {
        // Powers of two, so that stacks of nearly the same size can stand in for each other.
        let size = bytes.max(MIN_STACK).checked_next_power_of_two().unwrap_or(bytes);
        let found = self.shelves.borrow().iter().find(|shelf| shelf.size == size).cloned();
        match found {
            Some(shelf) if shelf.has_spare() => Ok(shelf),
            found => {
                self.grow(found, size, check).map_err(|cause| SpawnError::Stack { size, cause })
            }
        }
    }

    #[cold]
    fn grow(
        &self,
        shelf: Option<Rc<Shelf>>,
        size: usize,
        check: OverflowCheck,
    ) -> io::Result<Rc<Shelf>> {
        if let Some(shelf) = shelf {
            return shelf.grow().map(|()| shelf);
        }
        sys::catch_overflows(check)?;
        let shelf = Rc::new(Shelf::growing(size, Rc::clone(&self.has_surplus)));
        shelf.grow()?;
        let mut shelves = self.shelves.borrow_mut();
        shelves.push(Rc::clone(&shelf));
        shelves.sort_by_key(|shelf| shelf.size);
        Ok(shelf)
    }

    fn fixed_shelf(&self, bytes: usize) -> Result<Rc<Shelf>, Exhausted> {
        let shelves = self.shelves.borrow();
        let found = shelves.iter().find(|shelf| shelf.size >= bytes && shelf.has_spare());
        found.cloned().ok_or_else(|| {
            Exhausted::new(Resource::Stacks, bytes, shelves.last().map_or(0, |shelf| shelf.size))
        })
    }

    /// Why a stack of `bytes` could not be reserved now, and where to wait for one.
    pub(crate) fn shortage(&self, bytes: usize) -> Option<(Exhausted, Room)> {
        self.room.clone().and_then(|room| Some((self.fixed_shelf(bytes).err()?, room)))
    }

    /// Wakes a producer whose stack would fit now.
    pub(crate) fn offer_room(&self) {
        let largest =
            self.shelves.borrow().iter().rfind(|shelf| shelf.has_spare()).map(|shelf| shelf.size);
        if let (Some(room), Some(largest)) = (&self.room, largest) {
            room.offer(largest);
        }
    }

    #[inline]
    pub(super) fn has_surplus(&self) -> bool {
        self.has_surplus.get()
    }

    /// Begins a period, after which the stacks that stayed idle throughout can be trimmed.
    pub(super) fn begin_watching(&self) {
        self.shelves.borrow().iter().for_each(|shelf| shelf.begin_watching());
    }

    /// Gives back the memory of one stack that has stayed idle. False if there is none.
    pub(super) fn trim_one(&self) -> bool {
        let shelves = self.shelves.borrow();
        let trimmed = shelves.iter().any(|shelf| shelf.trim_one());
        self.has_surplus.set(shelves.iter().any(|shelf| shelf.has_surplus()));
        trimmed
    }

    pub(crate) fn usage(&self) -> Vec<(usize, Usage)> {
        self.shelves.borrow().iter().map(|shelf| (shelf.size, shelf.usage())).collect()
    }

    pub(crate) fn marks(&self) -> Vec<StackMark> {
        let marks = |shelf: &Rc<Shelf>| {
            let size = shelf.size;
            shelf.high_waters().into_iter().map(move |high_water| StackMark { size, high_water })
        };
        self.shelves.borrow().iter().flat_map(marks).collect()
    }
}

impl Drop for StackPool {
    fn drop(&mut self) {
        self.room.iter().for_each(Room::dismiss_all);
    }
}

impl StackReservation {
    pub(crate) fn size(&self) -> usize {
        self.0.size
    }

    /// Takes the stack. It must be given back or [written off](Self::write_off).
    #[inline]
    pub(crate) fn take(&self) -> PooledStack {
        self.0.take()
    }

    #[inline]
    pub(crate) fn give_back(&self, stack: PooledStack) {
        self.0.give_back(stack);
    }

    /// Says that the stack will never come back.
    pub(crate) fn write_off(&self) {
        self.0.write_off();
    }
}

impl Drop for StackReservation {
    #[inline]
    fn drop(&mut self) {
        self.0.release();
    }
}
