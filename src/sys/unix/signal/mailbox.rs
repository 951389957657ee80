//! Where the signal handler leaves deliveries.
//!
//! A handler may run on any thread between any two instructions, so it can neither lock nor free.
//! Mailboxes therefore form a list that only grows, and are reused. Each counts its users, which are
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

static NEWEST: AtomicPtr<Mailbox> = AtomicPtr::new(ptr::null_mut());

struct Mailbox {
    /// Rings the owner's bell. It is open while there are users, and `VACANT` soon after.
    clapper: AtomicI32,
    users: AtomicUsize,
    is_wanted: [AtomicBool; SIGNAL_LIMIT],
    counts: [AtomicUsize; SIGNAL_LIMIT],
    older: AtomicPtr<Mailbox>,
}

fn all() -> impl Iterator<Item = &'static Mailbox> {
    // SAFETY: a link is null or points at a leaked mailbox, which is only ever shared.
    let follow = |link: &AtomicPtr<Mailbox>| unsafe { link.load(SeqCst).as_ref() };
    iter::successors(follow(&NEWEST), move |mailbox| follow(&mailbox.older))
}

fn add(clapper: RawFd) -> &'static Mailbox {
    let mailbox: &Mailbox = Box::leak(Box::new(Mailbox {
        clapper: AtomicI32::new(clapper),
        users: AtomicUsize::new(0),
        is_wanted: [const { AtomicBool::new(false) }; SIGNAL_LIMIT],
        counts: [const { AtomicUsize::new(0) }; SIGNAL_LIMIT],
        older: AtomicPtr::default(),
    }));
    let _always_done = NEWEST.fetch_update(SeqCst, SeqCst, |newest| {
        mailbox.older.store(newest, SeqCst);
        Some(ptr::from_ref(mailbox).cast_mut())
    });
    mailbox
}

/// Counts one delivery in every mailbox that wants it. This is async-signal-safe.
pub(super) fn deliver(signal: c_int) {
    let index = signal as usize;
    for claim in all().filter_map(Claim::share) {
        if claim.0.is_wanted[index].load(SeqCst) && claim.count(signal).fetch_add(1, SeqCst) == 0 {
            claim.ring();
        }
    }
}

/// Stops deliveries to the mailboxes that exist. After `fork`, their bells are the parent's.
pub(super) fn disown_all() {
    all().flat_map(|mailbox| &mailbox.is_wanted).for_each(|flag| flag.store(false, SeqCst));
}

/// One use of a mailbox.
pub(super) struct Claim(&'static Mailbox);

impl Claim {
    /// Takes an empty mailbox for `signals`. `clapper` must not block.
    pub(super) fn new(signals: &[c_int], clapper: OwnedFd) -> Self {
        let clapper = clapper.into_raw_fd();
        let mailbox = all()
            .find(|old| old.clapper.compare_exchange(VACANT, clapper, SeqCst, SeqCst).is_ok())
            .unwrap_or_else(|| add(clapper));
        for (signal, (is_wanted, count)) in (0..).zip(mailbox.is_wanted.iter().zip(&mailbox.counts))
        {
            is_wanted.store(signals.contains(&signal), SeqCst);
            count.store(0, SeqCst);
        }
        mailbox.users.store(1, SeqCst);
        Self(mailbox)
    }

    fn share(mailbox: &'static Mailbox) -> Option<Self> {
        let join = |users: usize| (users > 0).then(|| users + 1);
        mailbox.users.fetch_update(SeqCst, SeqCst, join).ok().map(|_| Self(mailbox))
    }

    pub(super) fn count(&self, signal: c_int) -> &AtomicUsize {
        &self.0.counts[signal as usize]
    }

    pub(super) fn ring(&self) {
        // SAFETY: the descriptor stays open until the last claim is dropped.
        let clapper = unsafe { BorrowedFd::borrow_raw(self.0.clapper.load(SeqCst)) };
        let _ringing_already_or_gone = rustix::io::write(clapper, &[0]);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.0.users.fetch_sub(1, SeqCst) == 1 {
            // SAFETY: the mailbox owns the descriptor, and with no users nobody can join.
            drop(unsafe { OwnedFd::from_raw_fd(self.0.clapper.swap(VACANT, SeqCst)) });
        }
    }
}
