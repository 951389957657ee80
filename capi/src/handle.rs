//! Checked handles. Each thread has a generational table for each kind of object. A handle holds
//! the id of its table, an index into it, and a serial number that is never reused. So a stale
//! handle, or one from another thread, is detected.
//!
//! No C code runs while a table is borrowed. Dropping an object can call C, so it is removed from
//! the table first.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Poll, Waker};

use onbeat::__internal::{WaitKey, WakerList, WakerLists};

use crate::error::{Error, ONBEAT_ESTALE, ONBEAT_ETHREAD, Result};

/// The inside of a handle. Its fields are private.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct onbeat_id {
    serial: u64,
    table: u32,
    index: u32,
}

impl onbeat_id {
    pub(crate) fn is_null(self) -> bool {
        self == Self::default()
    }

    /// Returns the error for a handle that is null or stale.
    pub(crate) fn missing<T: Object>(self) -> Error {
        Error::Handle(if self.is_null() { -libc::EINVAL } else { ONBEAT_ESTALE }, T::KIND)
    }
}

/// Something that C refers to by a handle. Implement it with [`object!`].
pub(crate) trait Object: Sized + 'static {
    const KIND: &str;

    fn with_table<R>(work: impl FnOnce(&mut Table<Self>) -> R) -> R;

    #[inline]
    fn insert(self) -> onbeat_id {
        Self::with_table(|table| table.insert(self))
    }

    #[inline]
    fn get(id: onbeat_id) -> Result<ObjectRef<Self>> {
        Self::with_table(|table| table.find(id).map(|entry| ObjectRef(Rc::clone(entry))))
    }

    /// Makes the handle stale, and wakes the tasks that wait on it. Returns the object unless an
    /// [`ObjectRef`] to it exists, in which case the last of those drops it.
    fn remove(id: onbeat_id) -> Result<Option<Self>> {
        Self::with_table(|table| table.remove(id))
    }

    /// As [`remove`](Self::remove), but fails with `-EBUSY` while an [`ObjectRef`] exists.
    fn take(id: onbeat_id) -> Result<Self> {
        const IN_USE: Error = Error::busy("another call is using the handle");

        if Self::with_table(|table| table.find(id).map(Rc::strong_count))? > 1 {
            return Err(IN_USE);
        }
        Self::remove(id)?.ok_or(IN_USE)
    }

    fn remove_where(predicate: impl Fn(&Self) -> bool) {
        let matching: Vec<_> = Self::with_table(|table| {
            let entries = table.entries.iter();
            let matching = entries.filter(|entry| entry.object.as_ref().is_some_and(&predicate));
            matching.map(|entry| entry.id.get()).collect()
        });
        for id in matching {
            drop(Self::remove(id));
        }
    }

    /// Reserves capacity, so that adding this many more objects and waiters does not allocate.
    fn reserve(objects: usize, waits: usize) {
        Self::with_table(|table| {
            for _ in table.vacant.len()..objects {
                table.grow();
            }
            table.waits.reserve(waits);
        });
    }
}

macro_rules! object {
    ($type:ty, $kind:literal) => {
        impl $crate::handle::Object for $type {
            const KIND: &str = $kind;

            #[inline]
            fn with_table<R>(work: impl FnOnce(&mut $crate::handle::Table<Self>) -> R) -> R {
                use std::{cell::RefCell, mem::ManuallyDrop};
                use $crate::handle::Table;

                thread_local! {
                    // The table is never dropped, as `exit` may be called from a task, and `atexit`
                    // handlers may still use their handles.
                    static TABLE: ManuallyDrop<RefCell<Table<$type>>> =
                        const { ManuallyDrop::new(RefCell::new(Table::new())) };
                }
                // Only the address is taken inside `with`, which is then small enough to inline.
                let table = TABLE.with(std::ptr::from_ref);
                // SAFETY: the thread-local has no destructor, so it is valid for as long as this
                // thread runs.
                work(&mut unsafe { &*table }.borrow_mut())
            }
        }
    };
}
pub(crate) use object;

pub(crate) struct Table<T> {
    /// Identifies the table within the process. It is zero until the table is first used.
    id: u32,
    serial: u64,
    /// A vacant entry keeps its allocation, for the next insertion to reuse.
    entries: Vec<Rc<Entry<T>>>,
    vacant: Vec<u32>,
    waits: WakerLists,
}

struct Entry<T> {
    /// Null once the object has been removed.
    id: Cell<onbeat_id>,
    object: Option<T>,
    waiters: RefCell<WakerList>,
}

impl<T> Entry<T> {
    fn vacant() -> Rc<Self> {
        Rc::new(Self { id: Cell::default(), object: None, waiters: RefCell::default() })
    }
}

impl<T: Object> Table<T> {
    pub(crate) const fn new() -> Self {
        Self {
            id: 0,
            serial: 0,
            entries: Vec::new(),
            vacant: Vec::new(),
            waits: WakerLists::new(0),
        }
    }

    #[inline]
    fn find(&self, id: onbeat_id) -> Result<&Rc<Entry<T>>> {
        match self.entries.get(id.index as usize) {
            Some(entry) if entry.id.get() == id && id.serial != 0 => Ok(entry),
            _ if id.is_null() || id.table == self.id => Err(id.missing::<T>()),
            _ => Err(Error::Handle(ONBEAT_ETHREAD, T::KIND)),
        }
    }

    #[inline]
    fn insert(&mut self, object: T) -> onbeat_id {
        if self.vacant.is_empty() {
            self.grow();
        }
        let index = self.vacant.pop().expect("the table has grown");
        self.serial += 1;
        let id = onbeat_id { serial: self.serial, table: self.id, index };
        let entry = Rc::get_mut(&mut self.entries[index as usize]).expect("nobody holds a vacancy");
        (entry.id, entry.object) = (Cell::new(id), Some(object));
        id
    }

    fn remove(&mut self, id: onbeat_id) -> Result<Option<T>> {
        self.find(id)?.id.take();
        self.vacant.push(id.index);
        let entry = &mut self.entries[id.index as usize];
        if let Some(entry) = Rc::get_mut(entry) {
            return Ok(entry.object.take());
        }
        self.waits.fire_all(&mut std::mem::replace(entry, Entry::vacant()).waiters.borrow_mut());
        // These are tasks' wakers, which run no C code.
        while let Some(task) = self.waits.pop_fired() {
            task.wake();
        }
        Ok(None)
    }

    #[cold]
    fn grow(&mut self) {
        static NEXT_TABLE_ID: AtomicU32 = AtomicU32::new(1);

        if self.id == 0 {
            self.id = NEXT_TABLE_ID.fetch_add(1, Relaxed);
            let free: fn() = || T::with_table(Self::free_if_unused);
            let _thread_is_ending =
                TABLE_CLEANUP.try_with(|cleanup| cleanup.0.borrow_mut().push(free));
        }
        self.vacant.push(self.entries.len().try_into().expect("fewer than 2^32 handles"));
        self.entries.push(Entry::vacant());
    }

    fn free_if_unused(&mut self) {
        if self.vacant.len() == self.entries.len() && self.waits.is_empty() {
            *self = Self { id: self.id, serial: self.serial, ..Self::new() };
        }
    }
}

/// Frees a thread's empty tables when the thread exits.
struct TableCleanup(RefCell<Vec<fn()>>);

thread_local! {
    static TABLE_CLEANUP: TableCleanup = const { TableCleanup(RefCell::new(Vec::new())) };
}

impl Drop for TableCleanup {
    fn drop(&mut self) {
        for free in self.0.get_mut() {
            free();
        }
    }
}

/// A counted reference that keeps an object alive during a call, even if its handle is closed
/// meanwhile.
pub(crate) struct ObjectRef<T>(Rc<Entry<T>>);

impl<T: Object> ObjectRef<T> {
    /// Runs `work`, but fails if the handle is closed first.
    pub(crate) async fn while_open<R>(&self, work: impl Future<Output = R>) -> Result<R> {
        let (mut work, mut wait) = (pin!(work), Wait { on: &self.0, key: None });
        poll_fn(|cx| match (work.as_mut().poll(cx), self.0.id.get()) {
            (Poll::Ready(output), _) => Poll::Ready(Ok(output)),
            (_, id) if id.is_null() => Poll::Ready(Err(Error::Handle(ONBEAT_ESTALE, T::KIND))),
            _ => {
                wait.register(cx.waker());
                Poll::Pending
            }
        })
        .await
    }
}

impl<T> Clone for ObjectRef<T> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

impl<T> Deref for ObjectRef<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.object.as_ref().expect("a held entry keeps its object")
    }
}

/// A place in an object's list of waiters.
struct Wait<'a, T: Object> {
    on: &'a Entry<T>,
    key: Option<WaitKey>,
}

impl<T: Object> Wait<'_, T> {
    fn register(&mut self, task: &Waker) {
        let waiters = &mut *self.on.waiters.borrow_mut();
        self.key.get_or_insert_with(|| {
            T::with_table(|table| table.waits.push_keyed(waiters, task.clone()))
        });
    }
}

impl<T: Object> Drop for Wait<'_, T> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            T::with_table(|table| table.waits.cancel(&mut self.on.waiters.borrow_mut(), key));
        }
    }
}
