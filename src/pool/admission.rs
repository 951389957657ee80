//! When a worker starts what is in its backlog.
//!
//! Work is spawned only to be polled next, so until then any idle worker can take it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::backlog::{Origin, Pick};
use super::crew::Shared;
use super::detour::FairnessTick;
use crate::driver::{Command, Driver, Start, WorkSource};
use crate::sched::{Priority, Time};

pub(super) struct Admission {
    crew: Arc<Shared>,
    index: usize,
    /// Whose oldest work the next routine turn is for.
    turn: Cell<Origin>,
    detours: FairnessTick,
    /// Since when work has been waiting behind more urgent tasks.
    outranked_since: Cell<Option<Time>>,
    /// The worker has cancelled its tasks, so whatever it stole now would never be cancelled.
    is_closed: Cell<bool>,
}

impl Admission {
    pub(super) fn new(crew: Arc<Shared>, index: usize) -> Self {
        let (outranked_since, is_closed) = Default::default();
        let turn = Cell::new(Origin::Placed);
        Self { crew, index, turn, detours: FairnessTick::new(), outranked_since, is_closed }
    }

    /// The oldest work, by turns of each origin, so that neither a busy loop nor newer work starves it.
    fn take_oldest(&self, priority: Priority, fits: impl Fn(&Command) -> bool) -> Option<Command> {
        let (board, backlog) = (&self.crew.board, &self.crew.board.workers[self.index].backlog);
        let origin = self.turn.replace(if self.turn.get() == Origin::Own {
            Origin::Placed
        } else {
            Origin::Own
        });
        let is_detour = self.detours.try_begin(backlog.len(), backlog.is_short());
        let pick = if is_detour { Pick::Oldest(origin) } else { Pick::Due(origin) };
        board.take(self.index, priority, pick, fits)
    }

    /// The priority of work that has been outranked for so long that the starvation guard must see it.
    fn starved(&self, driver: &Driver, best: Priority) -> Option<Priority> {
        let Some(bottom) =
            self.crew.board.workers[self.index].backlog.bottom().filter(|&bottom| bottom < best)
        else {
            self.outranked_since.set(None);
            return None;
        };
        let now = driver.sched.clock.last();
        let since = self.outranked_since.get().unwrap_or(now);
        self.outranked_since.set(Some(since));
        let is_due = driver.config.starvation_percent > 0
            && now - since >= driver.config.starvation_patience;
        is_due.then_some(bottom)
    }
}

impl WorkSource for Admission {
    fn admit(&self, driver: &Driver, is_routine: bool) -> bool {
        if self.is_closed.get() {
            return false;
        }
        let (board, me) = (&self.crew.board, self.index);
        let worker = &board.workers[me];
        let fits = |command: &Command| command.fits(driver);
        let start = |priority, at_front, mut command: Command| {
            command.start(driver, Start { priority, at_front, is_cancelled: false });
        };
        self.detours.observe(worker.backlog.len(), || !driver.has_unstarted_work());
        match driver.best_priority() {
            None => match board.find(me, fits) {
                Some((priority, command)) => start(priority, false, command),
                None => {
                    worker.tasks.store(driver.sched.live(), Relaxed);
                    return false;
                }
            },
            Some(best) => {
                board.busy(me);
                match worker.backlog.top() {
                    Some(top) if top > best => board
                        .take(me, top, Pick::Hottest, fits)
                        .into_iter()
                        .for_each(|command| start(top, false, command)),
                    // It must not pass older work that is waiting for its first poll.
                    Some(top) if top == best && is_routine => self
                        .take_oldest(top, fits)
                        .into_iter()
                        .for_each(|command| start(top, !driver.has_unstarted(top), command)),
                    _ => {}
                }
                if let Some(bottom) = is_routine.then(|| self.starved(driver, best)).flatten() {
                    let waiting = Priority::all().filter(|&priority| {
                        bottom <= priority && priority < best && !driver.has_unstarted(priority)
                    });
                    waiting.for_each(|priority| {
                        self.take_oldest(priority, fits)
                            .into_iter()
                            .for_each(|command| start(priority, false, command))
                    });
                }
            }
        }
        worker.tasks.store(driver.sched.live(), Relaxed);
        // After a spawn that failed, nothing is ready, and the loop must not sleep on the rest.
        worker.backlog.top().is_some() || driver.best_priority().is_none()
    }

    fn close(&self, driver: &Driver) {
        self.is_closed.set(true);
        let board = &self.crew.board;
        board.workers[self.index].backlog.close();
        for priority in Priority::all() {
            while let Some(command) = board.take(self.index, priority, Pick::Hottest, |_| true) {
                driver.discard(command);
            }
        }
    }
}
