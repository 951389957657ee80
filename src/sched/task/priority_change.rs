//! Changes to a living task's priority and deadline, and the jobs that its deadline applies to.

use super::state::{Flag, State};
use super::{OwnedScheduler, Task};
use crate::sched::queue::{Deadline, Order, QueueClass, Urgency};
use crate::sched::{Priority, wait};

impl Task<'_> {
    pub(super) fn set_priority(self, priority: Priority) {
        if self.base_priority() != priority {
            self.set_base_priority(priority);
            self.update_priority();
        }
    }

    /// Edits the deadline of a task that has not ended, and requeues the task to match.
    pub(crate) fn edit_deadline(self, edit: impl FnOnce(&mut Deadline)) {
        self.edit_job(edit);
        self.update_priority();
    }

    /// Recomputes the task's effective priority and deadline, from its own and from those that are
    /// donated to it. Then moves it in the run queue, and in every wait queue that it is in.
    ///
    /// That can let another waiter take permits, so this may run wakers.
    pub(in crate::sched) fn update_priority(self) {
        let (sched, same_task) = (self.scheduler(), super::TaskRef::new(self));
        sched.lone_waiter_mutex.leave_fast_path();
        // A foreign waker may have ended the task.
        if !same_task.is_alive() {
            return;
        }
        let (trailer, own) = (self.trailer(), self.base_priority());
        let donated = trailer.and_then(|trailer| trailer.donations.update_effective(own));
        let has_deadline = self.deadline().is_set() || donated.is_some_and(|it| it.class.is_edf());
        let class = QueueClass::new(
            donated.map_or(own, |urgency| urgency.class.priority()),
            if has_deadline { Order::Edf } else { Order::Fifo },
        );
        if class == self.class() && !has_deadline {
            return;
        }

        let was_ready = sched.run_queue.remove(self);
        sched.live.remove(self);
        let old_class = self.header().class.replace(class);
        sched.count_live(self);
        // A blocked task that rises gets a spurious poll, in which its timers move to the wheel of
        // its new class. Otherwise they would still fire at its old priority.
        let is_lender = trailer.is_some_and(|trailer| trailer.donations.is_lender.get());
        let needs_poll = class > old_class || class < old_class && is_lender;
        if was_ready || needs_poll && self.state() == State::Blocked {
            sched.run_queue.push(self, sched.clock.last());
            match sched.is_observed() {
                true if was_ready => sched.observer.on_queued(self),
                true => sched.observer.on_wake(self),
                false => {}
            }
        }
        if trailer.is_some_and(|trailer| !trailer.waiters.is_empty()) {
            wait::reorder_waiters(self);
        }
    }

    /// Replaces a donation that does not come through a mutex. This may run wakers.
    pub(super) fn replace_donation(self, old: Option<Urgency>, new: Option<Urgency>) {
        self.trailer_or_init().donations.replace_counted(old, new);
        self.update_priority();
    }

    /// The urgency that the task is to lend. From now on it is polled whenever its priority
    /// changes.
    pub(crate) fn urgency_to_lend(self) -> Urgency {
        self.trailer_or_init().donations.is_lender.set(true);
        self.urgency()
    }

    /// Makes a cancelled task as urgent as `waiter`, which waits for its end, for the rest of its
    /// life. A task that is not cancelled inherits nothing, as a supervisor must not lift its
    /// children.
    #[inline]
    pub(in crate::sched) fn inherit_if_cancelled(self, waiter: Task<'_>) {
        if self.is_cancelled() && waiter.urgency() > self.urgency() && self.state() != State::Ended
        {
            self.replace_donation(None, Some(waiter.urgency()));
        }
    }

    /// Notes that the task waits for a descriptor, so that the loop polls for I/O on its behalf.
    #[inline]
    pub(crate) fn note_io_wait(self) {
        if !self.has(Flag::UsesIo) {
            self.set(Flag::UsesIo, true);
            self.scheduler().live.add_io_user(self);
        }
    }

    /// Begins a job, as the task is woken. It is released when the wake-up was caused.
    #[inline(never)]
    pub(super) fn release_job(self) {
        let sched = self.scheduler();
        self.edit_job(|job| job.on_wake(sched.time_of_cause(self, job.waits_since())));
    }

    #[inline(never)]
    pub(super) fn end_job(self) {
        self.edit_job(|deadline| deadline.on_wait(self.scheduler().clock.now()));
    }

    /// Comes before the task is queued again after a yield.
    #[inline(never)]
    pub(super) fn pause_job(self) {
        let now = self.scheduler().clock.last();
        if self.deadline().turns_overdue(now) {
            self.edit_job(|deadline| deadline.on_yield(now));
        }
    }

    /// Edits the deadline without requeueing, so a ready task's due time must stay the same.
    pub(in crate::sched) fn edit_job(self, edit: impl FnOnce(&mut Deadline)) {
        let mut deadline = self.deadline();
        edit(&mut deadline);
        let job = self.trailer_or_init().deadline.replace(deadline);
        let observer = &self.scheduler().observer;
        if observer.is_set() {
            observer.miss_watch.set(self, deadline.next_miss());
            if deadline.misses() > job.misses() {
                observer.on_misses(self, job, deadline.misses() - job.misses());
            }
        }
    }
}

impl OwnedScheduler {
    /// Puts every task in the same FIFO list, so that one round polls each of them once.
    pub(crate) fn flatten_priorities(&self) {
        self.run_queue.shuffle_by(None);
        for task in self.live_tasks() {
            if task.deadline().is_set() {
                task.edit_deadline(|deadline| *deadline = Deadline::default());
            }
            task.set_priority(Priority::LOWEST);
        }
    }
}
