//! What can be said of a task from outside.

use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use super::header::{State, Task, identity};
use super::{RawSemaphore, Scheduler, Site, Wait};

/// How a task was written.
// The values are the top bits of a header's flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// A future.
    Async = 0,
    /// A closure on its own stack.
    Fiber = 0x40,
    /// A step callback.
    Step = 0x80,
    /// The future of [`block_on`](crate::Runtime::block_on).
    Root = 0xc0,
}

impl Form {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Async => "async task",
            Self::Fiber => "fiber",
            Self::Step => "step task",
            Self::Root => "block_on",
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.noun())
    }
}

/// What a task that has not ended is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// It is being polled.
    Running,
    /// It waits only for its turn.
    Ready,
    /// It waits to be woken.
    Blocked,
}

impl Task {
    /// Counts the runtime's tasks from 1.
    pub(crate) fn number(self) -> u64 {
        self.identity.load(Relaxed) / identity::SERIAL - self.home.earlier_serial.get()
    }

    pub(crate) fn form(self) -> Form {
        [Form::Async, Form::Fiber, Form::Step, Form::Root][usize::from(self.flags.get() >> 6)]
    }

    pub(crate) fn activity(self) -> TaskState {
        match self.state.get() {
            State::Running | State::Woken => TaskState::Running,
            State::Ready | State::ReadyAtFront => TaskState::Ready,
            State::Blocked | State::Outlasting | State::Done | State::Free => TaskState::Blocked,
        }
    }

    /// Whether it was woken during its own poll.
    pub(crate) fn is_woken(self) -> bool {
        self.state.get() == State::Woken
    }

    pub(crate) fn site(self) -> Option<Site> {
        self.home.is_observed().then(|| self.notes().site.get()).flatten()
    }

    /// Takes the name of a task that is ending.
    pub(crate) fn take_name(self) -> Option<Cow<'static, str>> {
        self.extras.get()?.name.take()
    }

    /// Visits what the task's last poll waited for, and each line that it has a seat in. Some may
    /// come twice.
    pub(crate) fn for_each_wait(self, mut visit: impl FnMut(Wait)) {
        if self.state.get() == State::Outlasting {
            return visit(Wait::Children);
        }
        if self.home.is_observed() && self.activity() == TaskState::Blocked {
            // A mutex may have changed hands since. The seats know.
            let is_lasting = |wait: &Wait| !matches!(wait, Wait::Mutex { .. });
            self.notes().waits.borrow().iter().copied().filter(is_lasting).for_each(&mut visit);
        }
        if let Some(extras) = self.extras.get() {
            extras.claims.for_each(|waiter| visit(waiter.seat().value.units.awaited()));
        }
    }
}

impl Scheduler {
    /// Visits each task that has not ended. `visit` must not run user code.
    pub(crate) fn inspect(&self, visit: impl FnMut(Task)) {
        self.take_remote_wakes();
        self.fast_path_lock.take().inspect(RawSemaphore::formalise);
        self.slots.for_each_live(visit);
    }
}
