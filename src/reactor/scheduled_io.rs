//! What a reactor knows of one descriptor.

use mio::Token;

use super::class_pollers::Membership;
use super::table::to_mio;
use super::{Drained, Interest, Readiness};
use crate::sys::{RawDescriptor, Watch};
use crate::util::WakerList;

/// A token is `serial << INDEX_BITS | index`. The serial number is a generation count, so an event
/// for a closed descriptor does not reach the slot's next one.
pub(super) const INDEX_BITS: u32 = if usize::BITS == 64 { 32 } else { 22 };

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct IoKey {
    pub(super) index: usize,
    pub(super) serial: u64,
}

impl IoKey {
    #[inline]
    pub(super) fn token(self) -> Token {
        Token((self.serial as usize) << INDEX_BITS | self.index)
    }
}

#[derive(Default)]
pub(super) struct ScheduledIo {
    pub(super) key: IoKey,
    pub(super) descriptor: RawDescriptor,
    /// `None` for a descriptor that is always ready.
    pub(super) watch: Option<Watch>,
    /// One of our own I/O types holds the descriptor, so it cannot be closed behind our back.
    pub(super) is_owned: bool,
    /// Step tasks that have borrowed it.
    pub(super) borrowers: usize,
    /// A hang-up, an error or urgent data was reported, so a short read may leave something behind.
    pub(super) has_condition: bool,
    pub(super) directions: [Direction; Interest::COUNT],
    /// The greatest class of its waiters, when the last one was added.
    pub(super) class: u8,
    pub(super) membership: Membership,
}

#[derive(Default)]
pub(super) struct Direction {
    pub(super) is_watched: bool,
    /// It is ready, and is not to be reported as such until it is resumed.
    pub(super) is_paused: bool,
    /// Its last event has woken only the first of its waiters so far.
    pub(super) has_unwoken: bool,
    /// The last event, or zero if there has been none.
    pub(super) edge: u64,
    /// What the owner last said, for the waits that have no cached readiness of their own.
    pub(super) published: Readiness,
    pub(super) waiters: WakerList,
}

impl ScheduledIo {
    /// The readiness just after the last edge, before any call has drained the descriptor.
    #[inline]
    pub(super) fn fresh_readiness(&self, interest: Interest) -> Readiness {
        Readiness::after(self.directions[interest as usize].edge)
    }

    /// Whether, given `known`, the next change to this direction is sure to come as an event.
    #[inline]
    pub(super) fn awaits_edge(&self, interest: Interest, known: Readiness) -> bool {
        let fresh = self.fresh_readiness(interest);
        self.watch.is_some()
            && (self.directions[interest as usize].edge == 0
                || known == fresh.with(Drained::WouldBlock)
                || (known == fresh.with(Drained::ShortRead) && !self.has_condition))
    }

    /// Records that the direction was drained after its last edge.
    pub(super) fn publish(&mut self, interest: Interest, drained: Drained) -> Readiness {
        let readiness = self.fresh_readiness(interest).with(drained);
        self.directions[interest as usize].published = readiness;
        readiness
    }

    pub(super) fn watched_interests(&self) -> Option<mio::Interest> {
        let watched =
            Interest::ALL.into_iter().filter(|&it| self.directions[it as usize].is_watched);
        watched.flat_map(to_mio).reduce(mio::Interest::add)
    }

    #[inline]
    pub(super) fn has_waiters(&self) -> bool {
        self.borrowers > 0 || self.directions.iter().any(|direction| !direction.waiters.is_empty())
    }
}
