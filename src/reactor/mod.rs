//! Readiness: which descriptors are watched, who waits for them, and the poller that tells.
//!
//! Tasks make their own system calls, straight into their own buffers. The reactor only says when a
//! call is worth trying. Events are edge-triggered; [`Readiness`] turns them into levels.
//!
//! Everything is in one [`Table`] under one lock, because a socket may be used or
//! dropped on any thread. The lock is contended only when that happens. Wakers are user code, so
//! they are woken and dropped only after every lock is released.

mod borrowed;
mod class_pollers;
mod host;
mod limits;
mod poller_thread;
mod readiness;
mod registration;
mod scheduled_io;
mod table;
#[cfg(all(test, unix))]
mod tests;

use std::cell::{Cell, RefCell, RefMut};
use std::io;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

pub(crate) use borrowed::{BorrowedWait, Borrows};
pub(crate) use limits::bytes_for;
use mio::Token;
use poller_thread::PollerThread;
pub(crate) use readiness::{Drained, Readiness};
pub(crate) use registration::{Registration, Waiter};
use scheduled_io::IoKey;
use table::Table;

use crate::sys::{Alarm, RawDescriptor, Watch};
use crate::util::sync::{Mutex, MutexGuard};
use crate::util::wake_fired;

const CLOSED_BY_OTHERS: &str = "the runtime's own descriptors were closed by other code";
const POLLER_IS_HERE: &str = "the poller is away only during a host's wait, with the poller thread";

const UNPARK: Token = Token(usize::MAX);
const ALARM: Token = Token(usize::MAX - 1);

/// The most events that one poll takes, which bounds how long it keeps the loop from a timer.
const EVENTS_PER_POLL: usize = 64;

/// Waiters have a class below this. The greater is the more urgent.
const CLASSES: usize = 16;

/// What a descriptor can be ready for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Interest {
    /// A read or an accept would not block. It may give the end of the stream, or an error.
    Read,
    /// A write would not block, or a connection attempt has ended.
    Write,
    /// There is priority data, an error or a hang-up, as with `POLLPRI` and `POLLERR`: TCP's urgent
    /// byte, a change to a `sysfs` file, an entry in a socket's error queue. Only Linux can watch
    /// for this; elsewhere a wait fails with `Unsupported`.
    #[doc(alias = "Error")]
    Priority,
}

impl Interest {
    pub(crate) const COUNT: usize = 3;
    const ALL: [Self; Self::COUNT] = [Self::Read, Self::Write, Self::Priority];
}

/// How long a poll may wait.
#[derive(Clone, Copy)]
pub(crate) enum Timeout {
    Zero,
    /// `until` is the deadline, on any monotonic clock. `delay` is the time that is left until
    /// then.
    Until {
        until: u64,
        delay: Duration,
    },
    None,
}

impl Timeout {
    /// Sets the alarm, and returns the timeout that the poll itself needs.
    #[inline]
    fn arm(self, alarm: &RefCell<Alarm>) -> io::Result<Option<Duration>> {
        match self {
            Self::Zero => Ok(Some(Duration::ZERO)),
            Self::Until { until, delay } => alarm.borrow_mut().set(Some((until, delay))),
            Self::None => alarm.borrow_mut().set(None),
        }
    }
}

/// One runtime's poller. It stays on the runtime's thread.
pub(crate) struct Reactor {
    home: Arc<SharedTable>,
    /// `None` while the poller thread has it.
    poller: RefCell<Option<Poller>>,
    alarm: RefCell<Alarm>,
    unparker: Waker,
    poller_thread: RefCell<Option<PollerThread>>,
    /// A second descriptor of the poller, which the table shares until the reactor goes.
    pub(crate) registry: Arc<mio::Registry>,
    borrows: RefCell<slab::Slab<borrowed::Borrow>>,
    /// Descriptors whose calls fail for now, though they are ready.
    paused: RefCell<Vec<(Arc<SharedTable>, IoKey, Interest)>>,
    /// The result of the last [`collect`](Self::collect), kept for its memory.
    ready: RefCell<Vec<(RawDescriptor, Interest)>>,
    /// `Some` while the main poller may have events left: the greatest class that no other tells
    /// of.
    backlog: Cell<Option<u8>>,
    /// The greatest class whose own poller may have events left.
    urgent_backlog: Cell<Option<u8>>,
    /// A copy of [`Table::unwoken_class`], which may be too great.
    unwoken_class: Cell<Option<u8>>,
    is_fixed: bool,
    /// A host has waited on the poller, so no event may be left in it.
    is_hosted: Cell<bool>,
}

struct Poller {
    poll: mio::Poll,
    events: mio::Events,
    /// A signal ended the last wait, so that says nothing of the descriptors.
    was_interrupted: bool,
}

/// The reactor in which a task is about to wait, and that task's class.
#[derive(Clone, Copy)]
pub(crate) struct Here<'a> {
    pub(crate) reactor: &'a Reactor,
    pub(crate) class: u8,
}

impl<'a> Here<'a> {
    /// A waiter outside any runtime has the least class.
    #[inline]
    fn split(here: Option<Self>) -> (Option<&'a Reactor>, u8) {
        (here.map(|here| here.reactor), here.map_or(0, |here| here.class))
    }
}

impl Poller {
    #[inline]
    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let polled = self.poll.poll(&mut self.events, timeout);
        self.was_interrupted =
            polled.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::Interrupted);
        if self.was_interrupted {
            self.events.clear();
        } else {
            polled?;
        }
        Ok(())
    }
}

/// The part of a reactor that its sockets keep. The one that a socket is registered in is its
/// *home*.
struct SharedTable(Mutex<Table>);

impl SharedTable {
    #[inline]
    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock()
    }

    /// Unlocks the table, and wakes the waiters that have fired.
    #[inline]
    fn wake_fired<'a>(&'a self, table: MutexGuard<'a, Table>) {
        wake_fired(&self.0, table, |table| &mut table.waiters);
    }
}

/// Adds descriptors that only end the poller's sleep, and have no waiters.
pub(crate) struct WakeSources(Arc<mio::Registry>);

impl WakeSources {
    /// Makes [`Reactor::poll`] return whenever `descriptor` becomes readable, until it is closed.
    pub(crate) fn add(&self, descriptor: RawDescriptor) -> io::Result<()> {
        Watch::start(&self.0, descriptor, UNPARK, mio::Interest::READABLE).map(drop)
    }
}

struct Unparker(mio::Waker);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.wake().expect("the runtime's wake-up descriptor was closed by other code");
    }
}

impl Reactor {
    /// Also returns a waker that interrupts [`poll`](Self::poll) from any thread.
    pub(crate) fn new() -> io::Result<(Self, Waker)> {
        crate::sys::stdio::fill_closed();
        let poll = mio::Poll::new()?;
        let unparker = Waker::from(Arc::new(Unparker(mio::Waker::new(poll.registry(), UNPARK)?)));
        let registry = Arc::new(poll.registry().try_clone()?);
        let alarm = Alarm::new(&registry, ALARM, &unparker)?;
        let events = mio::Events::with_capacity(EVENTS_PER_POLL);
        let reactor = Self {
            home: Arc::new(SharedTable(Mutex::new(Table::new(Arc::clone(&registry))))),
            registry,
            poller: RefCell::new(Some(Poller { poll, events, was_interrupted: false })),
            alarm: RefCell::new(alarm),
            unparker: unparker.clone(),
            poller_thread: RefCell::default(),
            borrows: RefCell::default(),
            paused: RefCell::new(Vec::with_capacity(8)),
            ready: RefCell::default(),
            backlog: Cell::new(None),
            urgent_backlog: Cell::new(None),
            unwoken_class: Cell::new(None),
            is_fixed: false,
            is_hosted: Cell::new(false),
        };
        Ok((reactor, unparker))
    }

    pub(crate) fn wake_sources(&self) -> WakeSources {
        WakeSources(Arc::clone(&self.registry))
    }

    /// Takes one batch of events, and wakes their waiters. In between, it tells `on_return` whether
    /// a signal has interrupted it.
    #[inline]
    pub(crate) fn poll(&self, timeout: Timeout, on_return: impl FnOnce(bool)) {
        // The unparker and the alarm only end waits, so without descriptors there is nothing to
        // learn.
        if matches!(timeout, Timeout::Zero) && !self.is_hosted.get() && self.home.lock().len() == 0
        {
            self.backlog.set(None);
            return on_return(false);
        }
        let mut poller = self.poller();
        timeout.arm(&self.alarm).and_then(|timeout| poller.wait(timeout)).expect(CLOSED_BY_OTHERS);
        on_return(poller.was_interrupted);
        self.dispatch(poller);
    }

    #[inline]
    fn poller(&self) -> RefMut<'_, Poller> {
        RefMut::map(self.poller.borrow_mut(), |poller| poller.as_mut().expect(POLLER_IS_HERE))
    }

    #[inline]
    fn dispatch(&self, poller: RefMut<'_, Poller>) {
        let (events, mut count) = (&poller.events, 0);
        self.backlog.set(poller.was_interrupted.then_some(CLASSES as u8 - 1));
        if events.is_empty() {
            return;
        }
        let mut table = self.home.lock();
        for event in events {
            match event.token() {
                UNPARK => {}
                ALARM => self.alarm.borrow_mut().rang(),
                _ => table.dispatch(event),
            }
            count += 1;
        }
        if count >= EVENTS_PER_POLL {
            self.backlog.set(Some(CLASSES as u8 - 1));
        }
        drop(poller);
        self.wake_fired(table);
    }

    #[inline]
    fn wake_fired(&self, table: MutexGuard<'_, Table>) {
        self.unwoken_class.set(table.unwoken_class());
        self.home.wake_fired(table);
    }

    /// While the main poller is backlogged, takes a batch of the events that are more urgent than
    /// its crowd, and wakes their waiters. Returns the crowd's class if that has heard from all
    /// above it.
    pub(crate) fn poll_urgent(&self) -> Option<u8> {
        let (mut poller, mut table) = (self.poller(), self.home.lock());
        let (has_more, has_no_poller) = table.poll_urgent(&mut poller.events);
        let crowd = table.crowd_class();
        self.backlog.set(has_no_poller.or(Some(crowd)));
        self.urgent_backlog.set(has_more);
        drop(poller);
        self.wake_fired(table);
        has_more.or(has_no_poller).is_none().then_some(crowd)
    }

    /// Whether the last poll may have left events behind.
    #[inline]
    pub(crate) fn is_backlogged(&self) -> bool {
        self.backlog.get().is_some()
    }

    /// The greatest class that only another [`poll`](Self::poll) can be sure to hear of.
    #[inline]
    pub(crate) fn unheard_in_main_poller(&self) -> Option<u8> {
        self.backlog.get()
    }

    /// The greatest class whose events may have been left behind.
    #[inline]
    pub(crate) fn unheard_class(&self) -> Option<u8> {
        self.backlog.get().map(|class| class.max(self.urgent_backlog.get().unwrap_or(0)))
    }

    /// The greatest class that may still wait for a descriptor whose event has come.
    #[inline]
    pub(crate) fn unwoken_class(&self) -> Option<u8> {
        self.unwoken_class.get()
    }

    #[inline]
    pub(crate) fn has_unwoken(&self) -> bool {
        self.unwoken_class().is_some()
    }

    /// Wakes some of those.
    pub(crate) fn wake_more(&self) {
        let mut table = self.home.lock();
        table.fire_more();
        self.wake_fired(table);
    }

    /// How many polls it takes to hear from every watched descriptor.
    pub(crate) fn polls_to_drain(&self) -> usize {
        self.home.lock().len() / EVENTS_PER_POLL + 1
    }

    /// Reports the descriptors that were [paused](Registration::pause) as ready again.
    pub(crate) fn resume_paused(&self) {
        while let Some((home, slot, interest)) = { self.paused.borrow_mut().pop() } {
            let mut table = home.lock();
            table.resume(slot, interest);
            home.wake_fired(table);
        }
    }
}

impl Drop for Reactor {
    /// Sockets that outlive their home find a new one at their next wait, so wake their waiters.
    fn drop(&mut self) {
        self.end_host_wait();
        self.resume_paused();
        let mut table = self.home.lock();
        table.close();
        self.home.wake_fired(table);
    }
}
