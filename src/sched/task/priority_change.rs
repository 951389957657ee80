//! Who outranks whom, and changes to a living task's priority and deadline.

use super::header::{Flag, State, Task};
use super::lane::{Order, QueueClass};
use super::{Deadline, Priority, Scheduler, TaskRef};

impl Scheduler {
    /// The lane of the most urgent ready task.
    #[inline]
    pub(crate) fn top(&self) -> Option<QueueClass> {
        self.ready.lanes().top()
    }

    /// Whether some living task could outrank a task of `lane`. If `lane` is the top one, such a
    /// task is blocked, and its wake-up is worth looking for.
    #[inline]
    pub(crate) fn may_be_outranked(&self, lane: QueueClass) -> bool {
        self.census.all.lanes().may_outrank(lane)
    }

    /// As [`may_be_outranked`](Self::may_be_outranked), by a task that uses descriptors.
    #[inline]
    pub(crate) fn io_may_outrank(&self, lane: QueueClass) -> bool {
        self.census.using_io.lanes().may_outrank(lane)
    }

    /// The running task's lane.
    #[inline]
    pub(crate) fn current_class(&self) -> Option<QueueClass> {
        self.current().map(|task| task.lane.get())
    }

    /// Whether a ready task is more urgent than the running one.
    #[inline]
    pub(crate) fn is_outranked(&self) -> bool {
        self.current().is_some_and(|task| {
            self.ready.lanes().may_outrank(task.lane.get())
                && (self.top() != Some(task.lane.get()) || self.ready.has_earlier_deadline(task))
        })
    }

    /// TaskDetails that the running task waits for a descriptor.
    #[inline]
    pub(crate) fn note_io_wait(&self) {
        if let Some(task) = self.current()
            && !task.has(Flag::UsesIo)
        {
            task.set(Flag::UsesIo, true);
            self.census.using_io.add(task.lane.get());
        }
    }

    /// Counts a task in its lane, and makes sure that waking it will need no memory.
    #[inline]
    pub(super) fn enrol(&self, task: Task) {
        self.census.add(task);
        if task.lane.get().is(Order::EarliestDeadline) {
            self.ready.reserve_deadlines(self.census.with_deadlines());
        }
    }

    pub(super) fn set_priority(&self, task: Task, priority: Priority) {
        if task.base_priority.replace(priority) != priority {
            self.update_priority(task);
        }
    }

    /// Puts every task in the same lane, where a round gives each one turn.
    pub(crate) fn level_all(&self) {
        self.ready.shuffle_by(None);
        self.slots.for_each_live(|task| {
            if task.deadline().is_set() {
                self.edit_deadline(task, |deadline| *deadline = Deadline::default());
            }
            self.set_priority(task, Priority::LOWEST);
        });
    }

    /// Edits the deadline of a task that has not ended.
    pub(crate) fn edit_deadline(&self, task: Task, edit: impl FnOnce(&mut Deadline)) {
        self.edit_job(task, edit);
        self.update_priority(task);
    }

    /// Moves a task, and its claims, to where they belong now. This may run wakers.
    pub(super) fn update_priority(&self, task: Task) {
        if let Some(lock) = self.fast_path_lock.take() {
            let same = TaskRef::new(task);
            lock.formalise();
            // That can run a foreign waker, which may end the task, and the tenancy with it.
            if same.local().is_err() {
                return;
            }
        }
        let extras = task.extras.get();
        let own = task.base_priority.get();
        let lent = extras.and_then(|extras| extras.loans.review(own)).map(|loan| loan.lane);
        let has_deadline =
            task.deadline().is_set() || lent.is_some_and(|lane| lane.is(Order::EarliestDeadline));
        let order = if has_deadline { Order::EarliestDeadline } else { Order::Fifo };
        let lane = QueueClass::new(lent.map_or(own, QueueClass::priority), order);
        if lane == task.lane.get() && !has_deadline {
            return;
        }

        let was_ready = self.ready.remove(task);
        self.census.remove(task);
        let was = task.lane.replace(lane);
        self.enrol(task);
        // A poll moves a promoted sleeper's timers to the wheel of its new band.
        if was_ready || lane > was && task.state.get() == State::Blocked {
            self.ready.push(task, self.clock.last());
            match self.is_observed() {
                true if was_ready => self.observe_queueing(task),
                true => self.observe_wake(task),
                false => {}
            }
        }
        if extras.is_some_and(|extras| !extras.claims.is_empty()) {
            task.reorder_claims();
        }
    }

    /// Wakes a task that has a deadline.
    #[inline(never)]
    pub(super) fn release_job(&self, task: Task) {
        debug_assert_eq!(task.state.get(), State::Blocked);
        let release = self.firing.get().unwrap_or_else(|| self.clock.now());
        self.edit_job(task, |deadline| deadline.on_wake(release));
        self.ready.push(task, self.clock.last());
    }

    #[inline(never)]
    pub(super) fn end_job(&self, task: Task) {
        self.edit_job(task, |deadline| deadline.on_wait(self.clock.now()));
    }

    /// Edits a deadline without moving the task, so a ready task's due time must stay the same.
    pub(super) fn edit_job(&self, task: Task, edit: impl FnOnce(&mut Deadline)) {
        let mut deadline = task.deadline();
        edit(&mut deadline);
        let job = self.slots.extras_of(task).deadline.replace(deadline);
        if deadline.misses() > job.misses() {
            self.observe_misses(task, job, deadline.misses() - job.misses());
        }
    }
}
