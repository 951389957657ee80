//! Lists of wakers that share one slab, for waiters that have no pinned future to live in.

use std::collections::VecDeque;
use std::task::Waker;
use std::{io, ptr};

use rustc_hash::{FxBuildHasher, FxHashSet};
use slab::Slab;

use super::linked_list::{Link, LinkedList};
use super::prefault::{reserve_touched, touched_slab};
use super::sync::{Mutex, MutexGuard};
use super::unwind::wake;

/// How many [evictable](WakerLists::push_evictable) wakers one list keeps.
const MAX_EVICTABLE: usize = 32;

/// Names one waiter. That is freed as it fires, so a key that is not found has fired.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitKey {
    index: u32,
    serial: u64,
}

/// One list, by rank and then oldest first. Its nodes are in a [`WakerLists`].
#[derive(Debug, Default)]
pub struct WakerList {
    head: Option<u32>,
    tail: Option<u32>,
}

impl WakerList {
    /// Whether nobody waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.head.is_none()
    }
}

/// How a waiter was added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Keyed {
        serial: u64,
    },
    /// Found the list empty, so it is at the head, where a duplicate is seen without hashing. If a
    /// greater rank displaces it, it can get one duplicate.
    UniqueAtHead,
    /// It is in [`WakerLists::unique`], under the list's number.
    Unique {
        list: usize,
    },
    Evictable,
}

#[derive(Debug)]
struct Waiter {
    waker: Waker,
    kind: Kind,
    rank: u8,
    prev: Option<u32>,
    next: Option<u32>,
}

/// The nodes of any number of [`WakerList`]s.
///
/// Wakers are user code, so none is woken or dropped here. Firing only moves them to a queue, which
/// needs no memory, and the owner empties that once it has unlocked.
#[derive(Debug, Default)]
pub struct WakerLists {
    waiters: Slab<Waiter>,
    fired: VecDeque<Waker>,
    unique: FxHashSet<Identity>,
    serial: u64,
}

/// A list's number, and the two addresses that [`Waker::will_wake`] compares.
type Identity = [usize; 3];

fn identity(list: usize, waker: &Waker) -> Identity {
    [list, waker.data().addr(), ptr::from_ref(waker.vtable()).addr()]
}

impl WakerLists {
    /// Its keys count up from `serial`. Two that start far apart never accept each other's keys.
    pub const fn new(serial: u64) -> Self {
        let unique = FxHashSet::with_hasher(FxBuildHasher);
        Self { waiters: Slab::new(), fired: VecDeque::new(), unique, serial }
    }

    /// About how many bytes [`preallocate`](Self::preallocate) takes for each waiter.
    pub(crate) const BYTES_PER_WAITER: usize = 2 * size_of::<Waiter>() + 3 * size_of::<Identity>();

    /// Allocates and touches all that `waiters` can need. There must be none yet.
    pub(crate) fn preallocate(&mut self, waiters: usize) -> io::Result<()> {
        let mut fired = Vec::new();
        reserve_touched(&mut fired, 2 * waiters)?;
        self.fired = fired.into();
        // A set that is at most half full clears its tombstones in place.
        self.unique.try_reserve(2 * waiters + 2)?;
        self.unique.extend((0..self.unique.capacity()).map(|list| [list, 0, 0]));
        self.unique.clear();
        self.waiters = touched_slab(waiters, || Waiter {
            waker: Waker::noop().clone(),
            kind: Kind::Evictable,
            rank: 0,
            prev: None,
            next: None,
        })?;
        Ok(())
    }

    /// Makes room for this many more keyed waiters.
    pub fn reserve(&mut self, waiters: usize) {
        self.waiters.reserve(waiters);
        self.fired.reserve(self.waiters.capacity());
    }

    /// How many wait, in all lists.
    #[inline]
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    /// Whether nobody waits in any list.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Adds a waiter that can be [cancelled](Self::cancel).
    #[inline]
    pub fn push_keyed(&mut self, list: &mut WakerList, waker: Waker) -> WaitKey {
        self.serial += 1;
        let serial = self.serial;
        WaitKey { index: self.link(list, waker, Kind::Keyed { serial }), serial }
    }

    /// Adds a waiter that stays until it fires. Gives `waker` back if the list has it already.
    /// `number` tells the list from all others.
    #[inline]
    pub(crate) fn push_unique(
        &mut self,
        list: &mut WakerList,
        number: usize,
        waker: Waker,
    ) -> Option<Waker> {
        let kind = match list.head.map(|head| &self.waiters[head as usize]) {
            None => Kind::UniqueAtHead,
            Some(head) if head.kind == Kind::UniqueAtHead && head.waker.will_wake(&waker) => {
                return Some(waker);
            }
            Some(_) if !self.unique.insert(identity(number, &waker)) => return Some(waker),
            Some(_) => Kind::Unique { list: number },
        };
        self.link(list, waker, kind);
        None
    }

    /// As [`push_unique`](Self::push_unique), for a waker that holds resources. A `poll_*` caller
    /// never says that it gave up, so the oldest such waker is fired once there are too many.
    pub(crate) fn push_evictable(&mut self, list: &mut WakerList, waker: Waker) -> Option<Waker> {
        let (mut oldest, mut count) = (None, 0);
        let view = View { ends: list, waiters: &mut self.waiters };
        for index in view.nodes() {
            let waiter = &view.waiters[index as usize];
            if waiter.kind == Kind::Evictable {
                if waiter.waker.will_wake(&waker) {
                    return Some(waker);
                }
                oldest.get_or_insert(index);
                count += 1;
            }
        }
        if let Some(oldest) = oldest.filter(|_| count >= MAX_EVICTABLE) {
            self.fire(list, oldest);
        }
        self.link(list, waker, Kind::Evictable);
        None
    }

    /// Whether the waiter has neither fired nor been cancelled.
    #[inline]
    pub(crate) fn is_waiting(&self, key: WaitKey) -> bool {
        let waiter = self.waiters.get(key.index as usize);
        waiter.is_some_and(|waiter| waiter.kind == Kind::Keyed { serial: key.serial })
    }

    pub(crate) fn will_wake(&self, key: WaitKey, waker: &Waker) -> bool {
        self.is_waiting(key) && self.waiters[key.index as usize].waker.will_wake(waker)
    }

    /// Removes a waiter of `list` that has not fired, and returns its waker.
    #[inline]
    pub fn cancel(&mut self, list: &mut WakerList, key: WaitKey) -> Option<Waker> {
        self.is_waiting(key).then(|| self.unlink(list, key.index))
    }

    /// Empties `list`, and queues its wakers to be woken.
    #[inline]
    pub fn fire_all(&mut self, list: &mut WakerList) {
        while let Some(head) = list.head {
            self.fire(list, head);
        }
    }

    /// As [`fire_all`](Self::fire_all), for at most `count` waiters.
    #[inline]
    pub(crate) fn fire_first(&mut self, list: &mut WakerList, count: usize) {
        for _ in 0..count {
            let Some(head) = list.head else { break };
            self.fire(list, head);
        }
    }

    /// Gives the waiter that has just been added a rank, and moves it ahead of those of lower ones.
    #[inline]
    pub(crate) fn rank_last(&mut self, list: &mut WakerList, rank: u8) {
        let Some(last) = list.tail else { return };
        self.waiters[last as usize].rank = rank;
        let mut view = View { ends: list, waiters: &mut self.waiters };
        let is_lower = |index: &u32| view.waiters[*index as usize].rank < rank;
        if view.prev(last).filter(is_lower).is_some()
            && let Some(next) = { view.nodes().find(is_lower) }
        {
            view.remove(last);
            view.insert_before(next, last);
        }
    }

    /// The greatest rank in `list`.
    #[inline]
    pub(crate) fn first_rank(&self, list: &WakerList) -> Option<u8> {
        list.head.map(|head| self.waiters[head as usize].rank)
    }

    #[inline]
    pub(crate) fn has_fired(&self) -> bool {
        !self.fired.is_empty()
    }

    /// The next waker to wake.
    #[inline]
    pub fn pop_fired(&mut self) -> Option<Waker> {
        self.fired.pop_front()
    }

    #[inline]
    fn fire(&mut self, list: &mut WakerList, index: u32) {
        let waker = self.unlink(list, index);
        self.fired.push_back(waker);
    }

    #[inline]
    fn link(&mut self, list: &mut WakerList, waker: Waker, kind: Kind) -> u32 {
        let index = self.waiters.insert(Waiter { waker, kind, rank: 0, prev: None, next: None });
        let index = index.try_into().expect("fewer than 2^32 waiters");
        self.fired.reserve(self.waiters.len());
        View { ends: list, waiters: &mut self.waiters }.push_back(index);
        index
    }

    #[inline]
    fn unlink(&mut self, list: &mut WakerList, index: u32) -> Waker {
        View { ends: list, waiters: &mut self.waiters }.remove(index);
        let Waiter { waker, kind, .. } = self.waiters.remove(index as usize);
        if let Kind::Unique { list } = kind {
            self.unique.remove(&identity(list, &waker));
        }
        waker
    }
}

/// Unlocks `mutex`, and wakes what has fired in the lists that it guards.
#[inline]
pub(crate) fn wake_fired<'a, S>(
    mutex: &'a Mutex<S>,
    mut guard: MutexGuard<'a, S>,
    lists: impl Fn(&mut S) -> &mut WakerLists,
) {
    while let Some(waker) = lists(&mut guard).pop_fired() {
        let is_last = !lists(&mut guard).has_fired();
        drop(guard);
        wake(waker);
        if is_last {
            return;
        }
        guard = mutex.lock();
    }
}

/// One list, together with the slab that holds its links.
struct View<'a> {
    ends: &'a mut WakerList,
    waiters: &'a mut Slab<Waiter>,
}

impl LinkedList for View<'_> {
    type Node = u32;

    #[inline]
    fn link(&self, link: Link<u32>) -> Option<u32> {
        match link {
            Link::Head => self.ends.head,
            Link::Tail => self.ends.tail,
            Link::Prev(index) => self.waiters[index as usize].prev,
            Link::Next(index) => self.waiters[index as usize].next,
        }
    }

    #[inline]
    fn set_link(&mut self, link: Link<u32>, to: Option<u32>) {
        match link {
            Link::Head => self.ends.head = to,
            Link::Tail => self.ends.tail = to,
            Link::Prev(index) => self.waiters[index as usize].prev = to,
            Link::Next(index) => self.waiters[index as usize].next = to,
        }
    }
}
