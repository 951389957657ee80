//! The pool of fiber stacks.
//!
//! A spawn only reserves a stack. The fiber takes one when it first runs, and gets the one that was
//! used last, so fibers that never wait all run on the same warm memory.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use super::shelf::{PooledStack, StackClass};
use crate::sched::{CapacityWaiters, Exhausted, Resource, SpawnError, Usage, Wait};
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
    classes_by_size: RefCell<Vec<Rc<StackClass>>>,
    /// With a fixed capacity: the producers that wait for a stack.
    room: Option<CapacityWaiters>,
    default_size: usize,
    /// Some class has more warm stacks than it keeps.
    has_surplus: Rc<Cell<bool>>,
}

/// The right to one stack.
pub(crate) struct StackReservation(Rc<StackClass>);

/// The size that a stack of a fixed capacity gets.
pub(super) fn fixed_size(bytes: usize) -> Option<usize> {
    bytes.max(MIN_STACK).checked_next_multiple_of(4096)
}

impl StackPool {
    pub(super) fn growing(default_size: Option<usize>) -> Self {
        Self::new(Vec::new(), None, default_size.unwrap_or(DEFAULT_STACK))
    }

    fn new(
        classes_by_size: Vec<Rc<StackClass>>,
        room: Option<CapacityWaiters>,
        default_size: usize,
    ) -> Self {
        Self {
            classes_by_size: RefCell::new(classes_by_size),
            room,
            default_size,
            has_surplus: Rc::default(),
        }
    }

    /// Makes and touches `classes`, which are sizes and counts in order of size, and never more.
    pub(super) fn fixed(
        default_size: Option<usize>,
        classes: &[(usize, usize)],
        mut region: Option<&'static mut [u8]>,
        check: OverflowCheck,
    ) -> io::Result<Self> {
        let room = CapacityWaiters::new(classes.iter().map(|&(size, _)| size), &Wait::Capacity);
        let mut classes_by_size = Vec::new();
        for &(size, count) in classes {
            sys::catch_overflows(check)?;
            classes_by_size.push(Rc::new(StackClass::fixed(
                size,
                count,
                region.as_mut(),
                room.clone(),
            )?));
        }
        let default_size =
            default_size.or(classes.first().map(|&(size, _)| size)).unwrap_or(MIN_STACK);
        Ok(Self::new(classes_by_size, Some(room), default_size))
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
        let class = match self.room {
            _ if !sys::switch::IS_POSSIBLE => return Err(SpawnError::NoFibers),
            Some(_) => self.fixed_class(bytes)?,
            None => self.growing_class(bytes, check)?,
        };
        class.promise();
        Ok(StackReservation(class))
    }

    #[inline]
    fn growing_class(
        &self,
        bytes: usize,
        check: OverflowCheck,
    ) -> Result<Rc<StackClass>, SpawnError> {
        // Powers of two, so that stacks of nearly the same size can stand in for each other.
        let size = bytes.max(MIN_STACK).checked_next_power_of_two().unwrap_or(bytes);
        let found = self.classes_by_size.borrow().iter().find(|class| class.size == size).cloned();
        match found {
            Some(class) if class.has_spare() => Ok(class),
            found => {
                self.grow(found, size, check).map_err(|cause| SpawnError::Stack { size, cause })
            }
        }
    }

    #[cold]
    fn grow(
        &self,
        class: Option<Rc<StackClass>>,
        size: usize,
        check: OverflowCheck,
    ) -> io::Result<Rc<StackClass>> {
        if let Some(class) = class {
            return class.grow().map(|()| class);
        }
        sys::catch_overflows(check)?;
        let class = Rc::new(StackClass::growing(size, Rc::clone(&self.has_surplus)));
        class.grow()?;
        let mut classes_by_size = self.classes_by_size.borrow_mut();
        classes_by_size.push(Rc::clone(&class));
        classes_by_size.sort_by_key(|class| class.size);
        Ok(class)
    }

    fn fixed_class(&self, bytes: usize) -> Result<Rc<StackClass>, Exhausted> {
        let classes_by_size = self.classes_by_size.borrow();
        let found = classes_by_size.iter().find(|class| class.size >= bytes && class.has_spare());
        found.cloned().ok_or_else(|| {
            Exhausted::new(
                Resource::Stacks,
                bytes,
                classes_by_size.last().map_or(0, |class| class.size),
            )
        })
    }

    /// Why a stack of `bytes` could not be reserved now, and where to wait for one.
    pub(crate) fn shortage(&self, bytes: usize) -> Option<(Exhausted, CapacityWaiters)> {
        self.room.clone().and_then(|room| Some((self.fixed_class(bytes).err()?, room)))
    }

    /// Wakes a producer whose stack would fit now.
    pub(crate) fn offer_room(&self) {
        let largest = self
            .classes_by_size
            .borrow()
            .iter()
            .rfind(|class| class.has_spare())
            .map(|class| class.size);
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
        self.classes_by_size.borrow().iter().for_each(|class| class.begin_watching());
    }

    /// Gives back the memory of one stack that has stayed idle. False if there is none.
    pub(super) fn trim_one(&self) -> bool {
        let classes_by_size = self.classes_by_size.borrow();
        let trimmed = classes_by_size.iter().any(|class| class.trim_one());
        self.has_surplus.set(classes_by_size.iter().any(|class| class.has_surplus()));
        trimmed
    }

    pub(crate) fn usage(&self) -> Vec<(usize, Usage)> {
        self.classes_by_size.borrow().iter().map(|class| (class.size, class.usage())).collect()
    }

    pub(crate) fn marks(&self) -> Vec<StackMark> {
        let marks = |class: &Rc<StackClass>| {
            let size = class.size;
            class.high_waters().into_iter().map(move |high_water| StackMark { size, high_water })
        };
        self.classes_by_size.borrow().iter().flat_map(marks).collect()
    }
}

impl Drop for StackPool {
    fn drop(&mut self) {
        self.room.iter().for_each(CapacityWaiters::dismiss_all);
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
