//! A task's local values: a short chain, made on first use and dropped as the task ends.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{mem, ptr};

use super::{Exhausted, JoinError, OwnedScheduler, PoolBox, Task};

type Link = RefCell<Option<PoolBox<Local<dyn Any>>>>;

struct Local<T: ?Sized> {
    key: usize,
    next: Link,
    value: T,
}

#[derive(Default)]
pub(super) struct Locals {
    first: Link,
    /// Calls of `with_local` under way. A fiber that is given up never ends its own.
    borrows: Cell<usize>,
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
    /// The value stays where it is until `Task::drop_locals`.
    fn find<T: 'static>(&self, key: usize) -> Option<*const T> {
        let mut link = &self.first;
        loop {
            // SAFETY: nothing changes the chain during this walk.
            let local = unsafe { &*ptr::from_ref::<Local<dyn Any>>(link.borrow().as_deref()?) };
            if local.key == key {
                return local.value.downcast_ref().map(ptr::from_ref);
            }
            link = &local.next;
        }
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
        struct Borrow<'a>(&'a Cell<usize>);

        impl Drop for Borrow<'_> {
            fn drop(&mut self) {
                self.0.set(self.0.get() - 1);
            }
        }

        let locals = &self.slots.extras_of(self.current().ok_or(AccessError::NoTask)?).locals;
        locals.borrows.set(locals.borrows.get() + 1);
        let _borrow = Borrow(&locals.borrows);
        let value = loop {
            match locals.find::<T>(key) {
                Some(value) => break value,
                None if locals.is_closed.get() => return Err(AccessError::Destroyed),
                None => {
                    let local = Local { key, next: Link::default(), value: init() };
                    let local = self.pooled::<_, Local<dyn Any>>(local, |local| local)?;
                    local.next.replace(locals.first.take());
                    locals.first.replace(Some(local));
                }
            }
        };
        // SAFETY: while a borrow is counted, no value of this chain is dropped.
        Ok(work(unsafe { &*value }))
    }
}

impl Task {
    /// Drops the locals of the running task, newest first, reporting any panic.
    #[inline]
    pub(super) fn drop_locals(self) {
        if let Some(extras) = self.extras.get() {
            self.drop_chain(&extras.locals);
        }
    }

    #[inline(never)]
    fn drop_chain(self, locals: &Locals) {
        locals.is_closed.set(true);
        while let Some(local) = locals.first.take() {
            if locals.borrows.get() > 0 {
                mem::forget(local);
                break;
            }
            locals.first.replace(local.next.take());
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(local))) {
                self.home.report(JoinError::panicked(self.name(), payload));
            }
        }
        locals.is_closed.set(false);
        locals.borrows.set(0);
    }
}
