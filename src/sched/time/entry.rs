//! Timers are intrusive: each is a list node inside its own future, so arming cannot fail.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::pin::Pin;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::task::Waker;
use std::time::Duration;

use super::Time;
use super::wheel::{LISTS, Position, Wheels};
use crate::sched::{StoredWaker, TimerClass};
use crate::sys;
use crate::util::sync::{Mutex, MutexGuard};
use crate::util::{Node, PinnedList};

const IDLE: u8 = 0;
const ARMED: u8 = 1;
const FIRED: u8 = 2;

/// While `state` is `ARMED` the entry is in the list that `position` names, and its cells belong to
/// whoever holds that queue's lock. Otherwise they belong to whoever has the `Timer` by `&mut`.
struct Entry {
    state: AtomicU8,
    /// Only written by the timer's owner, while it is not armed.
    due: AtomicU64,
    /// The timer fires at a multiple of two to this power. Written like `due`.
    slack_bits: AtomicU8,
    position: Cell<Position>,
    waker: Cell<Option<StoredWaker>>,
}

impl Entry {
    /// When it fires.
    #[inline]
    fn time(&self) -> Time {
        let slack = (1 << self.slack_bits.load(Relaxed)) - 1;
        self.due.load(Relaxed).checked_add(slack).map_or(Time::NEVER, |late| Time(late & !slack))
    }
}

/// One timer. It may be armed on one thread and dropped on another.
pub(crate) struct Timer {
    node: Node<Entry>,
    /// Where it was last armed.
    queue: Option<&'static TimerQueue>,
}

// SAFETY: `Entry` says who may touch its cells, and a `Waker` is `Send`.
unsafe impl Send for Timer {}
// SAFETY: `due`, the one method that takes `&self`, reads an atomic.
unsafe impl Sync for Timer {}

impl Timer {
    #[inline]
    pub(crate) fn new(due: Time) -> Self {
        let entry = Entry {
            state: AtomicU8::new(IDLE),
            due: AtomicU64::new(due.0),
            slack_bits: AtomicU8::new(0),
            position: Cell::default(),
            waker: Cell::new(None),
        };
        Self { node: Node::new(entry), queue: None }
    }

    #[inline]
    pub(crate) fn due(&self) -> Time {
        Time(self.node.value.due.load(Relaxed))
    }

    /// Lets the timer fire up to `slack` late. It rounds up to a grid that all timers share. The
    /// timer is not pinned yet, so it has never been armed.
    pub(crate) fn set_slack(&mut self, slack: Duration) {
        let bits = (Time::ZERO + slack).0.max(1).ilog2();
        self.node.value.slack_bits.store(bits as u8, Relaxed);
    }

    /// Disarms the timer and gives it a new time.
    #[inline]
    pub(crate) fn reset(mut self: Pin<&mut Self>, due: Time) {
        self.as_mut().disarm();
        self.node.value.state.store(IDLE, Relaxed);
        self.node.value.due.store(due.0, Relaxed);
    }

    /// Whether the timer has fired since this was last asked.
    #[inline]
    pub(crate) fn take_fired(self: Pin<&mut Self>) -> bool {
        let state = &self.node.value.state;
        let has_fired = state.load(Acquire) == FIRED;
        if has_fired {
            state.store(IDLE, Relaxed);
        }
        has_fired
    }

    /// Arms the timer in `queue`, to wake `waker`, in place of any earlier waker.
    #[inline]
    pub(super) fn arm(
        mut self: Pin<&mut Self>,
        queue: &'static TimerQueue,
        class: TimerClass,
        waker: &Waker,
    ) {
        let waker = StoredWaker::new(waker);
        if let Some(lists) = self.as_mut().lock_if_armed() {
            let entry = &self.node.value;
            if self.queue.is_some_and(|old| ptr::eq(old, queue))
                && entry.position.get().class == class
            {
                // It keeps its place among timers of the same time.
                let _old = entry.waker.replace(Some(waker));
                return drop(lists);
            }
            drop(lists);
            self.as_mut().disarm();
        }
        // SAFETY: nothing is moved.
        unsafe { self.as_mut().get_unchecked_mut() }.queue = Some(queue);
        let entry = &self.node.value;
        entry.waker.set(Some(waker));

        let mut lists = queue.lock();
        // SAFETY: it was not armed, or was disarmed above. It is pinned, and `drop` disarms it.
        let serve_by = unsafe { lists.insert(NonNull::from(&self.node), class, None) };
        entry.state.store(ARMED, Relaxed);
        if serve_by < queue.next_work() {
            queue.next_work.store(serve_by.0, Relaxed);
        }
    }

    #[inline]
    fn lock_if_armed(self: Pin<&mut Self>) -> Option<MutexGuard<'static, Lists>> {
        let is_armed = || self.node.value.state.load(Acquire) == ARMED;
        let lists = self.queue.filter(|_| is_armed())?.lock();
        is_armed().then_some(lists)
    }

    #[inline]
    fn disarm(mut self: Pin<&mut Self>) {
        if let Some(mut lists) = self.as_mut().lock_if_armed() {
            let node = NonNull::from(&self.node);
            // SAFETY: an armed entry is in the lists of its queue, whose lock we hold.
            let _waker = unsafe {
                lists.remove(node);
                hand_back(node, IDLE)
            };
            drop(lists);
        }
    }
}

impl Drop for Timer {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it never moves again.
        unsafe { Pin::new_unchecked(self) }.disarm();
    }
}

/// Gives an entry back to its owner, who may free it at once. Returns its waker.
///
/// # Safety
///
/// The entry has just left lists whose lock the caller holds.
#[inline]
unsafe fn hand_back(node: NonNull<Node<Entry>>, state: u8) -> Option<StoredWaker> {
    // SAFETY: it is still `ARMED`, so it is alive and its cells are ours until the store.
    unsafe {
        let waker = node.as_ref().value.waker.take();
        (*node.as_ptr()).value.state.store(state, Release);
        waker
    }
}

struct Lists {
    wheels: Wheels,
    lists: Box<[PinnedList<Entry>]>,
}

// SAFETY: the lists point only at armed entries, which belong to whoever holds the lock.
unsafe impl Send for Lists {}

impl Lists {
    /// Takes `from`, and returns a time, as [`Wheels::insert`] does.
    ///
    /// # Safety
    ///
    /// As for [`PinnedList::push_back`].
    #[inline]
    unsafe fn insert(
        &mut self,
        node: NonNull<Node<Entry>>,
        class: TimerClass,
        from: Option<Position>,
    ) -> Time {
        // SAFETY: the caller's promise.
        unsafe {
            let entry = &node.as_ref().value;
            let (position, serve_by) = self.wheels.insert(class, entry.time(), from);
            entry.position.set(position);
            self.lists[position.list()].push_back(node);
            serve_by
        }
    }

    /// # Safety
    ///
    /// `node` is in these lists.
    #[inline]
    unsafe fn remove(&mut self, node: NonNull<Node<Entry>>) {
        // SAFETY: it is alive, and `insert` noted the list that it put it in.
        unsafe {
            let position = node.as_ref().value.position.get();
            let list = &mut self.lists[position.list()];
            // Timers mostly leave from the front, and the next to do so writes to the one after it.
            if self.wheels.removed(position, list.remove(node))
                && let Some(second) = list.iter().nth(1)
            {
                sys::prefetch(second.as_ptr().cast());
            }
        }
    }

    /// Fires the first timer of a list if it is due by `limit`, and gives its time and waker.
    /// Otherwise cascades it.
    #[inline]
    fn step(&mut self, position: Position, limit: Time) -> Option<(Time, StoredWaker)> {
        let node = self.lists[position.list()].first().expect("the wheel's list has a timer");
        // SAFETY: the node is in these lists, and keeps the promises made when it was inserted.
        unsafe {
            self.remove(node);
            let time = node.as_ref().value.time();
            if time <= limit {
                return hand_back(node, FIRED).map(|waker| (time, waker));
            }
            let waker = &node.as_ref().value.waker;
            if position.is_near() {
                StoredWaker::prefetch(waker);
            }
            self.insert(node, position.class, Some(position));
        }
        None
    }
}

/// Which classes of timers a call of [`TimerQueue::fire`] serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Serve {
    MostUrgentFirst,
    /// Only the class whose timer has been due for longest, which urgent timers may be starving.
    MostOverdue,
}

/// An arena's timers. The lock is contended only by a timer that has changed thread.
pub(in crate::sched) struct TimerQueue {
    lists: Mutex<Lists>,
    /// No later than any timer or early cascade.
    next_work: AtomicU64,
}

impl TimerQueue {
    pub(in crate::sched) fn new() -> Self {
        let lists = (0..LISTS).map(|_| PinnedList::EMPTY).collect();
        let lists = Mutex::new(Lists { wheels: Wheels::new(), lists });
        Self { lists, next_work: AtomicU64::new(Time::NEVER.0) }
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, Lists> {
        self.lists.lock()
    }

    /// Prepares an empty queue for a clock that starts at `origin`.
    pub(super) fn restart(&self, origin: Time) {
        self.lock().wheels.restart(origin);
    }

    #[inline]
    pub(super) fn next_work(&self) -> Time {
        Time(self.next_work.load(Relaxed))
    }

    /// Brings [`next_work`](Self::next_work) up to date, and returns when the first timer may be
    /// due.
    pub(super) fn refresh(&self) -> Time {
        if self.next_work() == Time::NEVER {
            Time::NEVER
        } else {
            self.refresh_in(&mut self.lock())
        }
    }

    fn refresh_in(&self, lists: &mut Lists) -> Time {
        let (timer, cascade) = lists.wheels.earliest();
        self.next_work.store(timer.min(cascade).0, Relaxed);
        timer
    }

    /// Fires or cascades up to `steps` timers, and calls `fired`, without the lock, for each that
    /// fires. If it leaves some that may be due at `now`, it returns their class.
    #[inline]
    pub(super) fn fire(
        &self,
        now: Time,
        serve: Serve,
        mut steps: usize,
        mut fired: impl FnMut(Time, StoredWaker),
    ) -> Option<TimerClass> {
        let mut lists = self.lock();
        let only = (serve == Serve::MostOverdue)
            .then(|| lists.wheels.classes().min_by_key(|&class| lists.wheels.earliest_of(class)));
        for class in lists.wheels.classes().filter(|&class| only.is_none_or(|it| it == Some(class)))
        {
            while let Some((cursor, position)) = lists.wheels.advance(class, now) {
                let Some(rest) = steps.checked_sub(1) else { return Some(class) };
                steps = rest;
                if let Some((due, waker)) = lists.step(position, cursor) {
                    drop(lists);
                    fired(due, waker);
                    lists = self.lock();
                }
            }
        }
        // A foreign waker may have armed a timer that is due, which must fire before any early
        // work.
        if self.refresh_in(&mut lists) > now && self.next_work() <= now {
            for class in lists.wheels.classes() {
                while steps > 0
                    && let Some(position) = lists.wheels.advance_early(class, now)
                {
                    steps -= 1;
                    // None is due, so none fires.
                    lists.step(position, Time::ZERO);
                }
            }
            self.refresh_in(&mut lists);
        }
        None
    }

    pub(super) fn clear(&self) {
        loop {
            let mut lists = self.lock();
            let position = lists.wheels.any_list();
            let Some(node) = position.and_then(|it| lists.lists[it.list()].first()) else { break };
            // SAFETY: the node is in these lists, and the lock is held.
            let waker = unsafe {
                lists.remove(node);
                hand_back(node, IDLE)
            };
            drop(lists);
            if let Some(waker) = waker {
                waker.wake();
            }
        }
        self.refresh();
    }
}
