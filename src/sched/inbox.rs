//! Wakes from other threads: an intrusive lock-free stack, and the handshake for going to sleep.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::task::Waker;

use crate::sys::sync::{AtomicBool, AtomicPtr, Mutex, fence};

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
pub(super) struct Inbox<L: Linked> {
    newest: AtomicPtr<L::Target>,
    asleep: AtomicBool,
    /// Interrupts the loop's sleep.
    doorbell: Mutex<Option<Waker>>,
}

impl<L: Linked> Inbox<L> {
    pub(super) fn new() -> Self {
        Self {
            newest: AtomicPtr::new(ptr::null_mut()),
            asleep: AtomicBool::new(false),
            doorbell: Mutex::new(None),
        }
    }

    pub(super) fn set_doorbell(&self, doorbell: Option<Waker>) {
        *self.doorbell.lock().unwrap_or_else(PoisonError::into_inner) = doorbell;
    }

    /// Queues `item`, unless it is queued already. Either way, whoever drains it sees all that
    /// the caller wrote before.
    pub(super) fn push(&self, item: L) {
        let (queued, next) = item.link();
        if queued.swap(true, AcqRel) {
            return;
        }
        let _ = self.newest.fetch_update(Release, Relaxed, |newest| {
            next.store(newest, Relaxed);
            Some(item.into_raw().as_ptr())
        });
        // With the fence in `try_sleep`: the loop sees the item, or we see that it sleeps.
        fence(SeqCst);
        if self.asleep.load(Relaxed) && self.asleep.swap(false, Relaxed) {
            let doorbell = self.doorbell.lock().unwrap_or_else(PoisonError::into_inner);
            doorbell.iter().for_each(Waker::wake_by_ref);
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.newest.load(Relaxed).is_null()
    }

    /// Asks the next push to ring the doorbell. False if there is work already.
    /// Either way, [`awake`](Self::awake) must follow.
    pub(super) fn try_sleep(&self) -> bool {
        self.asleep.store(true, Relaxed);
        fence(SeqCst);
        self.is_empty()
    }

    pub(super) fn awake(&self) {
        self.asleep.store(false, Relaxed);
    }

    /// Hands over everything queued so far, oldest first.
    pub(super) fn drain(&self, mut receive: impl FnMut(L)) {
        // SAFETY: `newest` and the links only ever hold null or a pointer from `into_raw`.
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
