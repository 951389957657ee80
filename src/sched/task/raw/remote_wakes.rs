//! Wakes from other threads, and the handshake by which they unpark the loop.
//!
//! The queue is an intrusive Treiber stack. Its consumer takes all of it at once and reverses it,
//! so there is no ABA problem, and wakes keep their order.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::task::Waker;

use crate::util::sync::{AtomicBool, AtomicPtr, AtomicU64, Mutex};

/// A reference to something that is never freed, carries its own link, and belongs to one queue.
pub(super) trait Linked: Copy + Send {
    type Target: 'static;

    /// Whether it is in the queue, and its neighbour there.
    fn link(self) -> (&'static AtomicBool, &'static AtomicPtr<Self::Target>);

    fn into_raw(self) -> NonNull<Self::Target>;

    /// # Safety
    ///
    /// `raw` came from [`into_raw`](Self::into_raw).
    unsafe fn from_raw(raw: NonNull<Self::Target>) -> Self;
}

/// The loop's side of the handshake, and the way to end its sleep.
pub(crate) struct Parking {
    /// Null, the newest item, or `PARKED`. With both in one word, a push cannot miss that the loop
    /// is parked.
    newest: AtomicPtr<()>,
    /// No later than the push of the oldest item, if pushes give their times.
    oldest_pushed_at: AtomicU64,
    /// Interrupts the loop's sleep.
    unparker: Mutex<Option<Waker>>,
}

/// There is no item, and the next push must unpark the loop.
const PARKED: *mut () = ptr::without_provenance_mut(1);

impl Parking {
    pub(crate) fn set_unparker(&self, unparker: Option<Waker>) {
        *self.unparker.lock() = unparker;
    }

    /// Ends the loop's sleep, whether or not it is known to be parked.
    pub(crate) fn unpark(&self) {
        if let Some(unparker) = &*self.unparker.lock() {
            unparker.wake_by_ref();
        }
    }

    /// Asks the next push to unpark the loop. False if there is an item already. Either way,
    /// [`end_park`](Self::end_park) must follow.
    #[inline]
    pub(crate) fn try_park(&self) -> bool {
        self.newest.compare_exchange(ptr::null_mut(), PARKED, Relaxed, Relaxed).is_ok()
    }

    #[inline]
    pub(crate) fn end_park(&self) {
        // Only this thread writes `PARKED`, so it cannot miss it here.
        if self.newest.load(Relaxed) == PARKED {
            let _has_items =
                self.newest.compare_exchange(PARKED, ptr::null_mut(), Relaxed, Relaxed);
        }
    }
}

/// Any thread pushes, and the loop's thread drains. Pushing never allocates and cannot fail.
pub(super) struct RemoteWakeQueue<L>(pub(super) Parking, PhantomData<L>);

impl<L: Linked> RemoteWakeQueue<L> {
    pub(super) fn new() -> Self {
        let newest = AtomicPtr::new(ptr::null_mut());
        let (oldest_pushed_at, unparker) = (AtomicU64::new(0), Mutex::new(None));
        Self(Parking { newest, oldest_pushed_at, unparker }, PhantomData)
    }

    /// Queues `item`, unless it is queued already. Either way, whoever drains it sees all that
    /// the caller wrote before. `now` is the time, or zero.
    pub(super) fn push(&self, item: L, now: u64) {
        let (is_queued, next) = item.link();
        if is_queued.swap(true, AcqRel) {
            return;
        }
        let replaced = self.0.newest.fetch_update(Release, Relaxed, |newest| {
            if newest <= PARKED {
                // A push that loses the race read its time before the winner's push, too.
                self.0.oldest_pushed_at.store(now, Relaxed);
            }
            next.store(if newest == PARKED { ptr::null_mut() } else { newest.cast() }, Relaxed);
            Some(item.into_raw().as_ptr().cast())
        });
        if replaced == Ok(PARKED) {
            self.0.unpark();
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.newest.load(Relaxed) <= PARKED
    }

    /// The time that was given with the oldest item, or an earlier one. There must be an item.
    pub(super) fn oldest_pushed_at(&self) -> u64 {
        self.0.newest.load(Acquire);
        self.0.oldest_pushed_at.load(Relaxed)
    }

    /// Hands over everything queued so far, oldest first.
    pub(super) fn drain(&self, mut receive: impl FnMut(L)) {
        if self.is_empty() {
            return;
        }
        // SAFETY: the queue was not empty, and only this thread empties it. So `newest` is not
        // `PARKED`, and it and the links hold only null or pointers from `into_raw`.
        let item_at = |raw| NonNull::new(raw).map(|raw| unsafe { L::from_raw(raw) });

        let mut rest = self.0.newest.swap(ptr::null_mut(), Acquire).cast();
        let mut oldest = ptr::null_mut();
        while let Some(item) = item_at(rest) {
            let (_, next) = item.link();
            let following = next.load(Relaxed);
            next.store(oldest, Relaxed);
            (oldest, rest) = (rest, following);
        }
        while let Some(item) = item_at(oldest) {
            let (is_queued, next) = item.link();
            oldest = next.load(Relaxed);
            // A swap, to acquire from the pushes that found the item queued.
            is_queued.swap(false, AcqRel);
            receive(item);
        }
    }
}
