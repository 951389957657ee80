//! When a worker spawns what is in its local queue.
//!
//! Work is spawned only when it would be polled next, or has waited long enough for the starvation
//! guard. Until then any idle worker can steal it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::fairness::FairnessTick;
use super::local_queue::{LocalQueue, Origin, Pick};
use super::shared::Shared;
use crate::driver::Driver;
use crate::driver::inject::{Command, Placement, WorkSource};
use crate::sched::{Priority, QueueClass, Time};

pub(super) struct Admission {
    shared: Arc<Shared>,
    index: usize,
    /// Whose work the next fairness tick is for.
    next_origin: Cell<Origin>,
    fairness: FairnessTick,
    /// Since when work has been waiting behind more urgent tasks.
    outranked_since: Cell<Option<Time>>,
    /// The worker has cancelled its tasks, so whatever it stole now would never be cancelled.
    is_closed: Cell<bool>,
}

/// The priority of the most urgent task that is ready or running.
#[inline]
fn best_priority(driver: &Driver) -> Option<Priority> {
    let sched = driver.scheduler();
    sched.top().max(sched.current_class()).map(QueueClass::priority)
}

#[inline]
fn spawn(driver: &Driver, mut command: Command, priority: Priority, at_front: bool) {
    command.spawn(driver, Placement { priority, at_front, is_cancelled: false });
}

impl Admission {
    pub(super) fn new(shared: Arc<Shared>, index: usize) -> Self {
        let (outranked_since, is_closed) = Default::default();
        let (next_origin, fairness) = (Cell::new(Origin::Remote), FairnessTick::new());
        Self { shared, index, next_origin, fairness, outranked_since, is_closed }
    }

    fn queue(&self) -> &LocalQueue<Command> {
        &self.shared.stealer.workers[self.index].local_queue
    }

    fn take(&self, driver: &Driver, priority: Priority, pick: Pick) -> Option<Command> {
        self.shared.stealer.take(self.index, priority, pick, |command| command.fits(driver))
    }

    /// Takes from each origin in turn, so that neither a busy loop nor newer work starves old work.
    fn take_fairly(&self, driver: &Driver, priority: Priority) -> Option<Command> {
        let origin = self.next_origin.get();
        self.next_origin.set(if origin == Origin::Local { Origin::Remote } else { Origin::Local });
        let takes_oldest = self.fairness.tick(self.queue().len(), self.queue().is_short());
        self.take(
            driver,
            priority,
            if takes_oldest { Pick::Oldest(origin) } else { Pick::NextOf(origin) },
        )
    }

    /// For a worker that has tasks to run, of which the most urgent has the priority `best`.
    fn spawn_while_busy(&self, driver: &Driver, best: Priority, is_between_batches: bool) {
        let has_unpolled = |priority| driver.injector().has_unpolled(priority);
        let top = self.queue().top();
        if let Some(top) = top.filter(|&top| top > best) {
            if let Some(command) = self.take(driver, top, Pick::Next) {
                spawn(driver, command, top, false);
            }
        } else if top == Some(best)
            && is_between_batches
            && let Some(command) = self.take_fairly(driver, best)
        {
            // It must not pass older work that is waiting for its first poll.
            spawn(driver, command, best, !has_unpolled(best));
        }

        if is_between_batches && let Some(bottom) = self.starved(driver, best) {
            for priority in Priority::all().filter(|priority| (bottom..best).contains(priority)) {
                if !has_unpolled(priority)
                    && let Some(command) = self.take_fairly(driver, priority)
                {
                    spawn(driver, command, priority, false);
                }
            }
        }
    }

    /// The priority of work that has been outranked for so long that the starvation guard must see it.
    fn starved(&self, driver: &Driver, best: Priority) -> Option<Priority> {
        let Some(bottom) = self.queue().bottom().filter(|&bottom| bottom < best) else {
            self.outranked_since.set(None);
            return None;
        };
        let (now, config) = (driver.clock().last(), driver.config());
        let since = self.outranked_since.get().unwrap_or(now);
        self.outranked_since.set(Some(since));
        (config.starvation_percent > 0 && now - since >= config.starvation_patience)
            .then_some(bottom)
    }
}

impl WorkSource for Admission {
    fn poll(&self, driver: &Driver, is_between_batches: bool) -> bool {
        if self.is_closed.get() {
            return false;
        }
        let stealer = &self.shared.stealer;
        let has_all_started = || !Priority::all().any(|it| driver.injector().has_unpolled(it));
        self.fairness.observe(self.queue().len(), has_all_started);
        let mut is_idle = false;
        if let Some(best) = best_priority(driver) {
            stealer.set_busy(self.index);
            self.spawn_while_busy(driver, best, is_between_batches);
        } else if let Some((priority, command)) = stealer.find(self.index, |it| it.fits(driver)) {
            spawn(driver, command, priority, false);
        } else {
            is_idle = true;
        }
        stealer.workers[self.index].tasks.store(driver.scheduler().live_count(), Relaxed);
        // If the spawn failed, no task is ready. Ask to be polled again, or the loop would park with
        // work still queued.
        !is_idle && (self.queue().top().is_some() || best_priority(driver).is_none())
    }

    fn close(&self, driver: &Driver) {
        self.is_closed.set(true);
        self.queue().close();
        let stealer = &self.shared.stealer;
        for priority in Priority::all() {
            while let Some(command) = stealer.take(self.index, priority, Pick::Next, |_| true) {
                driver.scheduler().report_panic_in(|| drop(command));
            }
        }
    }
}
