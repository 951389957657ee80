//! Work on its way to another thread, and the places that take it.

use std::any::Any;

use smallbox::SmallBox;
use smallbox::space::S8;

use crate::driver::Driver;
use crate::sched::{EventTime, Priority, Time};
use crate::util::{Notify, QueueError};

/// A task that has yet to be spawned. No method runs user code, unless the spawn fails.
pub(crate) trait SpawnCommand: Send {
    /// False while a fixed capacity is too full for it.
    fn fits(&self, driver: &Driver) -> bool;

    fn spawn(&mut self, driver: &Driver, placement: Placement);

    /// An `Option` of the work, so that a refused command can give that back.
    fn work(&mut self) -> &mut dyn Any;
}

pub(crate) struct Command {
    /// Up to eight words are stored inline, in a queue's slot. More are boxed.
    spawn: SmallBox<dyn SpawnCommand, S8>,
    /// Zero if nothing depends on that.
    sent_at: Time,
}

impl Command {
    /// With `is_timed`, its task's first job and latency count from now.
    #[inline]
    pub(crate) fn new(spawn: impl SpawnCommand + 'static, is_timed: bool) -> Self {
        let sent_at = if is_timed { Time::real_now() } else { Time::ZERO };
        Self { spawn: smallbox::smallbox!(spawn), sent_at }
    }

    #[inline]
    pub(crate) fn fits(&self, driver: &Driver) -> bool {
        self.spawn.fits(driver)
    }

    #[inline]
    pub(crate) fn spawn(&mut self, driver: &Driver, placement: Placement) {
        if self.sent_at == Time::ZERO || driver.clock().is_virtual() {
            return self.spawn.spawn(driver, placement);
        }
        let spawn = || self.spawn.spawn(driver, placement);
        driver.sched.with_event_time(EventTime::at(self.sent_at), spawn);
    }

    pub(crate) fn work(&mut self) -> &mut dyn Any {
        self.spawn.work()
    }
}

/// How a command's task joins the run queue.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub(crate) priority: Priority,
    pub(crate) at_front: bool,
    pub(crate) is_cancelled: bool,
}

/// Somewhere that takes commands from any thread, with backpressure.
pub(crate) trait Destination: Send + Sync {
    fn send(&self, priority: Priority, command: Command) -> Result<(), (QueueError, Command)>;

    /// Where senders wait for room.
    fn room(&self, priority: Priority) -> &Notify;

    /// Asks for [`room`](Self::room) to be notified when there is some. False if there is now, or
    /// never will be.
    fn subscribe_to_room(&self, priority: Priority) -> bool;

    /// Whether a fixed capacity can keep commands waiting.
    fn is_fixed(&self) -> bool;

    /// Whether anything there depends on when a command was sent.
    fn wants_times(&self) -> bool;
}
