//! The supply of task headers and of their extras.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::{io, iter};

use super::Scheduler;
use super::header::{Header, State, Task, Trailer, identity};
use crate::sys::reserve_touched;

/// Headers are made this many at a time, which takes a few microseconds.
const CHUNK: usize = 128;

#[derive(Default)]
pub(super) struct HeaderPool {
    chunks: RefCell<Vec<&'static [Header]>>,
    free: Cell<Option<Task>>,
    free_extras: Cell<Option<&'static Trailer>>,
    /// HeaderPool and pooled values in use, plus one for the lease.
    holds: Cell<usize>,
    last_identity: Cell<u64>,
}

impl HeaderPool {
    #[inline]
    pub(super) fn hold(&self) {
        self.holds.set(self.holds.get() + 1);
    }

    /// True if that was the last hold.
    #[inline]
    pub(super) fn let_go(&self) -> bool {
        self.holds.set(self.holds.get() - 1);
        self.holds.get() == 0
    }

    /// A free slot, with a serial number that no task of this scheduler has had.
    #[inline]
    pub(super) fn take(&self, home: &'static Scheduler) -> Task {
        let task = self.free.get().unwrap_or_else(|| self.grow(home));
        self.free.set(task.next.get());
        self.hold();
        self.last_identity.set(self.last_identity.get() + identity::SERIAL);
        task.identity.store(self.last_identity.get(), Relaxed);
        task
    }

    #[cold]
    fn grow(&self, home: &'static Scheduler) -> Task {
        self.add((0..CHUNK).map(|_| Header::new(home)).collect());
        self.free.get().expect("a chunk is not empty")
    }

    fn add(&self, chunk: Vec<Header>) {
        let chunk: &[Header] = chunk.leak();
        self.chunks.borrow_mut().push(chunk);
        for header in chunk.iter().rev() {
            header.next.set(self.free.replace(Some(Task(header))));
        }
    }

    /// Makes sure of `count` headers and as many extras. None is in use yet.
    pub(super) fn prepare(&self, home: &'static Scheduler, count: usize) -> io::Result<()> {
        fn make<T>(count: usize, make_one: impl FnMut() -> T) -> io::Result<Vec<T>> {
            let mut items = Vec::new();
            reserve_touched(&mut items, count)?;
            items.resize_with(count, make_one);
            Ok(items)
        }

        let headers: usize = self.chunks.borrow().iter().map(|chunk| chunk.len()).sum();
        if count > headers {
            self.add(make(count - headers, || Header::new(home))?);
        }
        let extras = self.spare_extras().count();
        for extras in &*make(count.saturating_sub(extras), Trailer::default)?.leak() {
            extras.next_free.set(self.free_extras.replace(Some(extras)));
        }
        if home.is_observed() {
            self.spare_extras().take(count).for_each(|extras| _ = extras.notes());
        }
        Ok(())
    }

    fn spare_extras(&self) -> impl Iterator<Item = &'static Trailer> + use<> {
        iter::successors(self.free_extras.get(), |extras| extras.next_free.get())
    }

    /// The serial number of the newest task.
    pub(super) fn last_serial(&self) -> u64 {
        self.last_identity.get() / identity::SERIAL
    }

    /// Takes a slot back. The caller then gives up its hold.
    #[inline]
    pub(super) fn put_back(&self, task: Task) {
        if let Some(extras) = task.extras.get() {
            self.put_back_extras(task, extras);
        }
        task.state.set(State::Free);
        task.next.set(self.free.replace(Some(task)));
    }

    #[inline(never)]
    fn put_back_extras(&self, task: Task, extras: &'static Trailer) {
        task.extras.detach();
        extras.name.take();
        extras.deadline.take();
        extras.next_free.set(self.free_extras.replace(Some(extras)));
    }

    /// The task's extras, which it is given now if it has none.
    #[inline]
    pub(super) fn extras_of(&self, task: Task) -> &'static Trailer {
        task.extras.get().unwrap_or_else(|| self.give_extras(task))
    }

    #[inline(never)]
    fn give_extras(&self, task: Task) -> &'static Trailer {
        let extras = self.free_extras.get().unwrap_or_else(|| Box::leak(Box::default()));
        self.free_extras.set(extras.next_free.take());
        task.extras.attach(extras);
        extras
    }

    /// Visits each task that has not ended.
    pub(super) fn for_each_live(&self, visit: impl FnMut(Task)) {
        let chunks = (0..).map_while(|index| self.chunks.borrow().get(index).copied());
        let is_live = |task: &Task| !matches!(task.state.get(), State::Free | State::Done);
        chunks.flatten().map(Task).filter(is_live).for_each(visit);
    }
}
