//! The memory that outlives a runtime, because wakers point into it, and which thread owns it.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell, RefCell, UnsafeCell};
use std::mem::{self, MaybeUninit};
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{io, iter};

use super::header::{Header, Task, TaskLink, TaskPtr};
use super::remote_wakes::RemoteWakeQueue;
use super::trailer_ptr::TrailerPool;
use crate::sched::Scheduler;
use crate::sched::time::TimerQueue;
use crate::util::reserve_touched;
use crate::util::sync::Mutex;

/// Headers are allocated this many at a time, which takes a few microseconds.
const CHUNK: usize = 128;

static UNOWNED: Mutex<Vec<Unowned>> = Mutex::new(Vec::new());

struct Unowned(&'static Arena);

// SAFETY: it has no occupant and no strong reference, so no thread can reach its cells, and they
// hold no user value.
unsafe impl Send for Unowned {}

pub(super) struct Arena {
    // Any thread.
    pub(super) remote_wakes: RemoteWakeQueue<TaskPtr>,
    pub(super) wants_wake_times: AtomicBool,
    timers: TimerQueue,
    /// The owner's [`thread_id`], or zero.
    owner: AtomicU64,

    // The owner thread.
    strong_count: Cell<usize>,
    /// Initialised exactly while `strong_count` is not zero.
    occupant: UnsafeCell<MaybeUninit<Occupant>>,
    headers: RefCell<Vec<&'static [Header]>>,
    free_headers: TaskLink,
    /// How many tasks it has ever had.
    serial: Cell<u64>,
    /// A header that is never a task. See [`LoopWaker`](super::LoopWaker).
    spare_header: OnceCell<&'static Header>,
}

/// What belongs to one runtime.
pub(super) struct Occupant {
    pub(super) scheduler: Scheduler,
    pub(super) trailers: TrailerPool,
}

/// A number that no other thread has had or will have. It works while thread-locals are destroyed.
#[inline]
fn thread_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static ID: u64 = NEXT.fetch_add(1, Relaxed));
    ID.with(|id| *id)
}

impl Arena {
    #[inline]
    pub(super) fn is_owned_by_this_thread(&self) -> bool {
        // Only a thread itself stores its id, and it stores zero before the arena passes on.
        self.owner.load(Relaxed) == thread_id()
    }

    #[inline]
    pub(super) fn try_hold(&'static self) -> Option<OwnedScheduler> {
        self.is_owned_by_this_thread().then(|| OwnedScheduler::add_ref(self))
    }

    /// # Safety
    ///
    /// The calling thread has a strong reference for as long as it uses the result.
    #[inline]
    pub(super) unsafe fn occupant(&self) -> &Occupant {
        // SAFETY: it is written before the first strong reference, and not touched again until the
        // last is gone.
        unsafe { (*self.occupant.get()).assume_init_ref() }
    }
}

/// A strong reference to a scheduler, like an `Rc<Scheduler>`. It makes this thread the owner.
pub(crate) struct OwnedScheduler(pub(super) &'static Arena);

impl OwnedScheduler {
    /// Puts a new scheduler in a recycled arena, or a new one. `make` gets that arena's timer
    /// queue, and the serial number of its last task.
    pub(in crate::sched) fn occupy(
        make: impl FnOnce(&'static TimerQueue, u64) -> Scheduler,
    ) -> Self {
        let recycled = UNOWNED.lock().pop();
        let arena: &Arena = recycled.map(|unowned| unowned.0).unwrap_or_else(|| {
            Box::leak(Box::new(Arena {
                remote_wakes: RemoteWakeQueue::new(),
                wants_wake_times: AtomicBool::new(false),
                timers: TimerQueue::new(),
                owner: AtomicU64::new(0),
                strong_count: Cell::new(0),
                occupant: UnsafeCell::new(MaybeUninit::uninit()),
                headers: RefCell::default(),
                free_headers: TaskLink::default(),
                serial: Cell::new(0),
                spare_header: OnceCell::new(),
            }))
        });
        let scheduler = make(&arena.timers, arena.serial.get());
        let occupant = Occupant { scheduler, trailers: TrailerPool::default() };
        // SAFETY: the arena has no strong reference, so nothing refers to its occupant.
        unsafe { (*arena.occupant.get()).write(occupant) };
        arena.owner.store(thread_id(), Relaxed);
        Self::add_ref(arena)
    }

    /// Private, as this thread must be the owner.
    #[inline]
    fn add_ref(arena: &'static Arena) -> Self {
        arena.strong_count.set(arena.strong_count.get() + 1);
        Self(arena)
    }

    /// Takes a free header, which counts as a strong reference, and a serial number that is never
    /// used again.
    #[inline]
    pub(super) fn take_header(&self, stage: u8) -> (Task<'_>, u64) {
        let task = self.0.free_headers.get().unwrap_or_else(|| self.grow());
        // Scheduling code can write `next`, so the free list is not trusted.
        assert!(task.0.stage.get() == 0, "a header in use is on the free list");
        task.0.stage.set(stage);
        self.0.free_headers.set(task.0.next.get());
        mem::forget(self.clone());
        self.0.serial.set(self.0.serial.get() + 1);
        (task, self.0.serial.get())
    }

    /// Frees a header, and returns the strong reference that it was.
    ///
    /// # Safety
    ///
    /// The header came from [`take_header`](Self::take_header), and has no block and no trailer.
    #[inline]
    pub(super) unsafe fn free_header(task: Task<'_>) -> Self {
        let arena = task.0.arena;
        task.0.stage.set(0);
        task.0.next.set(arena.free_headers.get());
        arena.free_headers.set(Some(task));
        Self(arena)
    }

    #[cold]
    fn grow(&self) -> Task<'_> {
        self.add_headers(Vec::with_capacity(CHUNK), CHUNK);
        self.0.free_headers.get().expect("a chunk is not empty")
    }

    fn add_headers(&self, mut chunk: Vec<Header>, count: usize) {
        chunk.extend(iter::repeat_with(|| Header::new(self.0)).take(count));
        let chunk: &[Header] = chunk.leak();
        self.0.headers.borrow_mut().push(chunk);
        for header in chunk.iter().rev() {
            header.next.set(self.0.free_headers.get());
            self.0.free_headers.set(Some(Task(header)));
        }
    }

    /// Allocates and touches headers and trailers for `tasks`. No task has been spawned yet.
    pub(in crate::sched) fn preallocate_tasks(&self, tasks: usize) -> io::Result<()> {
        let (missing, mut chunk) = (tasks.saturating_sub(self.headers().count()), Vec::new());
        if missing > 0 {
            reserve_touched(&mut chunk, missing)?;
            self.add_headers(chunk, missing);
        }
        // SAFETY: `self` is a strong reference.
        unsafe { self.0.occupant() }.trailers.grow(tasks, self.is_observed())
    }

    /// Every header, in use or free.
    pub(in crate::sched::task) fn headers(&self) -> impl Iterator<Item = Task<'_>> {
        (0..).map_while(|index| self.header_chunk(index, 0)).flatten()
    }

    /// One chunk of those, without its first `skipped`.
    pub(in crate::sched::task) fn header_chunk(
        &self,
        index: usize,
        skipped: usize,
    ) -> Option<impl ExactSizeIterator<Item = Task<'_>>> {
        let chunk = *self.0.headers.borrow().get(index)?;
        Some(chunk.get(skipped..).unwrap_or_default().iter().map(Task))
    }

    pub(super) fn spare_header(&self) -> Task<'_> {
        Task(self.0.spare_header.get_or_init(|| Box::leak(Box::new(Header::new(self.0)))))
    }

    #[cold]
    fn vacate(&mut self) {
        self.0.owner.store(0, Relaxed);
        // SAFETY: that was the last strong reference, so nothing refers to the occupant. It is
        // dropped last, as its hooks have destructors.
        let _occupant = unsafe { (*self.0.occupant.get()).assume_init_read() };
        UNOWNED.lock().push(Unowned(self.0));
    }
}

impl Task<'_> {
    /// A strong reference to the task's scheduler.
    #[inline]
    pub(in crate::sched) fn scheduler_rc(self) -> OwnedScheduler {
        OwnedScheduler::add_ref(self.0.arena)
    }
}

impl Clone for OwnedScheduler {
    #[inline]
    fn clone(&self) -> Self {
        Self::add_ref(self.0)
    }
}

impl Deref for OwnedScheduler {
    type Target = Scheduler;

    #[inline]
    fn deref(&self) -> &Scheduler {
        // SAFETY: `self` is a strong reference.
        unsafe { &self.0.occupant().scheduler }
    }
}

impl Drop for OwnedScheduler {
    #[inline]
    fn drop(&mut self) {
        if self.0.strong_count.replace(self.0.strong_count.get() - 1) == 1 {
            self.vacate();
        }
    }
}
