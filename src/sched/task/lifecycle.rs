//! A task's way through its states: spawned, woken, polled and ended.
//!
//! The numbers in the comments are the transitions in [`State`]. Each step has a fast path for
//! tasks of normal priority with no deadline, in which the run queue's list is a constant.

use std::mem;
use std::pin::Pin;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::task::{Context, Poll};

use super::options::{Options, RareOptions, Site};
use super::parent_link;
#[cfg(feature = "tracing")]
use super::spans::within as within_spans;
use super::state::{Flag, State, identity};
use super::{Form, OwnedScheduler, Task, TaskRef};
use crate::sched::queue::{Deadline, Order, QueueClass};
use crate::sched::{Scheduler, Time};

#[cfg(not(feature = "tracing"))]
#[inline]
fn within_spans(_: &Scheduler, _: Task<'_>, poll: impl FnOnce() -> Poll<()>) -> Poll<()> {
    poll()
}

impl Scheduler {
    /// 1. Queues a new task. The options are used in place, as a copy would cost more than all
    ///    this.
    #[inline]
    pub(super) fn admit(&self, task: Task<'_>, serial: u64, form: Form, options: &mut Options) {
        let priority = options.priority.unwrap_or_else(|| self.spawn_priority());
        let (header, class) = (task.header(), QueueClass::new(priority, Order::Fifo));
        let root = if form == Form::Root { identity::ROOT } else { 0 };
        header.identity.store((serial * identity::SERIAL) | root, Relaxed);
        header.flags.set(form as u8 | priority.level());
        header.class.set(class);
        if options.rare.is_some() || class != self.fast_class.get() {
            return self.admit_slow(task, options.rare.as_mut(), options.site);
        }
        self.live.add_normal();
        self.run_queue.push_normal(task, self.clock.last());
    }

    #[inline(never)]
    fn admit_slow(&self, task: Task<'_>, rare: Option<&mut RareOptions>, site: Option<Site>) {
        let RareOptions { name, deadline, deadline_at, at_front, token } =
            rare.map(mem::take).unwrap_or_default();
        if name.is_some() {
            task.trailer_or_init().name.replace(name);
        }
        if deadline.is_some() || deadline_at.is_some() {
            let deadline =
                Deadline::new(deadline, deadline_at, self.time_of_cause(task, Time::ZERO));
            task.trailer_or_init().deadline.set(deadline);
            task.header().class.set(QueueClass::new(task.priority(), Order::Edf));
        }
        self.note_cause_of_wake(task);
        self.count_live(task);
        if at_front && !task.class().is_edf() {
            self.run_queue.push_at_front(task, self.clock.last());
        } else {
            self.run_queue.push(task, self.clock.last());
        }
        if self.is_observed() {
            self.observer.on_spawn(task, site);
        }
        if let Some(token) = token {
            task.trailer_or_init().cancel_on(task, token);
        }
    }

    /// Counts a task in its class, and makes sure that waking it will need no memory.
    #[inline]
    pub(super) fn count_live(&self, task: Task<'_>) {
        self.live.add(task);
        if task.class().is_edf() {
            self.run_queue.reserve_edf(self.live.with_deadlines());
            if self.is_observed() {
                self.observer.miss_watch.reserve(self.live.with_deadlines());
            }
            task.ask_for_wake_times();
        }
    }

    /// 3 or 6. Every wake ends here, on the owner thread.
    #[inline]
    pub(crate) fn wake(&self, task: Task<'_>) {
        if task.state() == State::Running {
            task.set_state(State::Notified);
        } else if task.state() == State::Blocked {
            if task.class() == self.fast_class.get() {
                self.run_queue.push_normal(task, self.clock.last());
            } else {
                self.wake_slow(task);
            }
        }
    }

    #[inline(never)]
    fn wake_slow(&self, task: Task<'_>) {
        self.note_cause_of_wake(task);
        if task.class().is_edf() {
            task.release_job();
        }
        self.run_queue.push(task, self.clock.last());
        if self.is_observed() {
            self.observer.on_wake(task);
        }
    }

    /// Polls a task that has been taken from the run queue, other than the root.
    #[inline(always)]
    pub(crate) fn run(&self, task: Task<'_>) {
        self.begin_poll(task);
        if self.is_observed() {
            return self.run_observed(task);
        }
        self.after_poll(task, within_spans(self, task, move || task.poll_body()));
    }

    #[cold]
    #[inline(never)]
    fn run_observed(&self, task: Task<'_>) {
        let poll = &mut || within_spans(self, task, move || task.poll_body());
        self.observer.around_poll(task, poll, Self::after_poll);
    }

    /// 2.
    #[inline]
    fn begin_poll(&self, task: Task<'_>) {
        debug_assert!(self.current().is_none_or(|current| current == task), "polls do not nest");
        task.set_state(State::Running);
        self.current.set(Some(task));
    }

    #[inline(always)]
    fn after_poll(&self, task: Task<'_>, polled: Poll<()>) {
        if polled.is_pending() { self.end_poll(task) } else { self.finish(task) }
    }

    /// 4 or 5. Follows a poll that returned `Pending`.
    #[inline]
    fn end_poll(&self, task: Task<'_>) {
        self.current.set(None);
        if task.state() == State::Notified {
            if task.class() == QueueClass::NORMAL {
                self.run_queue.push_normal(task, self.clock.last());
            } else {
                self.requeue_slow(task);
            }
        } else {
            task.set_state(State::Blocked);
            if task.class().is_edf() {
                task.end_job();
            }
        }
    }

    #[inline(never)]
    fn requeue_slow(&self, task: Task<'_>) {
        if task.class().is_edf() {
            task.pause_job();
        }
        self.run_queue.push(task, self.clock.last());
    }

    /// Follows a task's last poll.
    #[inline(always)]
    fn finish(&self, task: Task<'_>) {
        self.current.set(None);
        if task.trailer().is_some() { parent_link::end_with_trailer(task) } else { self.end(task) }
    }

    /// 8 or 10. From here on its `TaskRef`s find nothing, and its join handle resolves.
    #[inline(always)]
    pub(super) fn end(&self, task: Task<'_>) {
        let identity = &task.header().identity;
        self.live.remove(task);
        identity.store(identity.load(Relaxed) | identity::ENDED, Release);
        task.set_state(State::Ended);
        task.retire();
    }

    /// Polls the future of `block_on`, whose turn it is. After its last poll the root stays the
    /// current task, until it is [removed](Self::remove_root).
    #[inline]
    pub(crate) fn run_root<F: Future>(
        &self,
        root: Task<'_>,
        mut future: Pin<&mut F>,
    ) -> Option<F::Output> {
        let mut output = None;
        let mut poll = || {
            within_spans(self, root, || {
                let polled = future.as_mut().poll(&mut Context::from_waker(&root.waker()));
                polled.map(|done| output = Some(done))
            })
        };
        fn after_poll(sched: &Scheduler, root: Task<'_>, polled: Poll<()>) {
            if polled.is_pending() {
                sched.end_poll(root);
            }
        }
        self.begin_poll(root);
        if self.is_observed() {
            self.observer.around_poll(root, &mut poll, after_poll);
        } else {
            after_poll(self, root, poll());
        }
        output
    }

    /// 11. Ends the root task, in whatever state a return or a panic left it.
    pub(crate) fn remove_root(&self) {
        if let Some(root) = self.root.get() {
            self.run_queue.remove(root);
            self.current.set(None);
            self.begin_poll(root);
            root.drop_locals();
            self.root.set(None);
            self.finish(root);
        }
    }

    /// Makes every wake and spawn take the slow path, which records whether it goes back to a
    /// timer. The tasks that are ready already count as other work.
    pub(crate) fn track_timer_wakes(&self, on: bool) {
        let is_slow = on || self.is_observed();
        self.fast_class.set(if is_slow { QueueClass::NONE } else { QueueClass::NORMAL });
        for task in self.run_queue.iter() {
            task.set(Flag::WokenByTimer, false);
        }
    }

    #[inline]
    fn note_cause_of_wake(&self, task: Task<'_>) {
        let by_timer =
            self.timers.firing().is_some() || self.current().is_some_and(Task::is_timer_work);
        task.set(Flag::WokenByTimer, by_timer);
    }

    /// Notes that a time has come which the running task did not have to wait for. What it does
    /// next goes back to a timer, just as if one had woken it.
    #[inline]
    pub(crate) fn note_expiry(&self) {
        if let Some(task) = self.current() {
            task.set(Flag::WokenByTimer, true);
            self.timers.note_fired();
        }
    }

    /// Whether a timer has fired since the last call.
    pub(crate) fn take_has_fired(&self) -> bool {
        self.timers.take_has_fired()
    }

    /// Whether all ready work goes back to timers.
    pub(crate) fn has_only_timer_work(&self) -> bool {
        self.run_queue.iter().all(Task::is_timer_work)
    }
}

impl OwnedScheduler {
    /// Queues the root task. It has no body, and stands for the future of `block_on`.
    pub(crate) fn add_root(&self, site: Site) -> Task<'_> {
        let (root, serial) = self.allocate_root();
        self.admit(root, serial, Form::Root, &mut Options::at(site));
        self.root.set(Some(root));
        root
    }

    /// Each task that has not ended, in no order. This takes as long as the most there have been.
    pub(crate) fn live_tasks(&self) -> impl Iterator<Item = Task<'_>> {
        self.headers().filter(|task| task.state() != State::Ended)
    }

    /// Cancels every task but the root.
    pub(crate) fn cancel_all(&self) {
        for task in self.live_tasks() {
            let _is_root = TaskRef::new(task).cancel();
        }
    }
}
