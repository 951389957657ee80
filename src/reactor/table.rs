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
use super::class_pollers::{ClassPollers, Membership};
use super::scheduled_io::{Direction, INDEX_BITS, IoKey, ScheduledIo};
use crate::sys::{self, RawDescriptor, Watch, Watched};
use crate::util::{WaitKey, WakerList, WakerLists, reserve_touched, touched_slab};

/// An event wakes this many of a descriptor's waiters at a time, for as long as none has drained
/// it. Waking them all would cost a system call for each, at every event.
const WAKES_PER_EVENT: usize = 8;
/// While this many descriptors have more to wake, an event wakes all the waiters of the next.
const MAX_UNWOKEN: usize = 32;

/// What a fixed reactor has room for.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) descriptors: usize,
    pub(super) waits: usize,
}

pub(super) struct Table {
    /// `None` once the reactor is gone.
    registry: Option<Arc<Registry>>,
    slots: Slab<ScheduledIo>,
    by_descriptor: FxHashMap<RawDescriptor, IoKey>,
    pub(super) waiters: WakerLists,
    /// The directions that may have [unwoken](Direction::has_unwoken) waiters, and their classes.
    unwoken: Vec<(IoKey, Interest, u8)>,
    class_pollers: ClassPollers,
    /// Numbers slots and edges. Each table counts from a different start.
    serial: u64,
    /// The most slots that there have been.
    peak: usize,
    limits: Option<Limits>,
}

impl Table {
    pub(super) fn new(registry: Arc<Registry>) -> Self {
        static STARTS: AtomicU64 = AtomicU64::new(0);
        let serial = STARTS.fetch_add(1 << 40, Relaxed) % (1 << 61);
        Self {
            registry: Some(registry),
            slots: Slab::new(),
            by_descriptor: FxHashMap::default(),
            waiters: WakerLists::new(serial),
            unwoken: Vec::new(),
            class_pollers: ClassPollers::default(),
            serial,
            peak: 0,
            limits: None,
        }
    }

    /// Makes and touches all the memory that an empty table can need within `limits`.
    pub(super) fn preallocate(&mut self, limits: Limits) -> io::Result<()> {
        self.slots = touched_slab(limits.descriptors, ScheduledIo::default)?;
        // A map that is at most half full clears its tombstones in place.
        self.by_descriptor.try_reserve(2 * limits.descriptors + 2)?;
        for number in (0..).take(self.by_descriptor.capacity()) {
            self.by_descriptor.insert(number, IoKey::default());
        }
        self.by_descriptor.clear();
        self.waiters.preallocate(limits.waits)?;
        reserve_touched(&mut self.unwoken, MAX_UNWOKEN)?;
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
        self.io_and_waiters(key).map(|(slot, _)| slot)
    }

    /// The slot of a key that was checked since the table was locked.
    #[inline]
    pub(super) fn io_unchecked(&mut self, key: IoKey) -> &mut ScheduledIo {
        &mut self.slots[key.index]
    }

    #[inline]
    fn io_and_waiters(&mut self, key: IoKey) -> Option<(&mut ScheduledIo, &mut WakerLists)> {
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
            let awaits_edge = slot.is_owned
                && slot.awaits_edge(interest, slot.directions[interest as usize].published);
            if self.renew(key, interest, awaits_edge)? {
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
        let mut directions: [Direction; Interest::COUNT] = Default::default();
        directions[interest as usize].is_watched = true;
        self.slots.insert(ScheduledIo { key, descriptor, watch, directions, ..Default::default() });
        self.by_descriptor.insert(descriptor, key);
        self.peak = self.peak.max(self.slots.len());
        Ok(key)
    }

    /// Makes sure of an event for `interest` on a slot that exists. Unless the direction
    /// `awaits_edge`, one comes at once if it is ready. False if the slot's descriptor may have
    /// been replaced.
    #[inline]
    pub(super) fn renew(
        &mut self,
        key: IoKey,
        interest: Interest,
        awaits_edge: bool,
    ) -> io::Result<bool> {
        self.check(|limits| self.waiters.len() < limits.waits)?;
        let slot = &mut self.slots[key.index];
        let direction = &slot.directions[interest as usize];
        let needs_nothing =
            if Watch::ONE_SHOT { direction.is_paused } else { awaits_edge && direction.is_watched };
        if needs_nothing {
            return Ok(true);
        }
        let (Some(registry), Some(watch)) = (&self.registry, &mut slot.watch) else {
            return Ok(slot.is_owned);
        };
        // One-shot and borrowed descriptors are re-registered often, and each time report whatever
        // is ready. So they drop the interests that have no waiter.
        let keeps_idle_interests = slot.is_owned && !Watch::ONE_SHOT;
        let wanted = Interest::ALL.map(|other| {
            let direction = &slot.directions[other as usize];
            other == interest
                || direction.is_watched && (keeps_idle_interests || !direction.waiters.is_empty())
        });
        let others = Interest::ALL.into_iter().filter(|&other| wanted[other as usize]);
        let interests = others.flat_map(to_mio).fold(to_mio(interest)?, mio::Interest::add);
        let renewed = watch.renew(registry, key.token(), interests, !slot.is_owned)?;
        for (direction, wanted) in slot.directions.iter_mut().zip(wanted) {
            direction.is_watched = wanted;
        }
        if matches!(slot.membership, Membership::Registered(_)) {
            // Its second registration is to be renewed too.
            self.class_pollers.remove(&mut self.slots, key.index);
            self.class_pollers.add(&mut self.slots, key.index);
        }
        Ok(matches!(renewed, Watched::Yes(())))
    }

    /// Follows the adding of a waiter of `class`, and puts that in its place.
    #[inline]
    fn note_waiter(&mut self, key: IoKey, interest: Interest, class: u8) {
        let slot = &mut self.slots[key.index];
        self.waiters.rank_last(&mut slot.directions[interest as usize].waiters, class);
        if slot.class != class || matches!(slot.membership, Membership::None) {
            self.reclassify(key.index);
        }
    }

    #[inline(never)]
    fn reclassify(&mut self, index: usize) {
        let slot = &self.slots[index];
        let classes = slot.directions.iter().filter_map(|it| self.waiters.first_rank(&it.waiters));
        let class = classes.max().unwrap_or(0);
        if class != slot.class || matches!(slot.membership, Membership::None) {
            self.class_pollers.remove(&mut self.slots, index);
            self.slots[index].class = class;
            self.class_pollers.add(&mut self.slots, index);
        }
    }

    /// The waiters of a direction, to which one is about to be added.
    #[inline]
    fn waiters_to_join(slot: &mut ScheduledIo, interest: Interest) -> &mut WakerList {
        let direction = &mut slot.directions[interest as usize];
        // The descriptor has been drained, or its watch renewed. Either way another event will
        // come.
        direction.has_unwoken = false;
        &mut direction.waiters
    }

    /// Adds a waiter to a slot that exists. If no event can come, it fires at once.
    #[inline]
    pub(super) fn add_waiter(
        &mut self,
        key: IoKey,
        interest: Interest,
        class: u8,
        waker: Waker,
    ) -> WaitKey {
        let list = Self::waiters_to_join(&mut self.slots[key.index], interest);
        let wait = self.waiters.push_keyed(list, waker);
        self.note_waiter(key, interest, class);
        let slot = &mut self.slots[key.index];
        if slot.watch.is_none() {
            self.waiters.fire_all(&mut slot.directions[interest as usize].waiters);
        }
        wait
    }

    /// Adds a waiter that nobody will cancel. Gives `waker` back if it is not needed.
    pub(super) fn add_keyless_waiter(
        &mut self,
        key: IoKey,
        interest: Interest,
        class: u8,
        waker: Waker,
        is_task: fn(&Waker) -> bool,
    ) -> Option<Waker> {
        let list = Self::waiters_to_join(&mut self.slots[key.index], interest);
        let unused = if is_task(&waker) {
            self.waiters.push_unique(list, key.index * Interest::COUNT + interest as usize, waker)
        } else {
            self.waiters.push_evictable(list, waker)
        };
        if unused.is_none() {
            self.note_waiter(key, interest, class);
        }
        unused
    }

    /// Removes a waiter, if it has not fired.
    #[inline]
    pub(super) fn cancel(
        &mut self,
        key: IoKey,
        interest: Interest,
        wait: WaitKey,
    ) -> Option<Waker> {
        let (slot, waiters) = self.io_and_waiters(key)?;
        waiters.cancel(&mut slot.directions[interest as usize].waiters, wait)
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
        slot.has_condition |= ends_reads || event.is_priority();
        let ready = [
            ends_reads || event.is_readable(),
            ends_writes || event.is_writable(),
            ends_reads && ends_writes || event.is_priority(),
        ];
        for interest in Interest::ALL.into_iter().filter(|&interest| ready[interest as usize]) {
            let direction = &mut slot.directions[interest as usize];
            direction.edge = edge;
            self.waiters.fire_first(&mut direction.waiters, WAKES_PER_EVENT);
            if let Some(class) = self.waiters.first_rank(&direction.waiters) {
                std::hint::cold_path();
                self.unwoken.retain(|&(key, other, _)| (key, other) != (slot.key, interest));
                direction.has_unwoken = self.unwoken.len() < MAX_UNWOKEN;
                if direction.has_unwoken {
                    self.unwoken.push((slot.key, interest, class));
                } else {
                    self.waiters.fire_all(&mut direction.waiters);
                }
            }
        }
    }

    /// The greatest class that [`fire_more`](Self::fire_more) may have yet to fire.
    #[inline]
    pub(super) fn unwoken_class(&self) -> Option<u8> {
        self.unwoken.iter().map(|&(.., class)| class).max()
    }

    /// Fires some more of the waiters of a descriptor that is still ready.
    pub(super) fn fire_more(&mut self) {
        let top = self.unwoken_class();
        let Some(index) = self.unwoken.iter().position(|it| Some(it.2) == top) else { return };
        let (key, interest, _) = self.unwoken.remove(index);
        if let Some((slot, waiters)) = self.io_and_waiters(key)
            && let direction = &mut slot.directions[interest as usize]
            && direction.has_unwoken
        {
            waiters.fire_first(&mut direction.waiters, WAKES_PER_EVENT);
            if let Some(class) = waiters.first_rank(&direction.waiters) {
                self.unwoken.push((key, interest, class));
            }
        }
    }

    /// See [`ClassPollers::crowd_class`].
    pub(super) fn crowd_class(&self) -> u8 {
        self.class_pollers.crowd_class()
    }

    /// Dispatches a portion of the events of each class above the crowd. Returns the greatest class
    /// whose own poller has more, and the greatest that has none.
    pub(super) fn poll_urgent(&mut self, events: &mut mio::Events) -> (Option<u8>, Option<u8>) {
        let (mut has_more, mut has_no_poller) = (None, None);
        for class in self.class_pollers.urgent_classes() {
            match self.class_pollers.poll(class, &mut self.slots, events) {
                Ok(true) => {}
                Ok(false) => has_more = has_more.max(Some(class)),
                Err(_) => has_no_poller = has_no_poller.max(Some(class)),
            }
            for event in &*events {
                self.dispatch(event);
            }
            // The less urgent classes can wait for the next portion.
            if has_more.is_some() {
                break;
            }
        }
        (has_more, has_no_poller)
    }

    /// Acts as if an event had come.
    pub(super) fn resume(&mut self, key: IoKey, interest: Interest) {
        let edge = self.next_serial();
        if let Some((slot, waiters)) = self.io_and_waiters(key) {
            let direction = &mut slot.directions[interest as usize];
            (direction.edge, direction.is_paused) = (edge, false);
            waiters.fire_all(&mut direction.waiters);
        }
    }

    /// Stops watching a descriptor, and fires whoever still waits for it.
    pub(super) fn remove(&mut self, key: IoKey) {
        if self.slot(key).is_some() {
            self.class_pollers.remove(&mut self.slots, key.index);
            let slot = self.slots.remove(key.index);
            self.by_descriptor.remove(&slot.descriptor);
            self.retire(slot);
        }
    }

    pub(super) fn close(&mut self) {
        for (_, slot) in std::mem::take(&mut self.slots) {
            self.retire(slot);
        }
        self.by_descriptor = FxHashMap::default();
        self.class_pollers = ClassPollers::default();
        self.registry = None;
    }

    fn retire(&mut self, mut slot: ScheduledIo) {
        for direction in &mut slot.directions {
            self.waiters.fire_all(&mut direction.waiters);
        }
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
