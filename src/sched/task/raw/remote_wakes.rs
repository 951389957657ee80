//! Wakes from other threads: an intrusive lock-free stack, and the handshake for going to sleep.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::task::Waker;

use crate::sys::sync::{AtomicBool, AtomicPtr, Mutex};

/// A reference to something immortal that carries its own link, and belongs to one inbox.
pub(super) trait Linked: Copy + Send {
    type Target: 'static;

    /// Whether it is in the inbox, and its neighbour there.
    fn link(self) -> (&'static AtomicBool, &'static AtomicPtr<Self::Target>);

    fn into_raw(self) -> NonNull<Self::Target>;

    /// # Safety
    ///
    /// `raw` came from [`into_raw`](Self::into_raw).
    unsafe fn from_raw(raw: NonNull<Self::Target>) -> Self;
}

/// Many threads push, and the loop's thread drains. Pushing never allocates and cannot fail.
pub(super) struct RemoteWakeQueue<L: Linked> {
    /// Null, an item, or `ASLEEP`. With both in one word, a push cannot miss that the loop sleeps.
    newest: AtomicPtr<L::Target>,
    /// Interrupts the loop's sleep.
    doorbell: Mutex<Option<Waker>>,
}

impl<L: Linked> RemoteWakeQueue<L> {
    /// There is no item, and the next push must ring the doorbell.
    const ASLEEP: *mut L::Target = ptr::without_provenance_mut(1);

    pub(super) fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()), doorbell: Mutex::new(None) }
    }

    pub(super) fn set_unparker(&self, doorbell: Option<Waker>) {
        *self.doorbell.lock().unwrap_or_else(PoisonError::into_inner) = doorbell;
    }

    /// Queues `item`, unless it is queued already. Either way, whoever drains it sees all that
    /// the caller wrote before.
    pub(super) fn push(&self, item: L) {
        let (queued, next) = item.link();
        if queued.swap(true, AcqRel) {
            return;
        }
        let replaced = self.newest.fetch_update(Release, Relaxed, |newest| {
            next.store(if newest == Self::ASLEEP { ptr::null_mut() } else { newest }, Relaxed);
            Some(item.into_raw().as_ptr())
        });
        if replaced == Ok(Self::ASLEEP) {
            self.ring();
        }
    }

    pub(super) fn ring(&self) {
        let doorbell = self.doorbell.lock().unwrap_or_else(PoisonError::into_inner);
        doorbell.iter().for_each(Waker::wake_by_ref);
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.newest.load(Relaxed) <= Self::ASLEEP
    }

    /// Asks the next push to ring the doorbell. False if there is work already.
    /// Either way, [`awake`](Self::awake) must follow.
    pub(super) fn try_sleep(&self) -> bool {
        self.newest.compare_exchange(ptr::null_mut(), Self::ASLEEP, Relaxed, Relaxed).is_ok()
    }

    #[inline]
    pub(super) fn awake(&self) {
        // Only this thread writes `ASLEEP`, so it cannot miss it here.
        if self.newest.load(Relaxed) == Self::ASLEEP {
            let _has_items =
                self.newest.compare_exchange(Self::ASLEEP, ptr::null_mut(), Relaxed, Relaxed);
        }
    }

    /// Hands over everything queued so far, oldest first.
    pub(super) fn drain(&self, mut receive: impl FnMut(L)) {
        if self.is_empty() {
            return;
        }
        // SAFETY: now `newest` and the links hold only null or pointers from `into_raw`.
        let item_at = |raw| NonNull::new(raw).map(|raw| unsafe { L::from_raw(raw) });

        let mut rest = self.newest.swap(ptr::null_mut(), Acquire);
        let mut oldest = ptr::null_mut();
        while let Some(item) = item_at(rest) {
            let (_, next) = item.link();
            let following = next.load(Relaxed);
            next.store(oldest, Relaxed);
            (oldest, rest) = (rest, following);
        }
        while let Some(item) = item_at(oldest) {
            let (queued, next) = item.link();
            oldest = next.load(Relaxed);
            // A swap, to acquire from the pushes that found the item queued.
            queued.swap(false, AcqRel);
            receive(item);
        }
    }
}
