//! A semaphore's state, apart from its waiters.

use std::cell::Cell;

use super::grants::Grants;
use super::holders::Holders;
use crate::sched::{TaskRef, Urgency, WaitKind};

pub(super) struct Permits {
    pub(super) available: Cell<usize>,
    /// Permits beyond this are dropped.
    pub(super) limit: usize,
    /// What its waiters are shown to wait for.
    pub(super) kind: &'static WaitKind,
    /// `Some` if the semaphore is a mutex. It then has no use for the next two.
    pub(super) mutex: Option<MutexState>,
    pub(super) grants: Grants,
    pub(super) holders: Holders,
    /// Whether a more urgent task can take what a waiter has been granted.
    pub(super) allows_overtaking: bool,
}

impl Permits {
    pub(super) fn new(available: usize, limit: usize, kind: &'static WaitKind) -> Self {
        let (grants, holders) = Default::default();
        Self {
            available: Cell::new(available),
            limit,
            kind,
            mutex: None,
            grants,
            holders,
            allows_overtaking: true,
        }
    }
}

#[derive(Default)]
pub(super) struct MutexState {
    /// The task that was last granted the permit. This stays set after an unlock.
    pub(super) holder: Cell<Option<TaskRef>>,
    /// The holder has polled its `lock` future since the grant.
    pub(super) has_guard: Cell<bool>,
    /// The task in whose [`Donations`](super::Donations) this mutex is, and what it donates.
    pub(super) donation: Cell<Option<(TaskRef, Urgency)>>,
}

impl MutexState {
    #[inline]
    pub(super) fn pass_to(&self, holder: TaskRef) {
        self.holder.set(Some(holder));
        self.has_guard.set(false);
    }
}
