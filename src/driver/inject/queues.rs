//! The senders' side of a runtime's command queues. Each priority has its own, so urgent commands
//! neither wait behind bulk ones nor find their room taken.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::command::{Command, Destination};
use crate::sched::{LoopWaker, Priority};
use crate::util::{BoundedQueue, MpmcChannel, Notify, QueueError};

/// The bit of the signals above those of the priorities.
pub(super) const STOP: u32 = 1 << Priority::LEVELS;

/// A command, and the cancel epoch in which it was sent.
pub(super) type Message = (Command, u64);

pub(crate) const BYTES_PER_COMMAND: usize = Priority::LEVELS * BoundedQueue::<Message>::SLOT_BYTES;

pub(crate) struct CommandQueues {
    /// Made at their first use, unless the capacity is fixed.
    channels: [OnceLock<MpmcChannel<Message>>; Priority::LEVELS],
    capacity: usize,
    is_fixed: bool,
    /// A bit for each queue that the loop has to check again, and [`STOP`].
    signals: AtomicU32,
    /// How many times all tasks have been cancelled.
    cancel_epoch: AtomicU64,
    waker: LoopWaker,
}

impl CommandQueues {
    pub(super) fn new(capacity: usize, is_fixed: bool, waker: LoopWaker) -> Self {
        let (channels, signals, cancel_epoch) = Default::default();
        Self { channels, capacity, is_fixed, signals, cancel_epoch, waker }
    }

    pub(super) fn preallocate(&self) -> io::Result<()> {
        for channel in &self.channels {
            let _exists = channel.set(new_channel(self.capacity)?);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn channel(&self, priority: Priority) -> &MpmcChannel<Message> {
        self.channel_or_new(priority, self.capacity)
    }

    #[inline]
    fn channel_or_new(&self, priority: Priority, capacity: usize) -> &MpmcChannel<Message> {
        self.channels[usize::from(priority.level())]
            .get_or_init(|| new_channel(capacity).expect("no memory for a command queue"))
    }

    /// The length of the longest queue.
    pub(super) fn max_len(&self) -> usize {
        self.channels.iter().filter_map(|it| Some(it.get()?.queue.len())).max().unwrap_or(0)
    }

    #[cold]
    fn signal(&self, signals: u32) {
        self.signals.fetch_or(signals, AcqRel);
        self.waker.wake();
    }

    #[inline]
    pub(super) fn take_signals(&self) -> u32 {
        // A swap alone would take the cache line from the senders every time.
        if self.signals.load(Relaxed) == 0 { 0 } else { self.signals.swap(0, AcqRel) }
    }

    pub(crate) fn stop(&self) {
        self.signal(STOP);
    }

    pub(crate) fn cancel_all(&self) {
        self.cancel_epoch.fetch_add(1, AcqRel);
        self.waker.wake();
    }

    #[inline]
    pub(super) fn cancel_epoch(&self) -> u64 {
        self.cancel_epoch.load(Acquire)
    }

    /// Refuses new commands. A queue that was never used stays as small as it can be.
    pub(crate) fn close(&self) {
        for priority in Priority::all() {
            self.channel_or_new(priority, 1).close();
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.channels[0].get().is_some_and(|channel| channel.queue.is_closed())
    }

    pub(crate) fn loop_waker(&self) -> LoopWaker {
        self.waker
    }
}

fn new_channel(capacity: usize) -> io::Result<MpmcChannel<Message>> {
    let channel = MpmcChannel::new(capacity)?;
    // The loop waits for every queue from the start.
    channel.queue.subscribe_consumer();
    Ok(channel)
}

impl Destination for CommandQueues {
    #[inline]
    fn send(&self, priority: Priority, command: Command) -> Result<(), (QueueError, Command)> {
        let pushed = self.channel(priority).push((command, self.cancel_epoch()));
        if pushed.map_err(|(error, (command, _))| (error, command))? {
            self.signal(1 << priority.level());
        }
        Ok(())
    }

    fn room(&self, priority: Priority) -> &Notify {
        &self.channel(priority).producers
    }

    fn subscribe_to_room(&self, priority: Priority) -> bool {
        self.channel(priority).queue.subscribe_producer()
    }

    fn is_fixed(&self) -> bool {
        self.is_fixed
    }

    #[inline]
    fn wants_times(&self) -> bool {
        self.waker.wants_wake_times()
    }
}
