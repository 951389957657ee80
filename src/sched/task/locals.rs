//! A task's local values: a short chain, made on first use and dropped as the task ends.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};

use super::body::panic_of;
use super::{OwnedScheduler, Task};
use crate::sched::{Exhausted, PoolBox};
use crate::util::unwind;

/// The chain only grows while it is borrowed, so a value stays put while a suspended fiber uses it.
type Link = OnceCell<PoolBox<Local<dyn Any>>>;

struct Local<T: ?Sized> {
    key: usize,
    next: Link,
    value: T,
}

/// A value is never pinned.
impl<T: ?Sized> Unpin for Local<T> {}

#[derive(Default)]
pub(super) struct Locals {
    /// Oldest first. A fiber that is abandoned inside `with_local` keeps this borrowed for ever.
    first: RefCell<Link>,
    is_closed: Cell<bool>,
}

/// Why a task-local value could not be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AccessError {
    /// The caller is not a task.
    #[error("a task-local was used outside a task")]
    NoTask,
    /// The task is ending, and this value is gone or was never made.
    #[error("a task-local was used while its task's locals were being dropped")]
    Destroyed,
    /// A fixed capacity has no room for the value.
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
}

impl From<AccessError> for std::io::Error {
    fn from(error: AccessError) -> Self {
        Self::other(error)
    }
}

impl Locals {
    pub(super) fn is_reusable(&self) -> bool {
        self.first.try_borrow_mut().is_ok_and(|first| first.get().is_none())
    }

    fn pop_newest(&self) -> Option<PoolBox<Local<dyn Any>>> {
        let mut first = self.first.try_borrow_mut().ok()?;
        let mut link = &mut *first;
        while link.get()?.next.get().is_some() {
            link = &mut link.get_mut()?.as_mut().get_mut().next;
        }
        link.take()
    }
}

impl OwnedScheduler {
    /// Shows `work` the running task's value for `key`, which `init` makes if there is none.
    pub(crate) fn with_local<T: 'static, R>(
        &self,
        key: usize,
        init: fn() -> T,
        work: impl FnOnce(&T) -> R,
    ) -> Result<R, AccessError> {
        let locals = &self.current().ok_or(AccessError::NoTask)?.trailer_or_init().get_ref().locals;
        let first = locals.first.borrow();
        let (mut link, mut new) = (&*first, None);
        loop {
            match link.get() {
                Some(local) => match local.value.downcast_ref().filter(|_| local.key == key) {
                    Some(value) => return Ok(work(value)),
                    None => link = &local.next,
                },
                None if locals.is_closed.get() => return Err(AccessError::Destroyed),
                None => match new.take() {
                    Some(local) => _ = link.set(local),
                    // `init` may use other locals, so the end of the chain is looked for again.
                    None => {
                        let local = Local { key, next: Link::new(), value: init() };
                        new = Some(PoolBox::<Local<dyn Any>>::new::<Local<T>>(
                            self,
                            local,
                            |local| local,
                        )?);
                    }
                },
            }
        }
    }
}

impl Task<'_> {
    /// Drops the locals of the running task, newest first, and reports any panic.
    #[inline]
    pub(super) fn drop_locals(self) {
        if let Some(trailer) = self.trailer() {
            self.drop_chain(&trailer.locals);
        }
    }

    #[inline(never)]
    fn drop_chain(self, locals: &Locals) {
        locals.is_closed.set(true);
        while let Some(local) = locals.pop_newest() {
            if let Err(payload) = unwind::catch(|| drop(local)) {
                self.scheduler().report(panic_of(self, payload));
            }
        }
        locals.is_closed.set(false);
    }
}
