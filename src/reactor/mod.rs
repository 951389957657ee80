//! Readiness: which descriptors are watched, who waits for them, and the poller that tells.
//!
//! Tasks make their own system calls, straight into their own buffers. The reactor only says when a
//! call is worth trying. Events are edge-triggered; [`Readiness`] turns them into levels.
//!
//! Everything is in one [`Table`] under one lock, because a socket may be used or
//! dropped on any thread. The lock is contended only when that happens. Wakers are user code, so
//! they are woken and dropped only after every lock is released.

mod borrowed;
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
use std::sync::{Arc, Mutex, MutexGuard};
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
use crate::util::{Unpoison, wake_fired};

const CLOSED_BY_OTHERS: &str = "the runtime's own descriptors were closed by other code";
const POLLER_IS_HERE: &str = "the poller is away only during a host's wait, with the poller thread";

const UNPARK: Token = Token(usize::MAX);
const ALARM: Token = Token(usize::MAX - 1);

/// The most events that one poll takes, which bounds how long it keeps the loop from a timer.
const EVENTS_PER_POLL: usize = 128;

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
    /// `until` is the deadline, on any monotonic clock. `delay` is the time that is left until then.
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
    is_backlogged: Cell<bool>,
    is_fixed: bool,
    /// A host has waited on the poller, so no event may be left in it.
    is_hosted: Cell<bool>,
}

struct Poller {
    poll: mio::Poll,
    events: mio::Events,
}

impl Poller {
    #[inline]
    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => self.events.clear(),
            polled => polled?,
        }
        Ok(())
    }
}

/// The part of a reactor that its sockets keep. The one that a socket is registered in is its *home*.
struct SharedTable(Mutex<Table>);

impl SharedTable {
    #[inline]
    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unpoison()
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
            poller: RefCell::new(Some(Poller { poll, events })),
            alarm: RefCell::new(alarm),
            unparker: unparker.clone(),
            poller_thread: RefCell::default(),
            borrows: RefCell::default(),
            paused: RefCell::new(Vec::with_capacity(8)),
            ready: RefCell::default(),
            is_backlogged: Cell::new(false),
            is_fixed: false,
            is_hosted: Cell::new(false),
        };
        Ok((reactor, unparker))
    }

    pub(crate) fn wake_sources(&self) -> WakeSources {
        WakeSources(Arc::clone(&self.registry))
    }

    /// Takes one batch of events, calls `on_return`, and wakes their waiters.
    #[inline]
    pub(crate) fn poll(&self, timeout: Timeout, on_return: impl FnOnce()) {
        // The unparker and the alarm only end waits, so without descriptors there is nothing to learn.
        if matches!(timeout, Timeout::Zero) && !self.is_hosted.get() && self.home.lock().len() == 0
        {
            self.is_backlogged.set(false);
            return on_return();
        }
        let mut poller =
            RefMut::map(self.poller.borrow_mut(), |poller| poller.as_mut().expect(POLLER_IS_HERE));
        timeout.arm(&self.alarm).and_then(|timeout| poller.wait(timeout)).expect(CLOSED_BY_OTHERS);
        on_return();
        self.dispatch(poller);
    }

    #[inline]
    fn dispatch(&self, poller: RefMut<'_, Poller>) {
        let events = &poller.events;
        self.is_backlogged.set(false);
        if events.is_empty() {
            return;
        }
        let mut table = self.home.lock();
        for (index, event) in events.iter().enumerate() {
            match event.token() {
                UNPARK => {}
                ALARM => self.alarm.borrow_mut().rang(),
                _ => table.dispatch(event),
            }
            self.is_backlogged.set(index + 1 >= EVENTS_PER_POLL);
        }
        drop(poller);
        self.home.wake_fired(table);
    }

    /// Whether the last poll may have left events behind.
    #[inline]
    pub(crate) fn is_backlogged(&self) -> bool {
        self.is_backlogged.get()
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
