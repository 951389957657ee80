//! An owned descriptor's registration with a reactor, which is then its *home*.
//!
//! It gets a home at its first wait. A wait from another runtime moves it there if nobody else is
//! waiting; otherwise the home forwards the wake. Lock order: the binding, then a table.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use super::scheduled_io::{IoKey, ScheduledIo};
use super::table::Table;
use super::{Drained, Here, Interest, Reactor, Readiness, SharedTable};
use crate::sys::RawDescriptor;
use crate::util::WaitKey;
use crate::util::sync::{Mutex, MutexGuard};

type Binding = Option<(Arc<SharedTable>, IoKey)>;

/// Must be dropped before its descriptor is closed.
pub(crate) struct Registration {
    descriptor: RawDescriptor,
    binding: Mutex<Binding>,
    readiness: [AtomicU64; Interest::COUNT],
}

/// Who keeps the record of a wait.
pub(crate) enum Waiter<'a> {
    /// A future, which will [`cancel`](Registration::cancel) it.
    Keyed(&'a mut Option<WaitKey>),
    /// A `poll_*` caller, which cannot cancel: the waker stays until the next event. The function
    /// is true for a task's waker, which holds no resource and so need not be evicted.
    Keyless(fn(&Waker) -> bool),
}

impl Registration {
    pub(crate) fn new(descriptor: RawDescriptor) -> Self {
        Self { descriptor, binding: Mutex::new(None), readiness: Default::default() }
    }

    #[inline]
    pub(crate) fn descriptor(&self) -> RawDescriptor {
        self.descriptor
    }

    #[inline]
    pub(crate) fn readiness(&self, interest: Interest) -> Readiness {
        Readiness(self.readiness[interest as usize].load(Relaxed))
    }

    #[inline]
    pub(crate) fn set_readiness(&self, interest: Interest, readiness: Readiness) {
        self.readiness[interest as usize].store(readiness.0, Relaxed);
    }

    /// Waits for an edge that `known` does not know of, and returns the new readiness.
    #[inline]
    pub(crate) fn poll_edge(
        &self,
        here: Option<Here<'_>>,
        interest: Interest,
        known: Readiness,
        mut waiter: Waiter<'_>,
        waker: &Waker,
    ) -> Poll<io::Result<Readiness>> {
        if let Waiter::Keyed(wait) = &mut waiter
            && let Some(wait) = wait.take()
            && let Withdrawn::Fired(fresh) = self.withdraw(interest, wait)
        {
            return Poll::Ready(Ok(fresh));
        }
        // If it is not used, it is dropped after the locks are released.
        let mut waker = Some(waker.clone());
        let (here, class) = Here::split(here);
        let polled = self.with_io(here, interest, |_, table, key| {
            let slot = table.io_unchecked(key);
            if !slot.awaits_edge(interest, known) {
                return Ok(Poll::Ready(slot.fresh_readiness(interest)));
            }
            table.renew(key, interest, true)?;
            match waiter {
                Waiter::Keyed(wait) => {
                    *wait = waker.take().map(|waker| table.add_waiter(key, interest, class, waker))
                }
                Waiter::Keyless(is_task) => {
                    waker = waker.take().and_then(|waker| {
                        table.add_keyless_waiter(key, interest, class, waker, is_task)
                    });
                }
            }
            Ok(Poll::Pending)
        });
        polled?.map(Ok)
    }

    /// Waits until the descriptor is ready. Other code may have read it, so cached readiness
    /// proves nothing: the poller is asked again.
    pub(crate) fn poll_level(
        &self,
        here: Option<Here<'_>>,
        interest: Interest,
        wait: &mut Option<WaitKey>,
        waker: &Waker,
    ) -> Poll<io::Result<()>> {
        if let Some(Withdrawn::Fired(_)) = wait.take().map(|wait| self.withdraw(interest, wait)) {
            return Poll::Ready(Ok(()));
        }
        let mut waker = Some(waker.clone());
        let (here, class) = Here::split(here);
        self.with_io(here, interest, |_, table, key| {
            let awaits_edge =
                table.io_unchecked(key).awaits_edge(interest, self.readiness(interest));
            table.renew(key, interest, awaits_edge)?;
            *wait = waker.take().map(|waker| table.add_waiter(key, interest, class, waker));
            Ok(())
        })?;
        Poll::Pending
    }

    /// Registers with a fixed reactor now, so that running out is an error of the constructor and
    /// not of some later read.
    #[inline]
    pub(crate) fn reserve(&self, here: &Reactor) -> io::Result<()> {
        if here.is_fixed && self.with_io(Some(here), Interest::Read, |_, _, _| Ok(())).is_err() {
            // Fail only if the table is full. Other errors are left to the first wait, if there is
            // one.
            here.check_room()?;
        }
        Ok(())
    }

    /// Gives up a wait.
    pub(crate) fn cancel(&self, interest: Interest, wait: WaitKey) {
        self.withdraw(interest, wait);
    }

    /// Records that a call has just drained the descriptor, which saves the next wait a system
    /// call.
    pub(crate) fn publish(&self, here: &Reactor, interest: Interest, drained: Drained) {
        let _saves_nothing = self.with_io(Some(here), interest, |home, table, key| {
            // Only the home's thread records events, so on that thread none has come since the
            // call.
            if Arc::ptr_eq(home, &here.home) {
                self.set_readiness(interest, table.io_unchecked(key).publish(interest, drained));
            }
            Ok(())
        });
    }

    /// Treats a ready descriptor as drained until its next edge, or [`Reactor::resume_paused`].
    pub(crate) fn pause(&self, here: &Reactor, interest: Interest) {
        let _goes_unpaused = self.with_io(Some(here), interest, |home, table, key| {
            self.set_readiness(
                interest,
                table.io_unchecked(key).publish(interest, Drained::WouldBlock),
            );
            table.io_unchecked(key).directions[interest as usize].is_paused = true;
            let mut paused = here.paused.borrow_mut();
            if !paused.iter().any(|other| (other.1, other.2) == (key, interest)) {
                paused.push((Arc::clone(home), key, interest));
            }
            Ok(())
        });
    }

    /// Forgets the descriptor while `swap` puts another file under its number, and wakes its
    /// waiters.
    #[cfg(unix)]
    pub(crate) fn replace<R>(&self, swap: impl FnOnce() -> R) -> R {
        let mut binding = self.binding();
        let old = binding.take();
        if let Some((home, key)) = &old {
            home.lock().remove(*key);
        }
        let result = swap();
        for interest in Interest::ALL {
            self.set_readiness(interest, Readiness::default());
        }
        drop(binding);
        if let Some((home, _)) = old {
            home.wake_fired(home.lock());
        }
        result
    }

    #[inline]
    fn binding(&self) -> MutexGuard<'_, Binding> {
        self.binding.lock()
    }

    #[inline]
    fn withdraw(&self, interest: Interest, wait: WaitKey) -> Withdrawn {
        let binding = self.binding();
        let Some((home, key)) = &*binding else { return Withdrawn::Unfired(None) };
        let mut table = home.lock();
        match (table.cancel(*key, interest, wait), table.slot(*key)) {
            (None, Some(slot)) => Withdrawn::Fired(slot.fresh_readiness(interest)),
            (waker, _) => Withdrawn::Unfired(waker),
        }
    }

    /// Runs `work` on the descriptor's slot, after finding it a home or a better one.
    #[inline]
    fn with_io<R>(
        &self,
        here: Option<&Reactor>,
        interest: Interest,
        work: impl FnOnce(&Arc<SharedTable>, &mut Table, IoKey) -> io::Result<R>,
    ) -> io::Result<R> {
        let mut binding = self.binding();
        let stays = |home: &Arc<SharedTable>, slot: &ScheduledIo| {
            here.is_none_or(|here| Arc::ptr_eq(home, &here.home) || slot.has_waiters())
        };
        let (result, to_wake) = 'bound: {
            if let Some((home, key)) = &*binding {
                let mut table = home.lock();
                if table.slot(*key).is_some_and(|slot| stays(home, slot)) {
                    let result = work(home, &mut table, *key);
                    break 'bound (result, table.waiters.has_fired().then(|| Arc::clone(home)));
                }
                table.remove(*key);
            }
            let home = &here.ok_or_else(no_runtime)?.home;
            let mut table = home.lock();
            let result = table.watch(self.descriptor, interest).and_then(|key| {
                table.io_unchecked(key).is_owned = true;
                *binding = Some((Arc::clone(home), key));
                work(home, &mut table, key)
            });
            (result, Some(Arc::clone(home)))
        };
        drop(binding);
        if let Some(home) = to_wake {
            home.wake_fired(home.lock());
        }
        result
    }
}

enum Withdrawn {
    Fired(Readiness),
    /// It was still waiting, or its home is gone. The waker is dropped outside the locks.
    Unfired(#[expect(dead_code, reason = "kept to be dropped")] Option<Waker>),
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some((home, key)) = self.binding.get_mut() {
            let mut table = home.lock();
            table.remove(*key);
            home.wake_fired(table);
        }
    }
}

#[cold]
pub(super) fn no_runtime() -> io::Error {
    io::Error::other("this I/O must wait, and there is no onbeat runtime on this thread")
}
