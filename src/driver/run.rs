//! Choosing the next task, and the loops that poll them.

use std::cmp::Ordering;
use std::rc::Rc;

use super::Driver;
use super::context::Finally;
use crate::sched::{Phase, Priority, QueueClass, Task, Time};

/// How often a fiber is resumed at shutdown before it is given up.
const SHUTDOWN_ROUNDS: usize = 100;

/// How often `run_until_idle` runs tasks that only timers have woken.
const TIMER_ROUNDS: usize = 16;

impl Driver {
    /// Takes the task to poll next, which the caller must do. `None` if none is ready.
    #[inline(always)]
    fn next(&self) -> Option<Task> {
        self.budget.refill();
        if self.pace.batch_is_over()
            && let Some(starved) = self.between_batches()
        {
            return Some(starved);
        }
        self.take_remote_work();
        if let Some(task) = self.sched.pop_if_all_normal() {
            return Some(task);
        }
        let mut lane = self.sched.top().or_else(|| self.before_idling())?;
        // The rule that bounds an urgent task's wait by one poll.
        if self.sched.may_be_outranked(lane) {
            lane = self.poll_events_before(lane)?;
        }
        Some(self.sched.pop(lane))
    }

    /// The lane of what the intakes give to a loop that has nothing else.
    #[inline]
    fn before_idling(&self) -> Option<QueueClass> {
        self.guard.borrow_mut().on_idle();
        self.poll_injector(false);
        self.sched.top()
    }

    /// The priority of the most urgent task that is ready or running.
    #[inline]
    pub(crate) fn best_priority(&self) -> Option<Priority> {
        self.sched.top().max(self.sched.current_class()).map(QueueClass::priority)
    }

    /// Polls tasks while `goes_on` says so and any is ready.
    #[inline(always)]
    pub(crate) fn run_ready(&self, goes_on: impl Fn() -> bool) {
        while goes_on()
            && let Some(task) = self.next()
        {
            self.sched.run(task);
        }
    }

    /// Runs until a handle says to stop, or nothing is ready and `may_sleep` says no.
    #[inline(never)]
    pub(crate) fn run_until_stopped(&self, may_sleep: &dyn Fn() -> bool) {
        let stop = &self.commands.stop_requested;
        self.take_remote_work();
        loop {
            self.run_ready(|| !stop.get());
            if stop.take() || !may_sleep() {
                return;
            }
            self.idle_unless(Time::NEVER, stop);
        }
    }

    /// Runs until nothing is ready. Real time passes while tasks run, so a timer whose period is
    /// shorter than a turn of the loop is always due: only so many rounds are for timers alone.
    pub(crate) fn run_until_idle(&self) {
        self.poll_events_now();
        self.sched.track_timer_wakes(true);
        let _restore = Finally(|| self.sched.track_timer_wakes(false));
        let mut timer_rounds = 0;
        while timer_rounds < TIMER_ROUNDS && (self.sched.top().is_some() || self.poll_events_now())
        {
            if !self.sched.clock.is_virtual() && self.sched.only_timers_make_work() {
                timer_rounds += 1;
            }
            self.run_round();
        }
    }

    /// Makes one poll if a task is ready, and returns how many that is.
    pub(crate) fn run_one(&self) -> usize {
        self.next().map(|task| self.sched.run(task)).into_iter().count()
    }

    /// Makes at most as many polls as there are ready tasks now, and returns how many.
    pub(crate) fn run_round(&self) -> usize {
        let turns = 0..self.sched.counts().ready;
        turns.take_while(|_| self.run_one() > 0).count()
    }

    /// Polls tasks until none is ready, or `limit` has come.
    pub(crate) fn run_ready_until(&self, limit: Time) -> usize {
        (0..).take_while(|_| self.sched.clock.now() < limit && self.run_one() > 0).count()
    }

    /// Runs until `limit`, and then what is ready at that very time.
    pub(crate) fn run_through(&self, limit: Time) {
        let (clock, limit) = (&self.sched.clock, limit.min(Time::LAST));
        loop {
            self.run_ready(|| clock.now() <= limit);
            match clock.now().cmp(&limit) {
                Ordering::Less => self.idle(limit),
                Ordering::Equal if self.poll_events_now() => {}
                Ordering::Equal | Ordering::Greater => return,
            }
        }
    }

    /// Runs tasks until it is `root`'s turn. The caller must then poll it.
    #[inline(never)]
    pub(crate) fn run_until_turn_of(&self, root: Task) {
        loop {
            match self.next() {
                Some(task) if task == root => return,
                Some(task) => self.sched.run(task),
                None => self.idle(Time::NEVER),
            }
        }
    }

    /// Ends every task. A fiber cannot be unwound from outside, so it gets some turns to return.
    pub(crate) fn shut_down(self: &Rc<Self>) {
        self.sched.set_phase(Phase::Closing);
        self.drive_unchecked(|| {
            self.close_injector();
            for round in (0..).take_while(|_| self.sched.has_tasks()) {
                if round > 0 {
                    // A stubborn urgent fiber must not use up the turns of the others.
                    self.sched.level_all();
                }
                if round == SHUTDOWN_ROUNDS {
                    self.sched.set_phase(Phase::Abandoning);
                }
                self.sched.cancel_all();
                self.run_round();
            }
            self.stop_helpers();
        });
    }
}
