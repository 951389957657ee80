//! A task's way through its states: admitted, woken, polled, finished.

use std::borrow::Cow;
use std::mem;
use std::pin::Pin;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use super::header::{Flag, State, Task, identity};
use super::lane::{ClassSet, Order, QueueClass};
use super::{
    CancelToken, Deadline, Form, OwnedScheduler, Phase, Priority, Scheduler, Site, TaskRef, Time,
};

/// What a task is spawned with.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// `None` inherits the spawning task's.
    pub(crate) priority: Option<Priority>,
    pub(crate) site: Option<Site>,
    /// One test tells a spawn that it has none of these.
    rare: Option<RareOptions>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RareOptions {
    pub(crate) name: Option<Cow<'static, str>>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) deadline_at: Option<Time>,
    pub(crate) at_front: bool,
    pub(crate) token: Option<CancelToken>,
}

impl Options {
    pub(crate) fn has_rare(&self) -> bool {
        self.rare.is_some()
    }

    #[inline]
    pub(crate) fn rare(&mut self) -> &mut RareOptions {
        self.rare.get_or_insert_default()
    }
}

impl Scheduler {
    /// The task being polled.
    #[inline]
    pub(crate) fn current(&self) -> Option<Task> {
        self.current.get()
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase.get()
    }

    pub(crate) fn set_phase(&self, phase: Phase) {
        self.phase.set(phase);
    }

    /// The priority that a task spawned now would inherit.
    #[inline]
    pub(crate) fn inherited_priority(&self) -> Priority {
        self.current().map(|parent| parent.base_priority.get()).unwrap_or_default()
    }

    /// Queues a new task. The options are used in place, as copying them would cost more than this.
    #[inline(always)]
    pub(super) fn admit(&self, task: Task, options: &mut Options) {
        let priority = options.priority.unwrap_or_else(|| self.inherited_priority());
        let lane = QueueClass::new(priority, Order::Fifo);
        task.base_priority.set(priority);
        task.lane.set(lane);
        if let Some(rare) = &mut options.rare {
            return self.admit_with(task, rare, options.site);
        }
        if lane != self.plain_lane.get() {
            return self.admit_ranked(task, options.site);
        }
        self.census.all.add(QueueClass::NORMAL);
        self.ready.push_normal(task, self.clock.last());
    }

    #[inline(never)]
    fn admit_ranked(&self, task: Task, site: Option<Site>) {
        self.note_cause(task);
        self.census.all.add(task.lane.get());
        self.ready.push(task, self.clock.last());
        if self.is_observed() {
            self.observe_spawn(task, site);
        }
    }

    #[inline(never)]
    fn admit_with(&self, task: Task, options: &mut RareOptions, site: Option<Site>) {
        let RareOptions { name, deadline, deadline_at, at_front, token } = mem::take(options);
        self.note_cause(task);
        let extras = || self.slots.extras_of(task);
        if name.is_some() {
            extras().name.replace(name);
        }
        let has_deadline = deadline.is_some() || deadline_at.is_some();
        if has_deadline {
            extras().deadline.set(Deadline::new(deadline, deadline_at, self.clock.now()));
            task.lane.set(QueueClass::new(task.priority(), Order::EarliestDeadline));
        }
        self.enrol(task);
        if at_front && !has_deadline {
            self.ready.push_at_front(task, self.clock.last());
        } else {
            self.ready.push(task, self.clock.last());
        }
        if self.is_observed() {
            self.observe_spawn(task, site);
        }
        if let Some(token) = token {
            token.bind(TaskRef::new(task), Pin::static_ref(&extras().token_entry));
            extras().token.set(Some(token));
        }
    }

    #[inline(always)]
    pub(crate) fn wake(&self, task: Task) {
        if task.state.get() == State::Running {
            task.state.set(State::Woken);
        } else if task.state.get() == State::Blocked {
            self.unblock(task);
        }
    }

    #[inline(always)]
    fn unblock(&self, task: Task) {
        if task.lane.get() == self.plain_lane.get() {
            self.ready.push_normal(task, self.clock.last());
        } else {
            self.unblock_ranked(task);
        }
    }

    #[inline(never)]
    fn unblock_ranked(&self, task: Task) {
        self.note_cause(task);
        if task.lane.get().is(Order::EarliestDeadline) {
            self.release_job(task);
        } else {
            self.ready.push(task, self.clock.last());
        }
        if self.is_observed() {
            self.observe_wake(task);
        }
    }

    /// Has every wake and spawn take the slow path, which records whether a timer caused it. The
    /// tasks that are ready already count as other work.
    pub(crate) fn track_timer_wakes(&self, on: bool) {
        self.plain_lane.set(if on || self.is_observed() {
            QueueClass::NONE
        } else {
            QueueClass::NORMAL
        });
        for task in self.ready.iter() {
            task.set(Flag::WokenByTimer, false);
        }
    }

    fn note_cause(&self, task: Task) {
        let by_timer = self.firing.get().is_some();
        self.timer_has_woken.set(self.timer_has_woken.get() || by_timer);
        let by_timers_task = self.current().is_some_and(|task| task.has(Flag::WokenByTimer));
        task.set(Flag::WokenByTimer, by_timer || by_timers_task);
    }

    /// Whether a timer has woken a task since the last call, and all ready work goes back to timers.
    pub(crate) fn only_timers_make_work(&self) -> bool {
        self.timer_has_woken.take() && self.ready.iter().all(|task| task.has(Flag::WokenByTimer))
    }

    /// Takes the next task of the [`top`](Self::top) lane. The caller must then poll it.
    #[inline]
    pub(crate) fn pop(&self, lane: QueueClass) -> Task {
        self.ready.pop(lane)
    }

    /// The short way for a program that uses no priorities: with the lane a constant, the next
    /// task's address does not wait for any arithmetic.
    #[inline(always)]
    pub(crate) fn pop_if_all_normal(&self) -> Option<Task> {
        let is_all_normal =
            self.ready.lanes() == ClassSet::NORMAL && self.census.all.lanes() == ClassSet::NORMAL;
        is_all_normal.then(
            #[inline(always)]
            || self.ready.pop(QueueClass::NORMAL),
        )
    }

    #[inline]
    pub(super) fn begin_poll(&self, task: Task) {
        task.state.set(State::Running);
        self.current.set(Some(task));
    }

    /// Follows a poll that returned `Pending`.
    #[inline(always)]
    pub(super) fn end_poll(&self, task: Task) {
        self.current.set(None);
        if task.state.get() == State::Woken {
            self.ready.push(task, self.clock.last());
        } else {
            task.state.set(State::Blocked);
            if task.lane.get().is(Order::EarliestDeadline) {
                self.end_job(task);
            }
        }
    }

    /// Follows a task's last poll.
    #[inline(always)]
    pub(super) fn finish(&self, task: Task) {
        self.current.set(None);
        if task.extras.get().is_some() { self.end_with_extras(task) } else { self.end(task) }
    }

    #[inline(always)]
    pub(super) fn end(&self, task: Task) {
        self.census.remove(task);
        task.identity.store(task.identity.load(Relaxed) | identity::ENDED, Release);
        if task.has(Flag::Joinable) {
            task.state.set(State::Done);
            if let Some(joiner) = task.extras.take_joiner() {
                joiner.tell();
            }
        } else {
            Self::release(task);
        }
    }

    /// Removes the root's slot, in whatever state a return or a panic left it.
    pub(crate) fn remove_root(&self) {
        if let Some(root) = self.root.get() {
            self.ready.remove(root);
            self.begin_poll(root);
            root.drop_locals();
            self.root.set(None);
            self.finish(root);
        }
    }
}

impl OwnedScheduler {
    /// Queues a slot with no body, which stands for the future of `block_on`.
    pub(crate) fn add_root(&self, site: Site) -> Task {
        let root = self.slots.take(self.leaked());
        root.identity.store(root.identity.load(Relaxed) | identity::ROOT, Relaxed);
        root.flags.set(Form::Root as u8);
        self.admit(root, &mut Options { site: Some(site), ..Options::default() });
        self.root.set(Some(root));
        root
    }
}
