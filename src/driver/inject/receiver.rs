//! The loop's side of its command queues.
//!
//! The loop spawns a batch of commands of one priority only once the last batch has started. So a
//! runtime that falls behind fills its queue, which is backpressure, rather than its memory.

use std::cell::{Cell, OnceCell};
use std::io;
use std::sync::Arc;

use super::command::Placement;
use super::queues::{CommandQueues, Message, STOP};
use crate::driver::Driver;
use crate::sched::{OwnedScheduler, Priority, Usage};
use crate::util::QueueError;

/// How many commands of one priority are spawned at a time.
const BATCH: usize = 32;

pub(super) struct CommandReceiver {
    sched: OwnedScheduler,
    capacity: usize,
    /// Made with the first handle.
    queues: OnceCell<Arc<CommandQueues>>,
    /// A bit for each queue that may not be empty. The loop has subscribed to the others.
    pending: Cell<u32>,
    /// For each priority, a command that has left its queue and waits for a fixed capacity.
    held: [Cell<Option<Message>>; Priority::LEVELS],
    /// The latest cancel epoch that has been acted on.
    cancel_epoch: Cell<u64>,
    is_closed: Cell<bool>,
    /// The most commands that the loop has found in one queue.
    peak: Cell<usize>,
    stop_requested: Cell<bool>,
}

impl CommandReceiver {
    pub(super) fn new(sched: OwnedScheduler, capacity: usize) -> Self {
        let (queues, pending, held, cancel_epoch, is_closed, peak, stop_requested) =
            Default::default();
        Self {
            sched,
            capacity,
            queues,
            pending,
            held,
            cancel_epoch,
            is_closed,
            peak,
            stop_requested,
        }
    }

    pub(super) fn preallocate(&mut self, capacity: usize) -> io::Result<()> {
        self.capacity = capacity;
        self.queues().preallocate()
    }

    pub(super) fn queues(&self) -> &Arc<CommandQueues> {
        self.queues.get_or_init(|| {
            let is_fixed = self.sched.allocator().is_fixed();
            let queues = CommandQueues::new(self.capacity, is_fixed, self.sched.loop_waker());
            if self.is_closed.get() {
                queues.close();
            }
            Arc::new(queues)
        })
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        self.queues.get().is_some()
    }

    pub(super) fn stop_requested(&self) -> &Cell<bool> {
        &self.stop_requested
    }

    pub(super) fn usage(&self) -> Usage {
        let in_use = self.queues.get().map_or(0, |queues| queues.max_len());
        Usage { in_use, peak: in_use.max(self.peak.get()), limit: Some(self.capacity) }
    }

    /// Acts on what handles have signalled, and spawns the commands whose turn it is.
    pub(super) fn poll(&self, driver: &Driver) {
        let Some(queues) = self.queues.get() else { return };
        let signals = queues.take_signals();
        self.pending.update(|pending| pending | signals & !STOP);
        self.stop_requested.update(|stop| stop || signals & STOP != 0);
        self.cancel_up_to(queues.cancel_epoch());
        if self.pending.get() == 0 {
            return;
        }
        for priority in Priority::all().rev() {
            if self.pending.get() & 1 << priority.level() != 0
                && !driver.injector.has_unpolled(priority)
            {
                self.spawn_batch(driver, queues, priority);
            }
        }
    }

    fn cancel_up_to(&self, epoch: u64) {
        if epoch > self.cancel_epoch.get() {
            self.cancel_epoch.set(epoch);
            self.sched.cancel_all();
        }
    }

    fn spawn_batch(&self, driver: &Driver, queues: &CommandQueues, priority: Priority) {
        let (channel, held) = (queues.channel(priority), &self.held[usize::from(priority.level())]);
        let has_unpolled = || driver.injector.has_unpolled(priority);
        // To take the queue's length every time would take a cache line from its senders.
        if channel.queue.holds_more_than(self.peak.get()) {
            self.peak.update(|peak| peak.max(channel.queue.len()));
        }
        let mut spawned = 0;
        while spawned < BATCH {
            let (mut command, epoch) = match held.take().map_or_else(|| channel.pop(), Ok) {
                Ok(message) => message,
                // No need to subscribe: the first poll of the last of those tasks sets
                // `has_remote_work`, so this queue is checked again.
                Err(QueueError::WouldBlock) if spawned > 0 && has_unpolled() => return,
                Err(QueueError::WouldBlock) if !channel.queue.subscribe_consumer() => continue,
                Err(_) => return self.pending.update(|pending| pending & !(1 << priority.level())),
            };
            if !command.fits(driver) {
                return held.set(Some((command, epoch)));
            }
            self.cancel_up_to(epoch);
            let is_cancelled = epoch < self.cancel_epoch.get();
            command.spawn(driver, Placement { priority, at_front: false, is_cancelled });
            spawned += 1;
        }
        // If every spawn failed, no task will bring the loop back.
        if !has_unpolled() {
            self.sched.set_has_remote_work(true);
        }
    }

    pub(super) fn close(&self) {
        self.is_closed.set(true);
        let Some(queues) = self.queues.get() else { return };
        queues.close();
        let discard = |message| self.sched.report_panic_in(|| drop(message));
        for (priority, held) in Priority::all().zip(&self.held) {
            discard(held.take());
            queues.channel(priority).drain(|message| discard(Some(message)));
        }
    }
}
