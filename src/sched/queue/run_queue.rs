//! The ready tasks: an intrusive list for each class, and a bitmap of the lists that are not empty.
//!
//! Every list is in order of arrival, so its head has waited longest, which the starvation guard
//! needs. A FIFO class runs its head next, a LIFO class its tail, and an EDF class whichever task
//! tops the EDF heap.

use std::cell::{Cell, RefCell};
use std::{io, iter};

use fastrand::Rng;

use super::class::{ClassSet, Order, QueueClass, Urgency};
use super::edf_heap::EdfHeap;
use crate::sched::task::{State, TaskLink, TaskPtr};
use crate::sched::time::STAMP_BITS;
use crate::sched::{Priority, Task, TaskRef, Time};
use crate::util::{Link, LinkedList};

/// A shuffled task overtakes at most this many, so that queueing takes bounded time.
const SHUFFLE_DEPTH: usize = 256;

#[derive(Default)]
pub(in crate::sched) struct RunQueue {
    lists: [TaskList; QueueClass::COUNT],
    occupied: Cell<ClassSet>,
    /// The length is their difference. One counter would make each push wait for the last pop's
    /// store.
    pushes: Cell<usize>,
    pops: Cell<usize>,
    edf: RefCell<EdfHeap<TaskPtr>>,
    shuffle: RefCell<Option<Rng>>,
}

/// A place in each priority's FIFO list: after a task, or at the front.
pub(in crate::sched) type Tails = [Option<TaskRef>; Priority::LEVELS];

#[derive(Default)]
struct TaskList {
    head: TaskLink,
    tail: TaskLink,
}

impl TaskList {
    #[inline]
    fn resolve<'a>(&'a self, link: Link<Task<'a>>) -> &'a TaskLink {
        match link {
            Link::Head => &self.head,
            Link::Tail => &self.tail,
            Link::Prev(task) => task.prev_link(),
            Link::Next(task) => task.next_link(),
        }
    }
}

impl<'a> LinkedList for &'a TaskList {
    type Node = Task<'a>;

    #[inline]
    fn link(&self, link: Link<Task<'a>>) -> Option<Task<'a>> {
        self.resolve(link).get()
    }

    #[inline]
    fn set_link(&mut self, link: Link<Task<'a>>, to: Option<Task<'a>>) {
        self.resolve(link).set(to);
    }
}

/// Truncates a time to a header's `ready_since`, which wraps, in units of about a millisecond.
#[inline]
fn stamp(time: Time) -> u16 {
    (time.as_nanos() >> STAMP_BITS) as u16
}

fn is_in_fifo_list(task: Task<'_>, level: usize) -> bool {
    usize::from(task.priority().level()) == level
        && task.state() == if task.class().is_edf() { State::ReadyOverdue } else { State::Ready }
}

fn heap_key(task: Task<'_>) -> &Cell<usize> {
    &task.trailer().expect("a task with a deadline has a trailer").heap_key
}

impl RunQueue {
    pub(in crate::sched) const BYTES_PER_TASK: usize = EdfHeap::<TaskPtr>::BYTES_PER_ITEM;

    /// The classes that have a ready task.
    #[inline]
    pub(in crate::sched) fn classes(&self) -> ClassSet {
        self.occupied.get()
    }

    pub(in crate::sched) fn len(&self) -> usize {
        self.pushes.get().wrapping_sub(self.pops.get())
    }

    pub(in crate::sched) fn iter(&self) -> impl Iterator<Item = Task<'_>> {
        self.classes()
            .iter()
            .map(|class| self.list(class))
            .flat_map(|list| iter::successors(list.head.get(), move |&task| list.next(task)))
    }

    #[inline]
    pub(in crate::sched) fn push(&self, task: Task<'_>, now: Time) {
        if task.class() == QueueClass::NORMAL {
            self.push_normal(task, now);
        } else {
            self.push_slow(task, now);
        }
    }

    /// As [`push`](Self::push), for a task that is known to be of the normal class.
    #[inline]
    pub(in crate::sched) fn push_normal(&self, task: Task<'_>, now: Time) {
        task.set_state(State::Ready);
        self.link(QueueClass::NORMAL, task, now);
    }

    #[inline(never)]
    fn push_slow(&self, task: Task<'_>, now: Time) {
        let Urgency { class, due } = task.urgency();
        if class.is_edf() && due == Time::NEVER && task.deadline().is_overdue() {
            task.set_state(State::ReadyOverdue);
            return self.link(QueueClass::fifo_of(class.priority()), task, now);
        }
        task.set_state(State::Ready);
        self.link(class, task, now);
        if class.is_edf() {
            heap_key(task).set(self.edf.borrow_mut().push(task.remote(), class.priority(), due));
        }
    }

    pub(in crate::sched) fn push_at_front(&self, task: Task<'_>, now: Time) {
        task.set_state(State::ReadyAtFront);
        self.link(QueueClass::new(task.priority(), Order::Lifo), task, now);
    }

    /// Takes the next task of the top class. The caller must poll it.
    #[inline]
    pub(in crate::sched) fn pop(&self, top: QueueClass) -> Task<'_> {
        if !top.is(Order::Fifo) {
            return self.pop_slow(top);
        }
        let task = self.peek(top);
        self.unlink(top, task);
        task
    }

    #[inline(never)]
    fn pop_slow(&self, top: QueueClass) -> Task<'_> {
        let task = self.peek(top);
        self.remove(task);
        task
    }

    /// Takes `task` out of the queue, and says whether it was there. The caller must push or poll
    /// it.
    pub(in crate::sched) fn remove(&self, task: Task<'_>) -> bool {
        let class = match task.state() {
            State::Ready => task.class(),
            State::ReadyAtFront => QueueClass::new(task.priority(), Order::Lifo),
            State::ReadyOverdue => QueueClass::fifo_of(task.priority()),
            _ => return false,
        };
        self.unlink(class, task);
        if class.is_edf() {
            self.edf.borrow_mut().remove(heap_key(task).get());
        }
        true
    }

    pub(in crate::sched) fn shuffle_by(&self, seed: Option<u64>) {
        self.shuffle.replace(seed.map(Rng::with_seed));
    }

    /// If there is a seed, moves a task that was just pushed to a random place among its equals.
    pub(in crate::sched) fn shuffle_in(&self, task: Task<'_>) {
        let mut shuffle = self.shuffle.borrow_mut();
        let Some(rng) = shuffle.as_mut().filter(|_| task.state() == State::Ready) else { return };
        if task.class().is_edf() {
            return self.edf.borrow_mut().break_ties_by(heap_key(task).get(), rng.u64(..));
        }
        let mut list = self.list(task.class());
        let places = || iter::successors(Some(task), |&task| list.prev(task)).take(SHUFFLE_DEPTH);
        let overtaken = places().nth(rng.u32(..places().count() as u32) as usize);
        if let Some(next) = overtaken.filter(|&next| next != task) {
            list.remove(task);
            list.insert_before(next, task);
        }
    }

    /// Makes sure that queueing this many tasks with deadlines needs no memory.
    pub(in crate::sched) fn reserve_edf(&self, tasks: usize) {
        self.edf.borrow_mut().reserve(tasks);
    }

    /// Allocates and touches all that queueing this many tasks can need.
    pub(in crate::sched) fn preallocate(&self, tasks: usize) -> io::Result<()> {
        self.edf.borrow_mut().preallocate(tasks)
    }

    /// Whether a ready task is more urgent than `task`.
    #[inline]
    pub(in crate::sched) fn outranks(&self, task: Task<'_>) -> bool {
        self.classes().may_outrank(task.class())
            && (self.classes().top() != Some(task.class()) || self.has_earlier_deadline(task))
    }

    fn has_earlier_deadline(&self, task: Task<'_>) -> bool {
        self.peek(task.class()).effective_due() < task.effective_due()
    }

    /// The task that has waited longest, of the classes that are `passed_over`. One of the top
    /// class counts only if it has waited as long as the task that is to run next.
    pub(super) fn longest_waiting(
        &self,
        now: Time,
        passed_over: impl Fn(QueueClass) -> bool,
    ) -> Option<Task<'_>> {
        let age = |task: &Task<'_>| stamp(now).wrapping_sub(task.ready_since().get());
        let top = self.classes().top()?;
        let next = self.peek(top);
        let heads = self.classes().iter().filter(|&class| passed_over(class)).filter_map(|class| {
            let head = self.list(class).head.get()?;
            (class != top || head != next && age(&head) >= age(&next)).then_some(head)
        });
        heads.max_by_key(age)
    }

    /// The last task of each priority's FIFO list.
    pub(in crate::sched) fn tails(&self) -> Tails {
        std::array::from_fn(|level| self.fifo_list(level).tail.get().map(TaskRef::new))
    }

    /// Moves the tasks that have been queued `since` to directly after `places`, which then move on
    /// to the last of them. So tasks whose wakes were deferred run in the order in which they were
    /// woken.
    pub(in crate::sched) fn move_arrivals(&self, since: Tails, places: &mut Tails) {
        for (level, (since, place)) in since.into_iter().zip(places).enumerate() {
            let mut list = self.fifo_list(level);
            let Some(tail) = list.tail.get() else { continue };
            // The task after `task`, unless that has left the list.
            let after = |task: Option<TaskRef>| match task {
                None => list.head.get(),
                Some(task) => {
                    list.next(task.beside(tail).filter(|&it| is_in_fifo_list(it, level))?)
                }
            };
            if let (Some(first), Some(overtaken)) = (after(since), after(*place)) {
                let mut next = Some(first).filter(|&first| first != overtaken);
                while let Some(task) = next.filter(|&task| task != overtaken) {
                    next = list.next(task);
                    list.remove(task);
                    list.insert_before(overtaken, task);
                }
                *place = Some(TaskRef::new(tail));
            }
        }
    }

    fn fifo_list(&self, level: usize) -> &TaskList {
        self.list(QueueClass::fifo_of(Priority::from_bits(level as u8)))
    }

    #[inline]
    fn list(&self, class: QueueClass) -> &TaskList {
        &self.lists[class.index()]
    }

    #[inline]
    pub(in crate::sched) fn peek(&self, top: QueueClass) -> Task<'_> {
        let list = self.list(top);
        let next = if top.is(Order::Fifo) {
            list.head.get()
        } else if top.is(Order::Lifo) {
            list.tail.get()
        } else {
            list.head.get().and_then(|head| self.edf.borrow().first()?.beside(head))
        };
        next.expect("the top class has a task")
    }

    #[inline]
    fn link(&self, class: QueueClass, task: Task<'_>, now: Time) {
        debug_assert!(std::ptr::eq(&task.scheduler().run_queue, self));
        task.ready_since().set(stamp(now));
        if self.list(class).push_back(task) {
            self.occupied.update(|classes| classes.with(class));
        }
        self.pushes.update(|pushes| pushes.wrapping_add(1));
    }

    #[inline]
    fn unlink(&self, class: QueueClass, task: Task<'_>) {
        debug_assert!(self.classes().with(class) == self.classes());
        if self.list(class).remove(task) {
            self.occupied.update(|classes| classes.without(class));
        }
        self.pops.update(|pops| pops.wrapping_add(1));
    }
}
