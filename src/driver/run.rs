//! Choosing the next task, and the loops that poll tasks.

use std::cmp::Ordering;
use std::pin::pin;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use super::{Driver, context};
use crate::sched::{Phase, Site, Task, Time};
use crate::util::unwind::Finally;

/// How many times a fiber is resumed at shutdown before it is abandoned.
const SHUTDOWN_ROUNDS: usize = 100;

/// How many times `run_until_idle` serves timers, once they alone make work.
const TIMER_ROUNDS: usize = 16;
/// The same on a virtual clock, where a test expects every timer that its tasks make due to fire.
const VIRTUAL_TIMER_ROUNDS: usize = 1 << 16;

impl Driver {
    /// Takes the task to poll next, which the caller must do. `None` if none is ready.
    #[inline(always)]
    fn next_task(&self) -> Option<Task<'_>> {
        self.budget.refill();
        if self.event_interval.stride_is_over()
            && let Some(starved) = self.between_strides()
        {
            return Some(starved);
        }
        self.take_remote_work();
        if let Some(task) = self.sched.pop_if_all_normal() {
            return Some(task);
        }
        let Some(top) = self.sched.top() else { return self.before_parking() };
        if self.sched.has_several_ready_classes() {
            self.event_interval.watch_time();
        }
        // This is what bounds an urgent task's wait by one poll of another task.
        if self.sched.may_be_outranked(top) {
            return self.poll_events_and_pop(Some(top));
        }
        Some(self.sched.pop(top))
    }

    /// Looks for work that needs no system call, and takes any task that this makes ready.
    #[inline(never)]
    fn before_parking(&self) -> Option<Task<'_>> {
        self.poll_injector(false);
        let top = self.sched.top();
        if top.is_some() || self.sched.has_deferred_wakes() || self.reactor.has_unwoken() {
            return self.poll_events_and_pop(top);
        }
        self.starvation_guard.borrow_mut().on_idle();
        None
    }

    /// Polls tasks while `goes_on` says so and any is ready.
    #[inline]
    fn run_ready(&self, goes_on: impl Fn() -> bool) {
        while goes_on()
            && let Some(task) = self.next_task()
        {
            self.sched.run(task);
        }
    }

    /// Makes one poll, if a task is ready.
    fn run_one(&self) -> bool {
        self.next_task().map(|task| self.sched.run(task)).is_some()
    }

    /// Makes at most as many polls as there are ready tasks now, and returns how many.
    fn run_round(&self) -> usize {
        (0..self.sched.counts().ready).take_while(|_| self.run_one()).count()
    }

    /// Runs tasks until it is `root`'s turn. The caller must then poll it.
    #[inline(never)]
    fn run_until_turn_of(&self, root: Task<'_>) {
        loop {
            match self.next_task() {
                Some(task) if task == root => return,
                Some(task) => self.sched.run(task),
                None => self.park(Time::NEVER),
            }
        }
    }

    // `Runtime` documents the methods from here to `cancel_and_drain`, and calls each inside
    // `drive`.

    #[inline]
    pub(crate) fn block_on<F: IntoFuture>(&self, future: F, site: Site) -> F::Output {
        let mut future = pin!(future.into_future());
        let root = self.sched.add_root(site);
        loop {
            self.run_until_turn_of(root);
            if let Some(output) = self.sched.run_root(root, future.as_mut()) {
                return output;
            }
        }
    }

    /// Runs until a handle says to stop, or with `needs_tasks` until no task is left.
    #[inline(never)]
    pub(crate) fn run_until_stopped(&self, needs_tasks: bool) {
        let stop = self.injector.stop_requested();
        self.take_remote_work();
        loop {
            self.run_ready(|| !stop.get());
            if stop.take() || needs_tasks && !self.sched.has_tasks() {
                return;
            }
            self.park_unless(Time::NEVER, stop);
        }
    }

    /// Runs for `span`, and then what is ready at that very time.
    pub(crate) fn run_for(&self, span: Duration) {
        let limit = (self.clock().now() + span).min(Time::LAST);
        loop {
            self.run_ready(|| self.clock().now() <= limit);
            match self.clock().now().cmp(&limit) {
                Ordering::Less => self.park(limit),
                Ordering::Equal if self.poll_events_now() => {}
                Ordering::Equal | Ordering::Greater => return,
            }
        }
    }

    /// Time passes while tasks run, so a timer whose period is shorter than a turn of the loop is
    /// always due. That is why only so many rounds are for timers alone.
    pub(crate) fn run_until_idle(&self) {
        self.poll_events_now();
        self.sched.track_timer_wakes(true);
        let _restore = Finally(|| self.sched.track_timer_wakes(false));
        let limit = if self.clock().is_virtual() { VIRTUAL_TIMER_ROUNDS } else { TIMER_ROUNDS };
        // Without the starvation guard, the tasks that such a timer outranks would never run.
        let waits_for_starved = self.config.starvation_percent > 0;
        let mut timer_rounds = 0;
        while timer_rounds < limit && (self.sched.top().is_some() || self.poll_events_now()) {
            if self.sched.take_has_fired()
                && (!waits_for_starved || self.sched.has_only_timer_work())
            {
                timer_rounds += 1;
            }
            for task in (0..self.sched.counts().ready).map_while(|_| self.next_task()) {
                if !task.is_timer_work() {
                    timer_rounds = 0;
                }
                self.sched.run(task);
            }
        }
    }

    pub(crate) fn turn(&self, timeout: Option<Duration>) -> usize {
        if !self.poll_events_now() {
            match timeout {
                Some(Duration::ZERO) => {}
                Some(timeout) => self.park(self.clock().last() + timeout),
                None if self.sched.has_tasks() => self.park(Time::NEVER),
                None => {}
            }
        }
        self.run_round()
    }

    pub(crate) fn turn_within(&self, budget: Duration) -> usize {
        // The host's time is real, even if the runtime's clock is virtual.
        let (end, mut polls) = (Instant::now().checked_add(budget), 0);
        self.turn_ends.set(end);
        let has_time = || end.is_none_or(|end| Instant::now() < end);
        self.poll_events_now();
        loop {
            if self.run_one() || self.poll_events_now() && self.run_one() {
                polls += 1;
            } else if self.sched.timers().next_work() > self.clock().last() {
                return polls;
            }
            if !has_time() {
                return polls;
            }
        }
    }

    /// Cancels every task, and runs for up to `grace` while they clean up.
    pub(crate) fn cancel_and_drain(&self, grace: Duration) {
        self.injector.close(self);
        self.sched.cancel_all();
        let limit = self.clock().now() + grace;
        while self.sched.has_tasks() && self.clock().now() < limit {
            if !self.run_one() {
                self.park(limit);
            }
        }
        // A task that only has to be dropped ends in time, even if others took the whole grace.
        self.sched.flatten_priorities();
        self.run_round();
    }

    /// Ends every task. A fiber cannot be unwound from outside, so it gets some polls in which to
    /// return.
    pub(crate) fn shut_down(self: &Rc<Self>) {
        self.sched.set_phase(Phase::Closing);
        self.drive_unchecked(|| {
            self.sched.wake_all_deferred();
            self.injector.close(self);
            for round in (0..).take_while(|_| self.sched.has_tasks()) {
                if round > 0 {
                    // An urgent fiber that ignores its cancellation must not use up the others'
                    // polls.
                    self.sched.flatten_priorities();
                }
                if round == SHUTDOWN_ROUNDS {
                    self.sched.set_phase(Phase::Abandoning);
                }
                self.sched.cancel_all();
                self.run_round();
            }
            self.offload.shut_down();
        });
    }

    /// Makes this the current driver during `work`, which runs no task.
    pub(crate) fn enter<R>(self: &Rc<Self>, work: impl FnOnce() -> R) -> R {
        let output = context::enter(self, work);
        self.alert_host();
        output
    }

    /// Enters the driver to run its tasks. `what` names the public call.
    #[track_caller]
    pub(crate) fn drive<R>(self: &Rc<Self>, what: &str, work: impl FnOnce(&Self) -> R) -> R {
        assert!(
            !context::is_driving(),
            "`{what}` was called from inside a running onbeat runtime, which it would block: \
             await the work, or use `fiber::wait` in a fiber"
        );
        self.drive_unchecked(|| work(self))
    }

    fn drive_unchecked<R>(self: &Rc<Self>, work: impl FnOnce() -> R) -> R {
        let _recall_host = self.interrupt_host_wait();
        // Ended last: the root's locals have destructors, which must not drive either.
        let _driving = context::begin_driving();
        self.owner_is_unwinding.set(thread::panicking());
        context::enter(self, || {
            let _stop = Finally(|| {
                self.end_starved_poll(|| self.clock().now());
                if self.sched.top().is_none() {
                    self.starvation_guard.borrow_mut().on_idle();
                }
                self.sched.remove_root();
                // Nothing says that there will be another drive, unless a host makes timed turns.
                if self.turn_ends.take().is_none() {
                    self.sched.wake_all_deferred();
                }
            });
            self.end_host_wait();
            self.rest.resume(|| self.clock().now());
            work()
        })
    }
}
