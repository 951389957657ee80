//! Work on its way to another thread, and the places that take it.

use std::any::Any;

use smallbox::SmallBox;
use smallbox::space::S8;

use crate::driver::Driver;
use crate::sched::Priority;
use crate::util::{Notify, QueueError};

/// A task that has yet to be spawned. No method runs user code, unless the spawn fails.
pub(crate) trait SpawnCommand: Send {
    /// False while a fixed capacity is too full for it.
    fn fits(&self, driver: &Driver) -> bool;

    fn spawn(&mut self, driver: &Driver, placement: Placement);

    /// An `Option` of the work, so that a refused command can give that back.
    fn work(&mut self) -> &mut dyn Any;
}

/// A command of up to eight words is stored inline, in its queue's slot. A larger one is boxed.
pub(crate) type Command = SmallBox<dyn SpawnCommand, S8>;

#[inline]
pub(crate) fn pack(command: impl SpawnCommand + 'static) -> Command {
    smallbox::smallbox!(command)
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
}
