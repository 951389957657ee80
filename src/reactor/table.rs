//! The watched descriptors of one reactor.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use mio::Registry;
use mio::event::Event;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::Interest;
use super::limits::{Limits, touched_slab};
use super::slot::{INDEX_BITS, IoKey, ScheduledIo, Side};
use super::waiters::{WaitKey, Waiters};
use crate::sys::{self, RawDescriptor, Watch, Watched};

pub(super) struct Table {
    /// `None` once the reactor is gone.
    registry: Option<Arc<Registry>>,
    slots: Slab<ScheduledIo>,
    by_descriptor: FxHashMap<RawDescriptor, IoKey>,
    pub(super) waiters: Waiters,
    /// Numbers slots, records and edges. Each table counts from a different start.
    serial: u64,
    /// The most slots that there have been.
    peak: usize,
    limits: Option<Limits>,
}

impl Table {
    pub(super) fn new(registry: Arc<Registry>) -> Self {
        static STARTS: AtomicU64 = AtomicU64::new(0);
        Self {
            registry: Some(registry),
            slots: Slab::new(),
            by_descriptor: FxHashMap::default(),
            waiters: Waiters::default(),
            serial: STARTS.fetch_add(1 << 40, Relaxed) % (1 << 61),
            peak: 0,
            limits: None,
        }
    }

    /// Makes and touches all the memory that an empty table can need within `limits`.
    pub(super) fn fix(&mut self, limits: Limits) -> io::Result<()> {
        self.slots = touched_slab(limits.descriptors, ScheduledIo::default)?;
        // A map that is at most half full clears its tombstones in place.
        self.by_descriptor.try_reserve(2 * limits.descriptors + 2)?;
        let numbers = (0..).take(self.by_descriptor.capacity());
        numbers.for_each(|number| _ = self.by_descriptor.insert(number, IoKey::default()));
        self.by_descriptor.clear();
        self.waiters = Waiters::touched(limits.waits)?;
        self.limits = Some(limits);
        Ok(())
    }

    pub(super) fn check_descriptors(&self) -> io::Result<()> {
        self.check(|limits| self.slots.len() < limits.descriptors)
    }

    #[inline]
    pub(super) fn check(&self, has_room: impl FnOnce(Limits) -> bool) -> io::Result<()> {
        if self.limits.is_none_or(has_room) { Ok(()) } else { Err(sys::out_of_descriptors()) }
    }

    pub(super) fn usage(&self) -> (usize, usize, Option<usize>) {
        (self.slots.len(), self.peak, self.limits.map(|limits| limits.descriptors))
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    #[inline]
    pub(super) fn slot(&mut self, key: IoKey) -> Option<&mut ScheduledIo> {
        self.slot_and_waiters(key).map(|(slot, _)| slot)
    }

    /// The slot of a key that was checked since the table was locked.
    #[inline]
    pub(super) fn bound_slot(&mut self, key: IoKey) -> &mut ScheduledIo {
        &mut self.slots[key.index]
    }

    #[inline]
    fn slot_and_waiters(&mut self, key: IoKey) -> Option<(&mut ScheduledIo, &mut Waiters)> {
        let slot = self.slots.get_mut(key.index).filter(|slot| slot.key == key)?;
        Some((slot, &mut self.waiters))
    }

    /// Finds or makes the slot of an open descriptor, such that an event will come for `interest`
    /// if it is ready now or once it becomes so.
    pub(super) fn watch(
        &mut self,
        descriptor: RawDescriptor,
        interest: Interest,
    ) -> io::Result<IoKey> {
        if let Some(&key) = self.by_descriptor.get(&descriptor) {
            let slot = &self.slots[key.index];
            let is_quiet =
                slot.is_owned && slot.is_quiet(interest, slot.sides[interest as usize].published);
            if self.renew(key, interest, is_quiet)? {
                return Ok(key);
            }
            self.remove(key);
        }
        self.check_descriptors()?;
        self.check(|limits| self.waiters.len() < limits.waits)?;
        let key = IoKey { index: self.slots.vacant_key(), serial: self.next_serial() };
        let registry = self.registry.as_ref().expect("only a live reactor takes descriptors");
        let watch = match Watch::start(registry, descriptor, key.token(), to_mio(interest)?)? {
            Watched::Yes(watch) => Some(watch),
            Watched::AlwaysReady | Watched::Replaced => None,
        };
        let mut sides: [Side; Interest::COUNT] = Default::default();
        sides[interest as usize].is_watched = true;
        self.slots.insert(ScheduledIo {
            key,
            descriptor,
            watch,
            is_owned: false,
            borrowers: 0,
            is_unsettled: false,
            sides,
        });
        self.by_descriptor.insert(descriptor, key);
        self.peak = self.peak.max(self.slots.len());
        Ok(key)
    }

    /// Makes sure of an event for `interest` on a slot that exists. Unless the side `is_quiet`, one
    /// comes at once if it is ready. False if the slot's descriptor may have been replaced.
    #[inline]
    pub(super) fn renew(
        &mut self,
        key: IoKey,
        interest: Interest,
        is_quiet: bool,
    ) -> io::Result<bool> {
        self.check(|limits| self.waiters.len() < limits.waits)?;
        let slot = &mut self.slots[key.index];
        let side = &slot.sides[interest as usize];
        let needs_nothing =
            if Watch::ONE_SHOT { side.is_paused } else { is_quiet && side.is_watched };
        if needs_nothing {
            return Ok(true);
        }
        let (Some(registry), Some(watch)) = (&self.registry, &mut slot.watch) else {
            return Ok(slot.is_owned);
        };
        // Where renewing is routine, a side that nobody waits on would be reported every time.
        let keeps_idle_sides = slot.is_owned && !Watch::ONE_SHOT;
        let wanted = Interest::ALL.map(|other| {
            let side = &slot.sides[other as usize];
            other == interest || side.is_watched && (keeps_idle_sides || !side.waiters.is_empty())
        });
        let others = Interest::ALL.into_iter().filter(|&other| wanted[other as usize]);
        let interests = others.flat_map(to_mio).fold(to_mio(interest)?, mio::Interest::add);
        let renewed = watch.renew(registry, key.token(), interests, !slot.is_owned)?;
        slot.sides.iter_mut().zip(wanted).for_each(|(side, wanted)| side.is_watched = wanted);
        Ok(matches!(renewed, Watched::Yes(())))
    }

    /// Adds a waiter to a slot that exists. If no event can come, it fires at once.
    #[inline]
    pub(super) fn enlist(&mut self, key: IoKey, interest: Interest, waker: Waker) -> WaitKey {
        let serial = self.next_serial();
        let slot = &mut self.slots[key.index];
        let list = &mut slot.sides[interest as usize].waiters;
        let wait = self.waiters.push(list, waker, serial);
        if slot.watch.is_none() {
            self.waiters.fire_all(list);
        }
        wait
    }

    /// Adds a waiter that nobody will cancel. Gives `waker` back if it is not needed.
    pub(super) fn enlist_keyless(
        &mut self,
        key: IoKey,
        interest: Interest,
        waker: Waker,
        is_task: fn(&Waker) -> bool,
    ) -> Option<Waker> {
        let list = &mut self.slots[key.index].sides[interest as usize].waiters;
        if !is_task(&waker) {
            return self.waiters.push_foreign(list, waker);
        }
        self.waiters.push_task(list, key.index * Interest::COUNT + interest as usize, waker);
        None
    }

    /// Removes a waiter, if it has not fired.
    #[inline]
    pub(super) fn cancel(
        &mut self,
        key: IoKey,
        interest: Interest,
        wait: WaitKey,
    ) -> Option<Waker> {
        let (slot, waiters) = self.slot_and_waiters(key)?;
        waiters.cancel(&mut slot.sides[interest as usize].waiters, wait)
    }

    #[inline]
    pub(super) fn dispatch(&mut self, event: &Event) {
        let edge = self.next_serial();
        let index = event.token().0 % (1 << INDEX_BITS);
        let Some(slot) = self.slots.get_mut(index).filter(|slot| slot.key.token() == event.token())
        else {
            return;
        };
        let ends_reads = event.is_read_closed() || event.is_error();
        let ends_writes = event.is_write_closed() || event.is_error();
        slot.is_unsettled |= ends_reads || event.is_priority();
        let ready = [
            ends_reads || event.is_readable(),
            ends_writes || event.is_writable(),
            ends_reads && ends_writes || event.is_priority(),
        ];
        for (side, _) in slot.sides.iter_mut().zip(ready).filter(|&(_, ready)| ready) {
            side.edge = edge;
            self.waiters.fire_all(&mut side.waiters);
        }
    }

    /// Acts as if an event had come.
    pub(super) fn resume(&mut self, key: IoKey, interest: Interest) {
        let edge = self.next_serial();
        if let Some((slot, waiters)) = self.slot_and_waiters(key) {
            let side = &mut slot.sides[interest as usize];
            (side.edge, side.is_paused) = (edge, false);
            waiters.fire_all(&mut side.waiters);
        }
    }

    /// Stops watching a descriptor, and fires whoever still waits for it.
    pub(super) fn remove(&mut self, key: IoKey) {
        if self.slot(key).is_some() {
            let slot = self.slots.remove(key.index);
            self.by_descriptor.remove(&slot.descriptor);
            self.retire(slot);
        }
    }

    pub(super) fn close(&mut self) {
        std::mem::take(&mut self.slots).into_iter().for_each(|(_, slot)| self.retire(slot));
        self.by_descriptor = FxHashMap::default();
        self.registry = None;
    }

    fn retire(&mut self, mut slot: ScheduledIo) {
        slot.sides.iter_mut().for_each(|side| self.waiters.fire_all(&mut side.waiters));
        if let (Some(watch), Some(registry)) = (slot.watch, &self.registry) {
            watch.stop(registry);
        }
    }
}

pub(super) fn to_mio(interest: Interest) -> io::Result<mio::Interest> {
    match interest {
        Interest::Read => Ok(mio::Interest::READABLE),
        Interest::Write => Ok(mio::Interest::WRITABLE),
        Interest::Priority => Watch::PRIORITY.ok_or_else(|| {
            io::Error::new(io::ErrorKind::Unsupported, "only Linux can wait for priority data")
        }),
    }
}
