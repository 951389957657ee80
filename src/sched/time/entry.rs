//! Timers: intrusive entries, so they cannot fail for lack of room, in one wheel for each band,
//! so an urgent timer is never behind a flood of lazy ones.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::pin::Pin;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

use super::list::Node;
use super::wheel::{Scheduled, Step, Wheel};
use super::{Scheduler, StoredWaker, Time, TimerClass};

/// The most timers that one call of `fire_timers` fires or moves.
const STEPS_PER_CALL: usize = 64;

const IDLE: u8 = 0;
const ARMED: u8 = 1;
const FIRED: u8 = 2;

/// While `state` is `ARMED` the entry is in a wheel, and its cells belong to whoever holds that
/// queue's lock. Otherwise they belong to whoever has the `Timer` by `&mut`.
struct Entry {
    state: AtomicU8,
    /// Only written by the timer's owner, while it is not armed.
    due: AtomicU64,
    /// The timer fires at a multiple of two to this power. Written like `due`.
    grid: AtomicU8,
    band: Cell<TimerClass>,
    slot: Cell<u16>,
    waker: Cell<Option<StoredWaker>>,
}

impl Scheduled for Entry {
    #[inline]
    fn time(&self) -> Time {
        let below_grid = (1 << self.grid.load(Relaxed)) - 1;
        self.due
            .load(Relaxed)
            .checked_add(below_grid)
            .map_or(Time::NEVER, |late| Time(late & !below_grid))
    }

    #[inline]
    fn slot(&self) -> &Cell<u16> {
        &self.slot
    }

    #[inline]
    fn prefetch(&self) {
        self.waker.set(self.waker.take().inspect(StoredWaker::prefetch));
    }
}

/// One timer. It may be armed on one thread and dropped on another.
pub(crate) struct Timer {
    node: Node<Entry>,
    /// Where it was last armed.
    queue: Cell<Option<&'static TimerQueue>>,
}

// SAFETY: `Entry` says who may touch its cells, and a `Waker` is `Send`.
unsafe impl Send for Timer {}
// SAFETY: the public methods that take `&self` touch only atomics.
unsafe impl Sync for Timer {}

impl Timer {
    #[inline]
    pub(crate) const fn new(due: Time) -> Self {
        let entry = Entry {
            state: AtomicU8::new(IDLE),
            due: AtomicU64::new(due.0),
            grid: AtomicU8::new(0),
            band: Cell::new(TimerClass(0)),
            slot: Cell::new(0),
            waker: Cell::new(None),
        };
        Self { node: Node::new(entry), queue: Cell::new(None) }
    }

    #[inline]
    pub(crate) fn due(&self) -> Time {
        Time(self.node.value.due.load(Relaxed))
    }

    /// Lets the timer fire up to `slack` late. It rounds up to a grid that all timers share.
    pub(crate) fn set_slack(&mut self, slack: Duration) {
        self.disarm();
        let grid = (Time::ZERO + slack).0.max(1).ilog2();
        self.node.value.grid.store(grid as u8, Relaxed);
    }

    /// Disarms the timer and gives it a new time.
    #[inline]
    pub(crate) fn reset(self: Pin<&mut Self>, due: Time) {
        self.disarm();
        self.node.value.state.store(IDLE, Relaxed);
        self.node.value.due.store(due.0, Relaxed);
    }

    /// Whether the timer has fired since this was last asked.
    #[inline]
    pub(crate) fn take_fired(self: Pin<&mut Self>) -> bool {
        let state = &self.node.value.state;
        let fired = state.load(Acquire) == FIRED;
        if fired {
            state.store(IDLE, Relaxed);
        }
        fired
    }

    /// Has `queue` wake `waker` when the time comes, and nobody else.
    #[inline]
    pub(super) fn arm(
        self: Pin<&mut Self>,
        queue: &'static TimerQueue,
        band: TimerClass,
        waker: &Waker,
    ) {
        let (entry, waker) = (&self.node.value, StoredWaker::new(waker));
        if let Some(wheels) = self.lock_if_armed()
            && self.queue.get().is_some_and(|old| ptr::eq(old, queue))
            && entry.band.get() == band
        {
            // It keeps its place among timers of the same time.
            let _old = entry.waker.replace(Some(waker));
            drop(wheels);
            return;
        }
        if entry.state.load(Acquire) == ARMED {
            self.disarm();
        }
        self.queue.set(Some(queue));
        entry.band.set(band);
        entry.waker.set(Some(waker));

        let mut wheels = queue.lock();
        entry.state.store(ARMED, Relaxed);
        // SAFETY: it was disarmed above. It is pinned, and `drop` disarms it.
        unsafe { wheels.of(band).insert(NonNull::from(&self.node)) };
        wheels.used |= 1 << band.0;
        if entry.time() < queue.earliest() {
            queue.earliest.store(entry.time().0, Relaxed);
        }
    }

    /// The caller has the timer by `&mut`, pinned or not.
    #[inline]
    fn lock_if_armed(&self) -> Option<MutexGuard<'static, Wheels>> {
        let is_armed = || self.node.value.state.load(Acquire) == ARMED;
        let wheels = self.queue.get().filter(|_| is_armed())?.lock();
        is_armed().then_some(wheels)
    }

    /// The caller has the timer by `&mut`, pinned or not.
    #[inline]
    fn disarm(&self) {
        if let Some(mut wheels) = self.lock_if_armed() {
            let node = NonNull::from(&self.node);
            // SAFETY: an armed entry is in the wheel of its band, whose lock we hold.
            let _waker = unsafe {
                wheels.of(self.node.value.band.get()).remove(node);
                hand_back(node, IDLE)
            };
            drop(wheels);
        }
    }
}

impl Drop for Timer {
    #[inline]
    fn drop(&mut self) {
        self.disarm();
    }
}

/// Gives an entry back to its owner, who may free it at once. Returns its waker.
///
/// # Safety
///
/// The entry has just left a wheel whose lock the caller holds.
#[inline]
unsafe fn hand_back(node: NonNull<Node<Entry>>, state: u8) -> Option<StoredWaker> {
    // SAFETY: it is still `ARMED`, so it is alive and its cells are ours until the store.
    unsafe {
        let waker = node.as_ref().value.waker.take();
        (*node.as_ptr()).value.state.store(state, Release);
        waker
    }
}

struct Wheels {
    by_band: Box<[Wheel<Entry>]>,
    /// A bit for each band whose wheel may have timers.
    used: u16,
}

// SAFETY: the wheels point only at armed entries, which belong to whoever holds the lock.
unsafe impl Send for Wheels {}

impl Wheels {
    #[inline]
    fn of(&mut self, band: TimerClass) -> &mut Wheel<Entry> {
        &mut self.by_band[usize::from(band.0)]
    }

    /// The bands that may have timers, most urgent first.
    fn bands(&self) -> impl Iterator<Item = TimerClass> + use<> {
        let mut rest = self.used;
        std::iter::from_fn(move || rest.checked_ilog2().inspect(|bit| rest &= !(1 << bit)))
            .map(|bit| TimerClass(bit as u8))
    }

    fn earliest(&mut self) -> Time {
        self.bands().fold(Time::NEVER, |earliest, band| {
            let time = self.of(band).earliest();
            if time == Time::NEVER {
                self.used &= !(1 << band.0);
            }
            earliest.min(time)
        })
    }
}

/// A scheduler's timers. The lock is contended only by a timer that has changed thread.
pub(crate) struct TimerQueue {
    wheels: Mutex<Wheels>,
    /// No later than any timer.
    earliest: AtomicU64,
}

impl TimerQueue {
    pub(super) fn new() -> Self {
        let wheels =
            Wheels { by_band: (0..TimerClass::COUNT).map(|_| Wheel::new()).collect(), used: 0 };
        Self { wheels: Mutex::new(wheels), earliest: AtomicU64::new(Time::NEVER.0) }
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, Wheels> {
        self.wheels.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No timer is due before this. Cancelled timers can leave it early.
    #[inline]
    pub(crate) fn earliest(&self) -> Time {
        Time(self.earliest.load(Relaxed))
    }

    /// Brings [`earliest`](Self::earliest) up to date, and returns it.
    pub(crate) fn refresh(&self) -> Time {
        if self.earliest() != Time::NEVER {
            let mut wheels = self.lock();
            self.earliest.store(wheels.earliest().0, Relaxed);
        }
        self.earliest()
    }

    /// Disarms and wakes the timers that outlive their runtime, so that they can arm elsewhere.
    pub(super) fn clear(&self) {
        loop {
            let mut wheels = self.lock();
            let Some(node) = wheels.by_band.iter_mut().find_map(Wheel::evict) else { break };
            // SAFETY: the entry has just left its wheel, and the lock is held.
            let waker = unsafe { hand_back(node, IDLE) };
            drop(wheels);
            waker.into_iter().for_each(StoredWaker::wake);
        }
        self.refresh();
    }
}

impl Scheduler {
    /// Fires a bounded number of the timers that are due, the most urgent first. If some may
    /// remain, returns their most urgent band.
    #[inline(never)]
    pub(crate) fn fire_timers(&self, now: Time) -> Option<TimerClass> {
        let queue = &self.shared.timers;
        let mut wheels = queue.lock();
        let mut steps = 0;
        for band in wheels.bands() {
            while wheels.of(band).earliest() <= now {
                // How many steps a timer takes depends on the time of day, which a replay must not.
                if steps == STEPS_PER_CALL && !self.clock.is_virtual() {
                    return Some(band);
                }
                steps += 1;
                if let Step::Fired(node) = wheels.of(band).step(now) {
                    // SAFETY: the entry has just left its wheel, and the lock is held.
                    let (due, waker) =
                        unsafe { (node.as_ref().value.time(), hand_back(node, FIRED)) };
                    drop(wheels);
                    self.firing.set(Some(due));
                    waker.into_iter().for_each(StoredWaker::wake);
                    self.firing.set(None);
                    wheels = queue.lock();
                }
            }
        }
        queue.earliest.store(wheels.earliest().0, Relaxed);
        None
    }
}
