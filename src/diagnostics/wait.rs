//! What a task can wait for, as users see it.

use std::time::Instant;

use crate::driver::READINESS;
use crate::io::{DUPLEX, Interest};
use crate::offload::{FILE, JOB};
use crate::sched::{self, Subject, TaskRef, WaitKind, WaitReason};
use crate::sync::wait_kinds as sync;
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

/// The kinds of wait that have no subject.
static PLAIN: [(&WaitKind, Wait); 14] = [
    (&sched::CHILDREN, Wait::Children),
    (&sched::CANCEL_TOKEN, Wait::Token),
    (&sched::CAPACITY, Wait::Capacity),
    (&sched::REMOTE_JOIN, Wait::RemoteTask),
    (&sync::SEMAPHORE, Wait::Semaphore),
    (&sync::MESSAGE, Wait::Message),
    (&sync::ROOM, Wait::Room),
    (&sync::RECEIVER, Wait::Receiver),
    (&sync::EVENT, Wait::Event),
    (&sync::COUNTER, Wait::Counter),
    (&sync::CHANGE, Wait::Change),
    (&JOB, Wait::Job),
    (&FILE, Wait::File),
    (&DUPLEX, Wait::Duplex),
];

impl Wait {
    pub(super) fn of(WaitReason { kind, subject }: WaitReason) -> Self {
        let is = |interest: Interest| *kind == READINESS[interest as usize];
        match subject {
            Subject::Time(due) => Self::Timer(due.into()),
            Subject::Descriptor(it) if is(Interest::Read) => Self::Readable(it),
            Subject::Descriptor(it) if is(Interest::Write) => Self::Writable(it),
            Subject::Descriptor(it) => Self::Exceptional(it),
            Subject::Task(task) => Self::Task(task),
            Subject::Holder { task, has_guard } => Self::Mutex { holder: task, has_guard },
            Subject::None => PLAIN.iter().find(|(it, _)| *it == kind).expect("it is listed").1,
        }
    }

    /// Follows the words "waits for".
    pub(super) fn noun(self) -> &'static str {
        let kind = match self {
            Self::Timer(_) => &sched::TIMER,
            Self::Readable(_) => &READINESS[Interest::Read as usize],
            Self::Writable(_) => &READINESS[Interest::Write as usize],
            Self::Exceptional(_) => &READINESS[Interest::Priority as usize],
            Self::Task(_) => &sched::JOIN,
            Self::Mutex { .. } => &sched::MUTEX,
            _ => PLAIN.iter().find(|(_, it)| *it == self).expect("it is listed").0,
        };
        kind.noun
    }
}
