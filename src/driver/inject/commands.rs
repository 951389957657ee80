//! A runtime's command queues: one for each priority, so urgent commands neither wait behind bulk
//! ones nor find their room taken.
//!
//! The loop spawns a few commands of a priority only once the last few have started. So a runtime
//! that falls behind fills its queue, rather than its memory.

use std::cell::{Cell, OnceCell};
use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use super::Driver;
use super::intake::{Command, Start};
use crate::sched::{BoundedQueue, LoopWaker, MpmcChannel, Notify, Priority, QueueError, Usage};

/// How many commands of one priority are spawned at a time.
const BATCH: usize = 32;

/// The bit of `news` above those of the priorities.
const STOP: u32 = 1 << Priority::LEVELS;

/// A command, and how often all tasks had been cancelled when it was sent.
type Envelope = (Command, u64);

pub(crate) const BYTES_PER_COMMAND: usize = Priority::LEVELS * BoundedQueue::<Envelope>::SLOT_BYTES;

/// Somewhere that takes commands from any thread.
pub(crate) trait Destination: Send + Sync {
    fn send(&self, priority: Priority, command: Command) -> Result<(), (QueueError, Command)>;

    /// Where senders wait for room.
    fn room(&self, priority: Priority) -> &Notify;

    /// Has the [`room`](Self::room) passed when there is some. False if there is now, or never will be.
    fn ask_for_room(&self, priority: Priority) -> bool;

    /// Whether a fixed capacity can keep commands waiting.
    fn is_fixed(&self) -> bool;
}

/// The part that handles keep.
pub(crate) struct CommandQueues {
    /// Made at their first use, unless the capacity is fixed.
    queues: [OnceLock<MpmcChannel<Envelope>>; Priority::LEVELS],
    capacity: usize,
    is_fixed: bool,
    /// A bit for each queue that the loop has to look at again, and `STOP`.
    news: AtomicU32,
    cancellations: AtomicU64,
    signal: LoopWaker,
}

impl CommandQueues {
    #[inline]
    fn queue(&self, priority: Priority) -> &MpmcChannel<Envelope> {
        self.queue_or(priority, self.capacity)
    }

    #[inline]
    fn queue_or(&self, priority: Priority, capacity: usize) -> &MpmcChannel<Envelope> {
        self.queues[usize::from(priority.level())]
            .get_or_init(|| new_queue(capacity).expect("no memory for a command queue"))
    }

    #[cold]
    fn tell(&self, news: u32) {
        self.news.fetch_or(news, AcqRel);
        self.signal.raise();
    }

    pub(crate) fn stop(&self) {
        self.tell(STOP);
    }

    pub(crate) fn cancel_all(&self) {
        self.cancellations.fetch_add(1, AcqRel);
        self.signal.raise();
    }

    /// Refuses new commands. A queue that was never used stays as small as it can be.
    pub(crate) fn close(&self) {
        Priority::all().for_each(|priority| self.queue_or(priority, 1).close());
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.queues[0].get().is_some_and(|queue| queue.ring.is_closed())
    }

    pub(crate) fn signal(&self) -> LoopWaker {
        self.signal
    }
}

fn new_queue(capacity: usize) -> io::Result<MpmcChannel<Envelope>> {
    let queue = MpmcChannel::new(capacity)?;
    // The loop waits for every queue from the start.
    queue.ring.mark_consumer();
    Ok(queue)
}

impl Destination for CommandQueues {
    #[inline]
    fn send(&self, priority: Priority, command: Command) -> Result<(), (QueueError, Command)> {
        let envelope = (command, self.cancellations.load(Acquire));
        if self.queue(priority).push(envelope).map_err(|(stall, (command, _))| (stall, command))? {
            self.tell(1 << priority.level());
        }
        Ok(())
    }

    fn room(&self, priority: Priority) -> &Notify {
        &self.queue(priority).producers
    }

    fn ask_for_room(&self, priority: Priority) -> bool {
        self.queue(priority).ring.mark_producer()
    }

    fn is_fixed(&self) -> bool {
        self.is_fixed
    }
}

/// The loop's side.
#[derive(Default)]
pub(crate) struct Commands {
    /// Made with the first handle.
    shared: OnceCell<Arc<CommandQueues>>,
    /// A bit for each queue that may not be empty. The others have the consumer's mark.
    pending: Cell<u32>,
    /// For each priority, a command that has left its queue and waits for a fixed capacity.
    held: [Cell<Option<Envelope>>; Priority::LEVELS],
    cancellations_seen: Cell<u64>,
    is_closed: Cell<bool>,
    /// The most commands that the loop has found in one queue.
    peak: Cell<usize>,
    /// A handle has asked the loop to stop, and no run has ended for that yet.
    pub(crate) stop_requested: Cell<bool>,
}

impl Driver {
    pub(crate) fn command_queues(&self) -> &Arc<CommandQueues> {
        self.commands.shared.get_or_init(|| {
            let (queues, news, cancellations) = Default::default();
            let queues = Arc::new(CommandQueues {
                queues,
                capacity: self.config.command_capacity,
                is_fixed: self.sched.room().is_some(),
                news,
                cancellations,
                signal: self.sched.signal(),
            });
            if self.commands.is_closed.get() {
                queues.close();
            }
            queues
        })
    }

    pub(crate) fn command_usage(&self) -> Usage {
        let queues = self.commands.shared.get().into_iter().flat_map(|shared| &shared.queues);
        let in_use =
            queues.filter_map(OnceLock::get).map(|queue| queue.ring.len()).max().unwrap_or(0);
        Usage {
            in_use,
            peak: in_use.max(self.commands.peak.get()),
            limit: Some(self.config.command_capacity),
        }
    }

    /// Makes and touches every command queue.
    pub(super) fn prepare_commands(&self) -> io::Result<()> {
        let shared = self.command_queues();
        shared
            .queues
            .iter()
            .try_for_each(|queue| new_queue(shared.capacity).map(|new| _ = queue.set(new)))
    }
}

impl Commands {
    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        self.shared.get().is_some()
    }

    fn obey_cancellations(&self, driver: &Driver, count: u64) {
        if count > self.cancellations_seen.get() {
            self.cancellations_seen.set(count);
            driver.sched.cancel_all();
        }
    }

    fn admit_batch(&self, driver: &Driver, shared: &CommandQueues, priority: Priority) {
        let (queue, held) = (shared.queue(priority), &self.held[usize::from(priority.level())]);
        // To measure the queue would take a cache line from its senders.
        if queue.ring.holds_more_than(self.peak.get()) {
            self.peak.set(self.peak.get().max(queue.ring.len()));
        }
        let mut spawned = 0;
        while spawned < BATCH {
            let (mut command, cancellations) = match held.take().map_or_else(|| queue.pop(), Ok) {
                Ok(envelope) => envelope,
                // The last task to start brings the loop back here, so a busy queue needs no mark.
                Err(QueueError::WouldBlock) if spawned > 0 && driver.has_unstarted(priority) => {
                    return;
                }
                Err(QueueError::WouldBlock) if !queue.ring.mark_consumer() => continue,
                Err(_) => return self.pending.set(self.pending.get() & !(1 << priority.level())),
            };
            if !command.fits(driver) {
                return held.set(Some((command, cancellations)));
            }
            self.obey_cancellations(driver, cancellations);
            let is_cancelled = cancellations < self.cancellations_seen.get();
            command.start(driver, Start { priority, at_front: false, is_cancelled });
            spawned += 1;
        }
        // If none of them could start, none will bring the loop back.
        driver
            .sched
            .has_remote_work
            .set(driver.sched.has_remote_work.get() || !driver.has_unstarted(priority));
    }

    /// Obeys what handles have asked, and spawns the commands whose turn it is.
    pub(super) fn admit(&self, driver: &Driver) {
        let Some(shared) = self.shared.get() else { return };
        if shared.news.load(Relaxed) != 0 {
            let news = shared.news.swap(0, AcqRel);
            self.pending.set(self.pending.get() | news & !STOP);
            self.stop_requested.set(self.stop_requested.get() || news & STOP != 0);
        }
        self.obey_cancellations(driver, shared.cancellations.load(Acquire));
        if self.pending.get() != 0 {
            let is_due = |priority: &Priority| {
                self.pending.get() & 1 << priority.level() != 0 && !driver.has_unstarted(*priority)
            };
            Priority::all()
                .rev()
                .filter(is_due)
                .for_each(|priority| self.admit_batch(driver, shared, priority));
        }
    }

    pub(super) fn close(&self, driver: &Driver) {
        self.is_closed.set(true);
        let Some(shared) = self.shared.get() else { return };
        shared.close();
        for (priority, held) in Priority::all().zip(&self.held) {
            driver.discard(held.take());
            shared.queue(priority).drain(|command| driver.discard(command));
        }
    }
}
