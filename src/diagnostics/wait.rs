//! What a task can wait for.

use std::time::Instant;

use super::TaskRef;
use crate::sys::RawDescriptor;

/// Something that a task waits for, as a [dump](crate::diagnostics::dump) shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// A sleep, a timeout or a tick that is due at this time.
    Timer(Instant),
    /// Input on this descriptor. Listeners, signals and the ends of processes come that way too.
    Readable(RawDescriptor),
    /// Room to write to this descriptor, or the end of its attempt to connect.
    Writable(RawDescriptor),
    /// Priority data, or an error, on this descriptor.
    Exceptional(RawDescriptor),
    /// The end of this task.
    Task(TaskRef),
    /// The end of tasks in its group or scope.
    Children,
    /// A [mutex](crate::sync::Mutex).
    Mutex {
        /// The task that it was granted to, which may have ended.
        holder: TaskRef,
        /// False while the holder has not polled its `lock` future since the grant.
        has_guard: bool,
    },
    /// Permits of a semaphore.
    Semaphore,
    /// A message from a channel.
    Message,
    /// Room in a channel or a command queue.
    Room,
    /// A oneshot channel's receiver to go away.
    Receiver,
    /// An event.
    Event,
    /// A counter to reach zero.
    Counter,
    /// A change to a watched value.
    Change,
    /// A cancel token.
    Token,
    /// Room in a fixed capacity.
    Capacity,
    /// The end of a task on another thread.
    RemoteTask,
    /// A blocking job, or a call that a helper thread makes for it.
    Job,
    /// A read, write or sync of a file.
    File,
    /// The other end of an in-memory stream.
    Duplex,
}

impl Wait {
    /// Follows the words "waits for".
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Timer(_) => "a timer",
            Self::Readable(_) => "input",
            Self::Writable(_) => "room to write",
            Self::Exceptional(_) => "priority data",
            Self::Task(_) => "a task",
            Self::Children => "its children",
            Self::Mutex { .. } => "a mutex",
            Self::Semaphore => "a semaphore",
            Self::Message => "a message",
            Self::Room => "room in a queue",
            Self::Receiver => "a receiver to close",
            Self::Event => "an event",
            Self::Counter => "a counter",
            Self::Change => "a watched value",
            Self::Token => "a cancel token",
            Self::Capacity => "room in the fixed capacity",
            Self::RemoteTask => "a task on another thread",
            Self::Job => "a helper thread",
            Self::File => "a file",
            Self::Duplex => "an in-memory stream",
        }
    }
}
