//! What a pool's workers and handles share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::backlog::{LocalQueue, Origin};
use super::board::Stealer;
use crate::driver::{self, Command, Destination};
use crate::runtime;
use crate::sched::{Notify, Priority, QueueError};

type Bell = Box<dyn Fn() + Send + Sync>;

pub(super) struct Shared {
    pub(super) board: Stealer<Command, Bell>,
    pub(super) runtimes: Vec<runtime::Handle>,
    /// Set when the pool is closed.
    pub(super) grace: OnceLock<Duration>,
}

impl Shared {
    pub(super) fn new(workers: Vec<(runtime::Handle, LocalQueue<Command>)>) -> Self {
        let (runtimes, backlogs): (Vec<_>, Vec<_>) = workers.into_iter().unzip();
        let bells = runtimes.iter().map(|runtime| {
            let signal = runtime.queues.signal();
            Box::new(move || signal.raise()) as Bell
        });
        Self {
            board: Stealer::new(backlogs.into_iter().zip(bells)),
            runtimes,
            grace: OnceLock::new(),
        }
    }

    /// Stops all intake, and then the workers.
    pub(super) fn close(&self, grace: Duration) {
        if self.grace.set(grace).is_ok() {
            self.board.close();
            self.runtimes.iter().for_each(|runtime| runtime.queues.close());
            self.runtimes.iter().for_each(runtime::Handle::stop);
        }
    }
}

impl Destination for Shared {
    fn send(&self, priority: Priority, command: Command) -> Result<(), (QueueError, Command)> {
        self.board.place(priority, command)
    }

    fn room(&self, priority: Priority) -> &Notify {
        self.board.room(priority)
    }

    fn ask_for_room(&self, priority: Priority) -> bool {
        self.board.ask_for_room(priority)
    }

    fn is_fixed(&self) -> bool {
        self.runtimes.iter().any(|runtime| runtime.queues.is_fixed())
    }
}

/// One worker's backlog, for that worker's own tasks. When it is full, work goes to any other.
pub(super) struct Here {
    pub(super) crew: Arc<Shared>,
    pub(super) index: usize,
}

impl Destination for Here {
    #[inline]
    fn send(&self, priority: Priority, command: Command) -> Result<(), (QueueError, Command)> {
        let (board, signal) = (&self.crew.board, self.crew.runtimes[self.index].queues.signal());
        let is_own = driver::with(|driver| {
            driver.is_some_and(|driver| driver.sched.take_note_if_own(signal))
        });
        match board.push(
            self.index,
            priority,
            if is_own { Origin::Own } else { Origin::Placed },
            command,
        ) {
            Err((QueueError::WouldBlock, command)) => board.place(priority, command),
            pushed => pushed,
        }
    }

    fn room(&self, priority: Priority) -> &Notify {
        self.crew.room(priority)
    }

    fn ask_for_room(&self, priority: Priority) -> bool {
        self.crew.ask_for_room(priority)
    }

    fn is_fixed(&self) -> bool {
        self.crew.is_fixed()
    }
}
