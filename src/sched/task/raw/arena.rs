//! Tenancy: how a thread takes a leaked scheduler, and how it passes to the next.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::task::Waker;

use super::header::{RemoteTask, Task};
use super::inbox::RemoteWakeQueue;
use super::{
    CapacityWaiters, Observer, PanicHook, Phase, QueueClass, Scheduler, Shared, Timer, TimerQueue,
    Wait,
};

/// Schedulers that have no tenant.
static VACANT: Mutex<Vec<Vacant>> = Mutex::new(Vec::new());

struct Vacant(&'static Scheduler);

// SAFETY: a vacant scheduler holds no user value, and no thread keeps a way to its unshared parts.
unsafe impl Send for Vacant {}

/// A number that no other thread has had or will have.
#[inline]
fn thread_token() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static TOKEN: u64 = NEXT.fetch_add(1, Relaxed));
    TOKEN.with(|token| *token)
}

/// A runtime's hold on its scheduler. Every task must have ended before it is dropped.
pub(crate) struct OwnedScheduler(&'static Scheduler);

impl OwnedScheduler {
    /// Takes a scheduler. `doorbell` is woken when its loop sleeps and a remote wake arrives.
    pub(crate) fn new(doorbell: Waker, virtual_clock: bool, on_panic: Option<PanicHook>) -> Self {
        let recycled = VACANT.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let sched = recycled.map_or_else(Scheduler::leak_new, |vacant| vacant.0);
        sched.shared.tenant.store(thread_token(), Relaxed);
        sched.shared.inbox.set_unparker(Some(doorbell));
        sched.clock.restart(virtual_clock);
        sched.phase.set(Phase::Open);
        sched.on_panic.replace(on_panic);
        sched.earlier_serial.set(sched.slots.last_serial());
        sched.slots.hold();
        Self(sched)
    }

    /// Has `observer` told of everything, and with a `seed` shuffles equally urgent tasks. No task
    /// has been spawned yet.
    pub(crate) fn observe(&self, observer: Rc<dyn Observer>, seed: Option<u64>) {
        self.set_observer(Some(observer));
        self.ready.shuffle_by(seed);
    }

    /// For what keeps the scheduler's address: new headers, and timers.
    #[inline]
    pub(super) fn leaked(&self) -> &'static Scheduler {
        self.0
    }

    #[inline]
    pub(crate) fn timers(&self) -> &'static TimerQueue {
        &self.0.shared.timers
    }

    /// Has `timer` wake `waker`, with the urgency of the running task.
    #[inline]
    pub(crate) fn arm(&self, timer: Pin<&mut Timer>, waker: &Waker) {
        self.note_wait(|| Wait::Timer(timer.due().into()));
        timer.arm(self.timers(), self.current_class().unwrap_or(QueueClass::NORMAL).band(), waker);
    }
}

impl Deref for OwnedScheduler {
    type Target = Scheduler;

    #[inline]
    fn deref(&self) -> &Scheduler {
        self.0
    }
}

impl Drop for OwnedScheduler {
    fn drop(&mut self) {
        self.shared.inbox.set_unparker(None);
        self.timers().clear();
        self.fast_path_lock.take();
        self.room.take().inspect(CapacityWaiters::dismiss_all);
        self.ready.shuffle_by(None);
        // Dropped last: its hooks have destructors.
        let _observer = self.observer();
        self.set_observer(None);
        self.0.let_go();
    }
}

impl Scheduler {
    fn leak_new() -> &'static Self {
        Box::leak(Box::new(Self {
            shared: Shared {
                inbox: RemoteWakeQueue::new(),
                timers: TimerQueue::new(),
                tenant: AtomicU64::new(0),
            },
            clock: Default::default(),
            ready: Default::default(),
            census: Default::default(),
            slots: Default::default(),
            blocks: Default::default(),
            scratch: Default::default(),
            room: RefCell::new(None),
            fast_path_lock: Cell::new(None),
            current: Cell::new(None),
            root: Cell::new(None),
            phase: Cell::new(Phase::Open),
            signal: Default::default(),
            has_remote_work: Cell::new(false),
            firing: Cell::new(None),
            on_panic: RefCell::new(None),
            observer: RefCell::new(None),
            is_observed: Cell::new(false),
            timer_has_woken: Cell::new(false),
            plain_lane: Cell::new(QueueClass::NORMAL),
            earlier_serial: Cell::new(0),
            #[cfg(feature = "tracing")]
            has_kept_spans: Cell::new(false),
        }))
    }

    /// Gives up one hold: the lease's, a slot's or a pooled value's. The caller must not use `self` afterwards,
    /// unless it has another.
    #[inline]
    pub(super) fn let_go(&'static self) {
        if self.slots.let_go() {
            self.vacate();
        }
    }

    #[cold]
    fn vacate(&'static self) {
        // Dropped last: its destructor is user code.
        let _hook = self.on_panic.take();
        // SAFETY: whatever has a block also has a hold.
        unsafe {
            self.blocks.free_all();
            self.scratch.free_all();
        }
        self.shared.tenant.store(0, Relaxed);
        VACANT.lock().unwrap_or_else(PoisonError::into_inner).push(Vacant(self));
    }
}

impl RemoteTask {
    /// The tenant's view of this header, if the calling thread is the tenant.
    #[inline]
    pub(super) fn local(self) -> Option<Task> {
        // SAFETY: only this thread stores its token, and it stores zero before it lets go.
        (self.shared().tenant.load(Relaxed) == thread_token())
            .then(|| unsafe { self.assume_local() })
    }
}
