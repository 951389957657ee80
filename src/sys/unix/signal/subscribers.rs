//! The subscribers that the signal handler counts deliveries for.
//!
//! A handler may run on any thread between any two instructions, so it can neither lock nor free.
//! Subscribers therefore form a list that only grows, and are reused. Each counts its users, which are
//! its owner and the handlers inside it, and the last to leave closes its descriptor.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::iter;
use std::os::fd::{BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize};

use super::SIGNAL_LIMIT;

const VACANT: RawFd = -1;

static NEWEST: AtomicPtr<Subscriber> = AtomicPtr::new(ptr::null_mut());

struct Subscriber {
    /// A write here makes the owner's socket readable. It is open while there are users, and `VACANT`
    /// soon after.
    write_end: AtomicI32,
    users: AtomicUsize,
    is_wanted: [AtomicBool; SIGNAL_LIMIT],
    counts: [AtomicUsize; SIGNAL_LIMIT],
    older: AtomicPtr<Subscriber>,
}

fn all() -> impl Iterator<Item = &'static Subscriber> {
    // SAFETY: a link is null or points at a leaked subscriber, which is only ever shared.
    let follow = |link: &AtomicPtr<Subscriber>| unsafe { link.load(SeqCst).as_ref() };
    iter::successors(follow(&NEWEST), move |subscriber| follow(&subscriber.older))
}

fn add(write_end: RawFd) -> &'static Subscriber {
    let subscriber: &Subscriber = Box::leak(Box::new(Subscriber {
        write_end: AtomicI32::new(write_end),
        users: AtomicUsize::new(0),
        is_wanted: [const { AtomicBool::new(false) }; SIGNAL_LIMIT],
        counts: [const { AtomicUsize::new(0) }; SIGNAL_LIMIT],
        older: AtomicPtr::default(),
    }));
    let _always_done = NEWEST.fetch_update(SeqCst, SeqCst, |newest| {
        subscriber.older.store(newest, SeqCst);
        Some(ptr::from_ref(subscriber).cast_mut())
    });
    subscriber
}

/// Counts one delivery in every subscriber that wants it. This is async-signal-safe.
pub(super) fn deliver(signal: c_int) {
    let index = signal as usize;
    for subscriber in all().filter_map(SubscriberRef::share) {
        if subscriber.0.is_wanted[index].load(SeqCst)
            && subscriber.count(signal).fetch_add(1, SeqCst) == 0
        {
            subscriber.notify();
        }
    }
}

/// Stops deliveries to the subscribers that exist. After `fork`, their sockets are the parent's.
pub(super) fn disown_all() {
    for is_wanted in all().flat_map(|subscriber| &subscriber.is_wanted) {
        is_wanted.store(false, SeqCst);
    }
}

/// A counted reference to a subscriber.
pub(super) struct SubscriberRef(&'static Subscriber);

impl SubscriberRef {
    /// Takes an empty subscriber for `signals`. `write_end` must not block.
    pub(super) fn new(signals: &[c_int], write_end: OwnedFd) -> Self {
        let write_end = write_end.into_raw_fd();
        let subscriber = all()
            .find(|old| old.write_end.compare_exchange(VACANT, write_end, SeqCst, SeqCst).is_ok())
            .unwrap_or_else(|| add(write_end));
        for (signal, (is_wanted, count)) in
            (0..).zip(subscriber.is_wanted.iter().zip(&subscriber.counts))
        {
            is_wanted.store(signals.contains(&signal), SeqCst);
            count.store(0, SeqCst);
        }
        subscriber.users.store(1, SeqCst);
        Self(subscriber)
    }

    fn share(subscriber: &'static Subscriber) -> Option<Self> {
        let join = |users: usize| (users > 0).then(|| users + 1);
        subscriber.users.fetch_update(SeqCst, SeqCst, join).ok().map(|_| Self(subscriber))
    }

    pub(super) fn count(&self, signal: c_int) -> &AtomicUsize {
        &self.0.counts[signal as usize]
    }

    pub(super) fn notify(&self) {
        // SAFETY: the descriptor stays open until the last reference is dropped.
        let write_end = unsafe { BorrowedFd::borrow_raw(self.0.write_end.load(SeqCst)) };
        let _full_or_closed = rustix::io::write(write_end, &[0]);
    }
}

impl Drop for SubscriberRef {
    fn drop(&mut self) {
        if self.0.users.fetch_sub(1, SeqCst) == 1 {
            // SAFETY: the subscriber owns the descriptor, and with no users nobody can join.
            drop(unsafe { OwnedFd::from_raw_fd(self.0.write_end.swap(VACANT, SeqCst)) });
        }
    }
}
