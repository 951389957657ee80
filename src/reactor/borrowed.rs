//! Waits on descriptors that are only borrowed, for callers that keep nothing but one word.

use std::io;
use std::task::Waker;

use super::table::SlotKey;
use super::{Interest, Reactor, WaitKey};
use crate::sys::RawDescriptor;

/// One wait. It keeps its descriptor's slot, so that waiting again soon is cheap.
pub(super) struct Borrow {
    descriptor: RawDescriptor,
    interest: Interest,
    slot: SlotKey,
    wait: WaitKey,
    next: Option<usize>,
}

/// A chain of waits in one reactor, which must be [released](Reactor::release) there.
#[derive(Default)]
pub(crate) struct Borrows(Option<usize>);

impl Borrows {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl Reactor {
    /// Adds a level-triggered wait to `chain`. `waker` is a task's, so it is not user code.
    pub(crate) fn borrow(
        &self,
        chain: &mut Borrows,
        descriptor: RawDescriptor,
        interest: Interest,
        waker: &Waker,
    ) -> io::Result<()> {
        let mut table = self.home.lock();
        let watched = table.watch(descriptor, interest).map(|slot| {
            table.bound_slot(slot).borrowers += 1;
            let wait = table.enlist(slot, interest, waker.clone());
            let borrow = Borrow { descriptor, interest, slot, wait, next: chain.0 };
            chain.0 = Some(self.borrows.borrow_mut().insert(borrow));
        });
        self.home.wake_fired(table);
        watched
    }

    /// Lists the waits of `chain` that have fired. If any has, or `regardless`, ends the others.
    pub(crate) fn collect(
        &self,
        chain: &Borrows,
        regardless: bool,
        ready: &mut Vec<(RawDescriptor, Interest)>,
    ) {
        let (borrows, mut table) = (self.borrows.borrow(), self.home.lock());
        let chain = || {
            let first = chain.0.map(|index| &borrows[index]);
            std::iter::successors(first, |borrow| borrow.next.map(|index| &borrows[index]))
        };
        if regardless || chain().any(|borrow| !table.waiters.is_waiting(borrow.wait)) {
            let fired = chain()
                .filter(|borrow| table.cancel(borrow.slot, borrow.interest, borrow.wait).is_none());
            ready.extend(fired.map(|borrow| (borrow.descriptor, borrow.interest)));
        }
    }

    /// Ends the waits of `chain`, and stops watching what nobody else needs.
    pub(crate) fn release(&self, mut chain: Borrows) {
        let (mut borrows, mut table) = (self.borrows.borrow_mut(), self.home.lock());
        while let Some(index) = chain.0 {
            let borrow = borrows.remove(index);
            chain.0 = borrow.next;
            table.cancel(borrow.slot, borrow.interest, borrow.wait);
            if let Some(slot) = table.slot(borrow.slot) {
                slot.borrowers -= 1;
                if slot.borrowers == 0 && !slot.is_owned {
                    table.remove(borrow.slot);
                }
            }
        }
    }
}
