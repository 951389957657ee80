//! The pool of fiber stacks.
//!
//! A spawn only reserves a stack. The fiber takes one when it first runs, and gets the one that was
//! used last, so fibers that never wait all run on the same warm memory.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use crate::sched::SpawnError;
use crate::sys::{self, OverflowCheck, Stack};

const MIN_STACK: usize = 16 * 1024;
/// The pool doubles, but by no more stacks or bytes at a time than these, to keep the pause short.
const MAX_BATCH: usize = 32;
const MAX_BATCH_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct StackPool {
    shelves: RefCell<Vec<Rc<Shelf>>>,
}

/// The stacks of one size.
struct Shelf {
    size: usize,
    idle: RefCell<Vec<Stack>>,
    total: Cell<usize>,
    /// Fibers that have a stack, or the right to take one.
    promised: Cell<usize>,
}

/// The right to one stack.
pub(crate) struct StackReservation(Rc<Shelf>);

impl StackPool {
    /// Reserves a stack of at least `bytes`. `check` will see this thread's memory faults.
    #[inline]
    pub(crate) fn reserve(
        &self,
        bytes: usize,
        check: OverflowCheck,
    ) -> Result<StackReservation, SpawnError> {
        // Powers of two, so that stacks of nearly the same size can stand in for each other.
        let size = bytes.max(MIN_STACK).checked_next_power_of_two().unwrap_or(bytes);
        let found = self.shelves.borrow().iter().find(|shelf| shelf.size == size).cloned();
        let shelf = found.unwrap_or_else(|| self.add_shelf(size));
        if shelf.promised.get() == shelf.total.get() {
            shelf.grow(check).map_err(|cause| SpawnError::Stack { size, cause })?;
        }
        shelf.promised.set(shelf.promised.get() + 1);
        Ok(StackReservation(shelf))
    }

    #[cold]
    fn add_shelf(&self, size: usize) -> Rc<Shelf> {
        let shelf = Rc::new(Shelf {
            size,
            idle: RefCell::default(),
            total: Cell::new(0),
            promised: Cell::new(0),
        });
        self.shelves.borrow_mut().push(Rc::clone(&shelf));
        shelf
    }
}

impl Shelf {
    #[cold]
    fn grow(&self, check: OverflowCheck) -> io::Result<()> {
        if self.total.get() == 0 {
            sys::catch_overflows(check)?;
        }
        let count = self.total.get().min(MAX_BATCH).min(MAX_BATCH_BYTES / self.size).max(1);
        let mut idle = self.idle.borrow_mut();
        let before = idle.len();
        // Room for every stack, so that giving one back needs no memory.
        idle.try_reserve(self.total.get() + count - before)?;
        let mapped = sys::map_stacks(self.size, count, &mut idle);
        self.total.set(self.total.get() + idle.len() - before);
        if idle.len() > before { Ok(()) } else { mapped }
    }
}

impl StackReservation {
    pub(crate) fn size(&self) -> usize {
        self.0.size
    }

    /// Takes the stack. It must be given back or [written off](Self::write_off).
    #[inline]
    pub(crate) fn take(&self) -> Stack {
        self.0.idle.borrow_mut().pop().expect("a reservation is backed by a stack")
    }

    #[inline]
    pub(crate) fn give_back(&self, stack: Stack) {
        self.0.idle.borrow_mut().push(stack);
    }

    /// Says that the stack will never come back.
    pub(crate) fn write_off(&self) {
        self.0.total.set(self.0.total.get() - 1);
    }
}

impl Drop for StackReservation {
    #[inline]
    fn drop(&mut self) {
        self.0.promised.set(self.0.promised.get() - 1);
    }
}
