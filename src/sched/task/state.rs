//! A task's scheduling state, and the accessors through which other modules read a header.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use super::Form;
use super::raw::{Task, TaskLink};
use crate::sched::queue::{Deadline, QueueClass, Urgency};
use crate::sched::{Priority, Time};

/// Where a task is in its life. Only the owner thread reads or writes this, so there is no atomic
/// state machine as in tokio: other threads queue a wake, and the owner applies it.
///
/// | | from | to | when | in |
/// |---|---|---|---|---|
/// | 1 | `Ended` | `Ready`, `ReadyAtFront` | it is spawned, in a free header | `Scheduler::admit` |
/// | 2 | `Ready`, `ReadyAtFront` | `Running` | its turn comes | `Scheduler::begin_poll` |
/// | 3 | `Running` | `Notified` | it is woken during its own poll, as by a yield | `Scheduler::wake` |
/// | 4 | `Notified` | `Ready` | the poll returns `Pending` | `Scheduler::end_poll` |
/// | 5 | `Running` | `Blocked` | the poll returns `Pending` | `Scheduler::end_poll` |
/// | 6 | `Blocked` | `Ready` | it is woken, or cancelled | `Scheduler::wake` |
/// | 7 | `Blocked`, `Ready`, `ReadyAtFront` | `Ready` | its priority changes; if blocked, only if it rises or lends | `Task::update_priority` |
/// | 8 | `Running`, `Notified` | `Ended` | the poll returns `Ready` | `Scheduler::end` |
/// | 9 | `Running`, `Notified` | `AwaitingChildren` | as 8, but it has dropped a group whose tasks live | `parent_link::end_with_trailer` |
/// | 10 | `AwaitingChildren` | `Ended` | the last of those ends | `parent_link::end_with_trailer` |
/// | 11 | `Ready`, `Blocked`, `Notified` | `Running` | `block_on` returns or unwinds; only for its root task, and 8 follows | `Scheduler::remove_root` |
///
/// A wake in any other state does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sched) enum State {
    /// In the run queue.
    Ready,
    /// In the run queue's LIFO list, from an `at_front` spawn until the first poll.
    ReadyAtFront,
    /// In the run queue's FIFO list, although its class is EDF, as its job is overdue. The table
    /// has it under `Ready`.
    ReadyOverdue,
    Running,
    /// Running, and to be queued again afterwards.
    Notified,
    Blocked,
    /// Its body is gone, but its handle does not resolve yet.
    AwaitingChildren,
    /// Also the state of a free header.
    Ended,
}

impl State {
    fn can_become(self, next: Self) -> bool {
        use State::*;
        match next {
            Ready | ReadyOverdue => !matches!(self, Running | AwaitingChildren),
            ReadyAtFront => self == Ended,
            Running => !matches!(self, AwaitingChildren | Ended),
            Notified | Blocked => self == Running,
            AwaitingChildren | Ended => matches!(self, Running | Notified | AwaitingChildren),
        }
    }
}

/// A header's `identity`: the task's serial number, above four bits that any thread may read.
pub(super) mod identity {
    pub const CANCELLED: u64 = 1;
    /// Woken through a `TaskRef`, which a step task must tell from a spurious wake.
    pub const WOKEN_BY_REF: u64 = 2;
    pub const ENDED: u64 = 4;
    pub const ROOT: u64 = 8;
    /// One step of the serial number.
    pub const SERIAL: u64 = 16;
}

/// Bits of a header's `flags`. The low three are its base priority, and the top two its [`Form`].
#[derive(Clone, Copy)]
pub(super) enum Flag {
    /// The task has waited for a descriptor, so the poller may hold its next wake-up.
    UsesIo = 8,
    /// A timer woke it, or a task that a timer had woken. See `Scheduler::track_timer_wakes`.
    WokenByTimer = 16,
    /// It has ended, and its handle has been made to yield once.
    JoinDeferred = 32,
}

const BASE_PRIORITY: u8 = Priority::HIGHEST.level();

impl<'a> Task<'a> {
    #[inline]
    pub(in crate::sched) fn state(self) -> State {
        self.header().state.get()
    }

    #[inline]
    pub(in crate::sched) fn set_state(self, state: State) {
        debug_assert!(self.state().can_become(state), "{:?} to {state:?}", self.state());
        self.header().state.set(state);
    }

    #[inline]
    pub(super) fn has(self, flag: Flag) -> bool {
        self.header().flags.get() & flag as u8 != 0
    }

    #[inline]
    pub(super) fn set(self, flag: Flag, on: bool) {
        self.header().flags.update(|flags| flags & !(flag as u8) | if on { flag as u8 } else { 0 });
    }

    #[inline]
    pub(in crate::sched) fn uses_io(self) -> bool {
        self.has(Flag::UsesIo)
    }

    /// Whether the task's last wake goes back to a timer, while the scheduler tracks that.
    pub(crate) fn is_timer_work(self) -> bool {
        self.has(Flag::WokenByTimer)
    }

    pub(crate) fn form(self) -> Form {
        [Form::Async, Form::Fiber, Form::Step, Form::Root]
            [usize::from(self.header().flags.get() >> 6)]
    }

    #[inline]
    pub(crate) fn is_cancelled(self) -> bool {
        self.header().identity.load(Relaxed) & identity::CANCELLED != 0
    }

    /// The task's own priority, without any that it inherits.
    #[inline]
    pub(in crate::sched) fn base_priority(self) -> Priority {
        Priority::from_bits(self.header().flags.get())
    }

    pub(super) fn set_base_priority(self, priority: Priority) {
        self.header().flags.update(|flags| flags & !BASE_PRIORITY | priority.level());
    }

    /// The priority that the task runs at.
    #[inline]
    pub(crate) fn priority(self) -> Priority {
        self.class().priority()
    }

    /// Which list of the run queue the task goes in.
    #[inline]
    pub(crate) fn class(self) -> QueueClass {
        self.header().class.get()
    }

    /// The task's own deadline.
    pub(crate) fn deadline(self) -> Deadline {
        self.trailer().map(|trailer| trailer.deadline.get()).unwrap_or_default()
    }

    /// The deadline that the task is scheduled by: the earlier of its own and an inherited one.
    pub(in crate::sched) fn effective_due(self) -> Time {
        let inherited = self.trailer().and_then(|trailer| trailer.donations.effective());
        self.deadline().scheduled_due().min(inherited.map_or(Time::NEVER, |urgency| urgency.due))
    }

    /// Whether the task has a donation that may be what makes it as urgent as it is.
    pub(in crate::sched) fn inherits(self) -> bool {
        let inherited = self.trailer().and_then(|trailer| trailer.donations.effective());
        inherited.is_some_and(|urgency| urgency.class > QueueClass::fifo_of(self.base_priority()))
    }

    /// The task's effective priority and deadline.
    #[inline]
    pub(crate) fn urgency(self) -> Urgency {
        let class = self.class();
        Urgency { class, due: if class.is_edf() { self.effective_due() } else { Time::NEVER } }
    }

    /// Shows the task's name to `read`, which must not be user code.
    pub(crate) fn with_name<R>(self, read: impl FnOnce(Option<&Cow<'static, str>>) -> R) -> R {
        match self.trailer() {
            Some(trailer) => read(trailer.name.borrow().as_ref()),
            None => read(None),
        }
    }

    pub(crate) fn name(self) -> Option<Cow<'static, str>> {
        self.with_name(|name| name.cloned())
    }

    // The fields that belong to the run queue.

    #[inline]
    pub(in crate::sched) fn prev_link(self) -> &'a TaskLink {
        &self.header().prev
    }

    #[inline]
    pub(in crate::sched) fn next_link(self) -> &'a TaskLink {
        &self.header().next
    }

    #[inline]
    pub(in crate::sched) fn ready_since(self) -> &'a Cell<u16> {
        &self.header().ready_since
    }
}
