//! Waits on descriptors that are only borrowed: [`Borrows`] for callers that keep nothing but one
//! word, and [`BorrowedWait`] for futures.

use std::cell::Ref;
use std::io;
use std::sync::Arc;
use std::task::Waker;

use super::scheduled_io::IoKey;
use super::table::{Table, to_mio};
use super::{Here, Interest, Reactor, SharedTable};
use crate::sys::{RawDescriptor, Watch};
use crate::util::WaitKey;

/// A step task's last waits are kept while it makes the next.
pub(super) const BORROWS_PER_WAIT: usize = 2;

/// One wait. It keeps its descriptor's slot, so that waiting again soon is cheap.
pub(super) struct Borrow {
    descriptor: RawDescriptor,
    interest: Interest,
    slot: IoKey,
    wait: WaitKey,
    next: Option<usize>,
}

impl Borrow {
    pub(super) fn filler() -> Self {
        Self {
            descriptor: 0,
            interest: Interest::Read,
            slot: IoKey::default(),
            wait: WaitKey::default(),
            next: None,
        }
    }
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
        class: u8,
        waker: &Waker,
    ) -> io::Result<()> {
        let mut table = self.home.lock();
        table.check(|limits| self.borrows.borrow().len() < limits.waits * BORROWS_PER_WAIT)?;
        let watched = table.watch(descriptor, interest).map(|slot| {
            table.io_unchecked(slot).borrowers += 1;
            let wait = table.add_waiter(slot, interest, class, waker.clone());
            let borrow = Borrow { descriptor, interest, slot, wait, next: chain.0 };
            chain.0 = Some(self.borrows.borrow_mut().insert(borrow));
        });
        self.home.wake_fired(table);
        watched
    }

    /// If any wait of `chain` has fired, or `regardless`: ends them all, lists those that are
    /// [ready](Self::ready), and returns true.
    pub(crate) fn collect(&self, chain: &Borrows, regardless: bool) -> bool {
        let mut ready = self.ready.borrow_mut();
        ready.clear();
        let (borrows, mut table) = (self.borrows.borrow(), self.home.lock());
        let chain = || {
            let first = chain.0.map(|index| &borrows[index]);
            std::iter::successors(first, |borrow| borrow.next.map(|index| &borrows[index]))
        };
        let is_over = regardless || chain().any(|borrow| !table.waiters.is_waiting(borrow.wait));
        if is_over {
            let fired = chain().filter(|borrow| {
                let has_fired = table.cancel(borrow.slot, borrow.interest, borrow.wait).is_none();
                // Other code may have closed the descriptor since, and its number may be in use
                // again.
                let is_ready = || {
                    to_mio(borrow.interest)
                        .is_ok_and(|interest| Watch::is_ready(borrow.descriptor, interest))
                };
                has_fired && table.slot(borrow.slot).is_some_and(|slot| slot.is_owned || is_ready())
            });
            ready.extend(fired.map(|borrow| (borrow.descriptor, borrow.interest)));
            ready.sort_unstable();
            ready.dedup();
        }
        is_over
    }

    /// What the last [`collect`](Self::collect) found ready, sorted.
    pub(crate) fn ready(&self) -> Ref<'_, Vec<(RawDescriptor, Interest)>> {
        self.ready.borrow()
    }

    /// Ends the waits of `chain`, and stops watching what nobody else needs.
    pub(crate) fn release(&self, mut chain: Borrows) {
        let (mut borrows, mut table) = (self.borrows.borrow_mut(), self.home.lock());
        while let Some(index) = chain.0 {
            let borrow = borrows.remove(index);
            chain.0 = borrow.next;
            table.cancel(borrow.slot, borrow.interest, borrow.wait);
            release_borrow(&mut table, borrow.slot);
        }
    }
}

/// One level-triggered wait, which can be ended from any thread by dropping it.
pub(crate) struct BorrowedWait {
    home: Arc<SharedTable>,
    interest: Interest,
    class: u8,
    slot: IoKey,
    wait: WaitKey,
}

impl BorrowedWait {
    pub(crate) fn new(
        here: Option<Here<'_>>,
        descriptor: RawDescriptor,
        interest: Interest,
        waker: &Waker,
    ) -> io::Result<Self> {
        let Here { reactor: Reactor { home, .. }, class } =
            here.ok_or_else(super::registration::no_runtime)?;
        // If it is not used, it is dropped after the lock is released.
        let waker = waker.clone();
        let mut table = home.lock();
        let wait = match table.watch(descriptor, interest) {
            Ok(slot) => {
                table.io_unchecked(slot).borrowers += 1;
                let wait = table.add_waiter(slot, interest, class, waker);
                Ok(Self { home: Arc::clone(home), interest, class, slot, wait })
            }
            Err(error) => Err(error),
        };
        home.wake_fired(table);
        wait
    }

    /// Whether it still waits, in the reactor that is `here`, to wake `waker`.
    pub(crate) fn will_wake(&self, here: Option<Here<'_>>, waker: &Waker) -> bool {
        here.is_some_and(|here| {
            Arc::ptr_eq(&here.reactor.home, &self.home) && here.class == self.class
        }) && self.home.lock().waiters.will_wake(self.wait, waker)
    }

    /// Whether the descriptor was reported ready. The end of its runtime is no such report.
    pub(crate) fn has_fired(&self) -> bool {
        let mut table = self.home.lock();
        table.slot(self.slot).is_some() && !table.waiters.is_waiting(self.wait)
    }
}

impl Drop for BorrowedWait {
    fn drop(&mut self) {
        let mut table = self.home.lock();
        let _dropped_unlocked = table.cancel(self.slot, self.interest, self.wait);
        release_borrow(&mut table, self.slot);
        self.home.wake_fired(table);
    }
}

/// Stops watching a borrowed descriptor, unless someone else needs it.
fn release_borrow(table: &mut Table, key: IoKey) {
    if let Some(slot) = table.slot(key) {
        slot.borrowers -= 1;
        if slot.borrowers == 0 && !slot.is_owned {
            table.remove(key);
        }
    }
}
