//! Choosing a stack class for a spawn, and trimming idle stacks.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::class::{PooledStack, StackClass};
use crate::sched::{CapacityWaiters, Clock, Exhausted, Resource, SpawnError, Time, Usage};
use crate::sys::{self, OverflowCheck};

const MIN_STACK: usize = 16 * 1024;
const DEFAULT_STACK: usize = 256 * 1024;

/// How long a stack must go unused before its memory is given back.
const IDLE_TIME: Duration = Duration::from_millis(200);
/// About how long that takes for one stack. It is put off if a timer is due sooner.
const TRIM_TIME: Duration = Duration::from_micros(20);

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
    classes: RefCell<Vec<Rc<StackClass>>>,
    /// With a fixed capacity: the spawners that wait for a stack.
    waiters: Option<CapacityWaiters>,
    default_size: usize,
    /// Some class has more warm stacks than it keeps.
    has_surplus: Rc<Cell<bool>>,
    /// When the stacks that have stayed idle are to give their memory back.
    trim_at: Cell<Option<Time>>,
}

/// The right to one stack.
pub(crate) struct StackReservation(Rc<StackClass>);

/// The size that a stack of a fixed capacity gets.
pub(crate) fn fixed_size(bytes: usize) -> Option<usize> {
    bytes.max(MIN_STACK).checked_next_multiple_of(4096)
}

impl StackPool {
    pub(crate) fn growing(default_size: Option<usize>) -> Self {
        Self::new(Vec::new(), None, default_size.unwrap_or(DEFAULT_STACK))
    }

    fn new(
        classes: Vec<Rc<StackClass>>,
        waiters: Option<CapacityWaiters>,
        default_size: usize,
    ) -> Self {
        Self {
            classes: RefCell::new(classes),
            waiters,
            default_size,
            has_surplus: Rc::default(),
            trim_at: Cell::new(None),
        }
    }

    /// Allocates and touches stacks of these sizes and `counts`, in order of size, and never more.
    pub(crate) fn fixed(
        default_size: Option<usize>,
        counts: &[(usize, usize)],
        mut region: Option<&'static mut [u8]>,
        check: OverflowCheck,
    ) -> io::Result<Self> {
        let waiters = CapacityWaiters::new(counts.iter().map(|&(size, _)| size));
        let mut classes = Vec::new();
        for &(size, count) in counts {
            sys::catch_overflows(check)?;
            classes.push(Rc::new(StackClass::fixed(
                size,
                count,
                region.as_mut(),
                waiters.clone(),
            )?));
        }
        let default_size =
            default_size.or(counts.first().map(|&(size, _)| size)).unwrap_or(MIN_STACK);
        Ok(Self::new(classes, Some(waiters), default_size))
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
        let class = match self.waiters {
            _ if !sys::switch::IS_POSSIBLE => return Err(SpawnError::NoFibers),
            Some(_) => self.fixed_class(bytes)?,
            None => self.growing_class(bytes, check)?,
        };
        class.reserve();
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
        let found = self.classes.borrow().iter().find(|class| class.size == size).cloned();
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
        let mut classes = self.classes.borrow_mut();
        classes.push(Rc::clone(&class));
        classes.sort_by_key(|class| class.size);
        Ok(class)
    }

    fn fixed_class(&self, bytes: usize) -> Result<Rc<StackClass>, Exhausted> {
        let classes = self.classes.borrow();
        let found = classes.iter().find(|class| class.size >= bytes && class.has_spare());
        found.cloned().ok_or_else(|| {
            Exhausted::new(Resource::Stacks, bytes, classes.last().map_or(0, |class| class.size))
        })
    }

    /// Why a stack of `bytes` could not be reserved now, and where to wait for one.
    pub(crate) fn shortage(&self, bytes: usize) -> Option<(Exhausted, CapacityWaiters)> {
        self.waiters.clone().and_then(|waiters| Some((self.fixed_class(bytes).err()?, waiters)))
    }

    /// Wakes a spawner whose stack would fit now.
    pub(crate) fn notify_waiter(&self) {
        let largest =
            self.classes.borrow().iter().rfind(|class| class.has_spare()).map(|class| class.size);
        if let (Some(waiters), Some(largest)) = (&self.waiters, largest) {
            waiters.notify_one(largest);
        }
    }

    /// For an idle loop: gives back the memory of one stack, if any has stayed idle since a burst and
    /// `next_timer` is not near, and then calls `on_trimmed`. Returns when to call again.
    #[inline]
    pub(crate) fn trim(&self, clock: &Clock, next_timer: Time, on_trimmed: impl FnOnce()) -> Time {
        if !self.has_surplus.get() || clock.is_virtual() {
            self.trim_at.set(None);
            return Time::NEVER;
        }
        match self.trim_at.get() {
            Some(trim_at) if clock.last() < trim_at => trim_at,
            Some(_) if clock.last() + TRIM_TIME >= next_timer => Time::NEVER,
            Some(trim_at) if self.trim_one() => {
                on_trimmed();
                trim_at
            }
            _ => {
                for class in &*self.classes.borrow() {
                    class.begin_idle_period();
                }
                let trim_at = clock.now() + IDLE_TIME;
                self.trim_at.set(Some(trim_at));
                trim_at
            }
        }
    }

    /// Gives back the memory of one stack that has stayed idle. False if there is none.
    fn trim_one(&self) -> bool {
        let classes = self.classes.borrow();
        let trimmed = classes.iter().any(|class| class.trim_one());
        self.has_surplus.set(classes.iter().any(|class| class.has_surplus()));
        trimmed
    }

    pub(crate) fn usage(&self) -> Vec<(usize, Usage)> {
        self.classes.borrow().iter().map(|class| (class.size, class.usage())).collect()
    }

    pub(crate) fn marks(&self) -> Vec<StackMark> {
        let marks = |class: &Rc<StackClass>| {
            let size = class.size;
            class.high_waters().into_iter().map(move |high_water| StackMark { size, high_water })
        };
        self.classes.borrow().iter().flat_map(marks).collect()
    }
}

impl Drop for StackPool {
    fn drop(&mut self) {
        if let Some(waiters) = &self.waiters {
            waiters.notify_all();
        }
    }
}

impl StackReservation {
    pub(crate) fn size(&self) -> usize {
        self.0.size
    }

    /// Takes the stack. It must be given back or [leaked](Self::forget_leaked).
    #[inline]
    pub(crate) fn take(&self) -> PooledStack {
        self.0.take()
    }

    #[inline]
    pub(crate) fn give_back(&self, stack: PooledStack) {
        self.0.give_back(stack);
    }

    /// Says that the stack will never come back.
    pub(crate) fn forget_leaked(&self) {
        self.0.forget_leaked();
    }
}

impl Drop for StackReservation {
    #[inline]
    fn drop(&mut self) {
        self.0.release();
    }
}
