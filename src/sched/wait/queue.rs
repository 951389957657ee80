//! An intrusive queue of waiters, most urgent first. The nodes live in the waiters' pinned futures.
//!
//! Each priority has a FIFO list, and waiters with a deadline are in one red-black tree, so no
//! operation takes more than logarithmic time. A node is also linked into its task's
//! [`TaskWaiters`], so that it can move when the task's urgency changes.
//!
//! A queue's only waiter can be *lone*: it is just pointed at, and has no node. That is the fast
//! path of a hand-off between two tasks.
//!
//! A queue has two such orders. Waiters join the active one. To notify a crowd in constant time,
//! the two change roles, and the other is then emptied in portions.
//!
//! # Safety
//!
//! A [`Waiter`] is pinned, and leaves the queue when it is dropped. So a pointer to one that is
//! `Lone` or `Queued` is valid. No such pointer leaves this file, and nothing here runs user code
//! while it holds one or borrows a `RefCell`: wakers are returned, for the caller to wake.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell, UnsafeCell};
use std::cmp::Reverse;
use std::marker::PhantomPinned;
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::ptr::NonNull;
use std::rc::Rc;

use intrusive_collections::{KeyAdapter, RBTree, RBTreeLink, UnsafeRef, intrusive_adapter};

use super::permits::Permits;
use crate::sched::{OwnedScheduler, Priority, QueueClass, StoredWaker, Task, TaskRef, Urgency};
use crate::sys;
use crate::util::{Node, PinnedList};

/// With more waiters than about this, each hand-off would miss the cache.
const FITS_IN_CACHE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Idle,
    Lone,
    Queued,
    /// It has left the queue with its permits, and has not been polled since.
    Granted,
    /// As `Granted`, without permits.
    EndedWithoutPermits,
}

/// What a waiter asks for.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) amount: usize,
    pub(super) task: TaskRef,
    /// The class that it had when it began to wait, or last moved.
    pub(super) class: QueueClass,
}

struct Record {
    amount: usize,
    task: Cell<TaskRef>,
    class: Cell<QueueClass>,
    status: Cell<Status>,
    waker: Cell<Option<StoredWaker>>,
    /// `Some` exactly while the status is `Queued`.
    node: UnsafeCell<Option<Node<WaitNode>>>,
}

struct WaitNode {
    /// Changes only while the node is out of the order.
    urgency: Cell<Urgency>,
    /// It has been first before, and so goes in the tree, which puts it ahead of its level's list.
    was_overtaken: bool,
    /// Which of the queue's two orders it is in.
    side: bool,
    tree_link: RBTreeLink,
    /// Keeps the queue alive for the task's sake, even if the future is leaked.
    queue: Rc<WaitQueue>,
    in_task: Node<NonNull<Record>>,
    /// The list that `in_task` is in, which is in a trailer, and a strong reference that keeps that
    /// alive.
    task_list: Cell<Option<(NonNull<TaskWaiters>, OwnedScheduler)>>,
}

intrusive_adapter!(ByUrgency = UnsafeRef<WaitNode>: WaitNode { tree_link => RBTreeLink });

impl KeyAdapter<'_> for ByUrgency {
    type Key = Reverse<Urgency>;

    fn get_key(&self, node: &WaitNode) -> Self::Key {
        Reverse(node.urgency.get())
    }
}

impl Record {
    #[inline]
    fn request(&self) -> Request {
        Request { amount: self.amount, task: self.task.get(), class: self.class.get() }
    }

    #[inline]
    fn node(&self) -> &Node<WaitNode> {
        // SAFETY: only `enqueue` and `dequeue` write the cell, and no reference is kept across
        // them.
        unsafe { &*self.node.get() }.as_ref().expect("a queued waiter has a node")
    }
}

impl WaitNode {
    #[inline]
    fn record(&self) -> &Record {
        // SAFETY: the node is inside that record.
        unsafe { self.in_task.value.as_ref() }
    }

    #[inline]
    fn is_in_tree(&self) -> bool {
        self.urgency.get().class.is_edf() || self.was_overtaken
    }

    /// Returns the strong reference, whose drop could run user code.
    #[inline]
    fn leave_task(&self) -> Option<OwnedScheduler> {
        let (list, scheduler) = self.task_list.take()?;
        // SAFETY: the strong reference keeps the list alive, and `task_list` said that the node is
        // in it.
        unsafe { list.as_ref().0.borrow_mut().remove(NonNull::from(&self.in_task)) };
        Some(scheduler)
    }
}

/// The queued nodes.
struct SortedNodes {
    lists: [PinnedList<WaitNode>; Priority::LEVELS],
    /// A bit for each list that is not empty.
    occupied: u8,
    tree: RBTree<ByUrgency>,
}

impl SortedNodes {
    fn new() -> RefCell<Self> {
        let lists = [PinnedList::EMPTY; Priority::LEVELS];
        RefCell::new(Self { lists, occupied: 0, tree: RBTree::new(ByUrgency::new()) })
    }

    /// The most urgent node, and of those the oldest.
    #[inline]
    fn first(&self) -> Option<&WaitNode> {
        let level = self.occupied.checked_ilog2();
        if !self.tree.is_empty()
            && let Some(node) = self.tree.front().get()
            && Some(u32::from(node.urgency.get().class.priority().level())) >= level
        {
            return Some(node);
        }
        // SAFETY: a node in the order is alive.
        self.lists[level? as usize].first().map(|node| unsafe { &node.as_ref().value })
    }

    /// Puts a node after its equals.
    ///
    /// # Safety
    ///
    /// It is in no order, and stays where it is until it has been removed.
    #[inline]
    unsafe fn insert(&mut self, node: &Node<WaitNode>) {
        let class = node.value.urgency.get().class;
        // SAFETY: the caller's promise.
        unsafe {
            if node.value.is_in_tree() {
                std::hint::cold_path();
                self.tree.insert(UnsafeRef::from_raw(&node.value));
            } else {
                self.lists[usize::from(class.priority().level())].push_back(node.into());
                self.occupied |= 1 << class.priority().level();
            }
        }
    }

    /// # Safety
    ///
    /// `node` is in this order.
    #[inline]
    unsafe fn remove(&mut self, node: &Node<WaitNode>) {
        let class = node.value.urgency.get().class;
        // SAFETY: its urgency still says where `insert` put it.
        unsafe {
            if node.value.is_in_tree() {
                std::hint::cold_path();
                self.tree.cursor_mut_from_ptr(&node.value).remove();
            } else {
                let list = &mut self.lists[usize::from(class.priority().level())];
                if list.remove(node.into()) {
                    self.occupied &= !(1 << class.priority().level());
                }
            }
        }
    }

    /// Starts to fetch what the next two hand-offs will touch, in two stages: the second waiter's
    /// record, and what the first one's record points at.
    #[inline(never)]
    fn prefetch(&self) {
        let level = self.occupied.checked_ilog2().unwrap_or(0);
        let mut nodes = self.lists[level as usize].iter();
        let (Some(first), Some(second)) = (nodes.next(), nodes.next()) else { return };
        let record = second.as_ptr().wrapping_byte_sub(mem::offset_of!(Record, node));
        for offset in [0, size_of::<Record>() / 2, size_of::<Record>() - 1] {
            sys::prefetch(record.wrapping_byte_add(offset).cast());
        }
        // SAFETY: a node in the order is alive.
        let first = unsafe { &first.as_ref().value };
        let task_list = first.task_list.take();
        if let Some((list, _)) = &task_list {
            sys::prefetch(list.as_ptr().cast());
        }
        first.task_list.set(task_list);
        StoredWaker::prefetch(&first.record().waker);
    }
}

pub(super) struct WaitQueue {
    /// `Some` only while no waiter is queued.
    lone: Cell<Option<NonNull<Record>>>,
    /// How many nodes the active order has.
    queued: Cell<usize>,
    active: Cell<bool>,
    orders: [RefCell<SortedNodes>; 2],
    /// A waker that is not a task's has been queued since the queue was last empty.
    has_foreign_wakers: Cell<bool>,
    // These belong to the safe code that owns the queue.
    pub(super) permits: Permits,
    pub(super) donation_link: RBTreeLink,
    pub(super) next_to_grant: Cell<Option<Option<Rc<WaitQueue>>>>,
}

impl WaitQueue {
    pub(super) fn new(permits: Permits) -> Self {
        let (lone, queued, active, has_foreign_wakers, donation_link, next_to_grant) =
            Default::default();
        let orders = [SortedNodes::new(), SortedNodes::new()];
        Self {
            lone,
            queued,
            active,
            orders,
            has_foreign_wakers,
            permits,
            donation_link,
            next_to_grant,
        }
    }

    #[inline]
    fn order(&self, side: bool) -> &RefCell<SortedNodes> {
        &self.orders[usize::from(side)]
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.queued.get()
    }

    pub(super) fn has_foreign_wakers(&self) -> bool {
        self.has_foreign_wakers.get()
    }

    /// Counts every queued waiter as notified, though it has yet to be
    /// [popped](Self::pop_notified). False if some from the last time have not been.
    pub(super) fn mark_all_notified(&self) -> bool {
        let is_free = self.first_notified().is_none();
        if is_free {
            self.active.update(|side| !side);
            self.queued.set(0);
        }
        is_free
    }

    pub(super) fn first_notified(&self) -> Option<Urgency> {
        self.order(!self.active.get()).borrow().first().map(|node| node.urgency.get())
    }

    /// As [`pop_first`](Self::pop_first), for the waiters that count as notified.
    pub(super) fn pop_notified(&self) -> Option<StoredWaker> {
        self.order(!self.active.get()).borrow().prefetch();
        self.pop(!self.active.get(), Status::EndedWithoutPermits)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.lone.get().is_none() && !self.has_queued()
    }

    #[inline]
    pub(super) fn has_queued(&self) -> bool {
        self.queued.get() > 0
    }

    #[inline]
    pub(super) fn lone(&self) -> Option<Request> {
        // SAFETY: a lone waiter is alive.
        self.lone.get().map(|record| unsafe { record.as_ref() }.request())
    }

    /// The first queued waiter.
    #[inline]
    pub(super) fn first(&self) -> Option<(Request, Urgency)> {
        self.order(self.active.get())
            .borrow()
            .first()
            .map(|node| (node.record().request(), node.urgency.get()))
    }

    /// The urgency of the most urgent queued waiter that is not `task`'s.
    pub(super) fn top_urgency_except(&self, task: TaskRef) -> Option<Urgency> {
        let order = self.order(self.active.get()).borrow();
        let is_other = |node: &&WaitNode| node.record().task.get() != task;
        let listed = order.lists.iter().rev().flat_map(PinnedList::iter);
        // SAFETY: a node in the order is alive.
        let listed = listed.map(|node| unsafe { &node.as_ref().value }).find(is_other);
        listed.into_iter().chain(order.tree.iter().find(is_other)).map(|it| it.urgency.get()).max()
    }

    /// Ends the lone waiter's wait as `Granted` or `EndedWithoutPermits`, and returns its waker.
    #[inline]
    pub(super) fn pop_lone(&self, is_granted: bool) -> Option<StoredWaker> {
        // SAFETY: a lone waiter is alive.
        let record = unsafe { self.lone.take()?.as_ref() };
        record.status.set(if is_granted { Status::Granted } else { Status::EndedWithoutPermits });
        record.waker.take()
    }

    /// As [`pop_lone`](Self::pop_lone), for the first queued waiter.
    #[inline]
    pub(super) fn pop_first(&self, is_granted: bool) -> Option<StoredWaker> {
        let status = if is_granted { Status::Granted } else { Status::EndedWithoutPermits };
        let waker = self.pop(self.active.get(), status);
        if self.queued.get() > FITS_IN_CACHE {
            self.order(self.active.get()).borrow().prefetch();
        }
        waker
    }

    #[inline]
    fn pop(&self, side: bool, status: Status) -> Option<StoredWaker> {
        let record = self.order(side).borrow().first()?.in_task.value;
        // SAFETY: the waiter is queued here, and so is alive.
        unsafe {
            let waker = record.as_ref().waker.take();
            self.dequeue(record, status);
            waker
        }
    }

    /// Gives the lone waiter, if there is one, a node like any other.
    #[inline]
    pub(super) fn enqueue_lone(self: &Rc<Self>) {
        if let Some(record) = self.lone.take() {
            std::hint::cold_path();
            // SAFETY: a lone waiter is alive and pinned, and has no node.
            let enqueue =
                |task: Option<Task<'_>>| unsafe { self.enqueue(record.as_ref(), task, false) };
            // SAFETY: as above.
            let task = unsafe { record.as_ref() }.task.get();
            task.with(|task| enqueue(Some(task))).unwrap_or_else(|_| enqueue(None));
        }
    }

    /// # Safety
    ///
    /// `record` is that of a pinned [`Waiter`] of this queue. It has no node, and is not
    /// `self.lone`.
    #[inline]
    unsafe fn enqueue(
        self: &Rc<Self>,
        record: &Record,
        task: Option<Task<'_>>,
        was_overtaken: bool,
    ) {
        let (side, urgency) = (self.active.get(), task.map(Task::urgency).unwrap_or_default());
        let waiters = task.map(|task| &task.trailer_or_init().get_ref().waiters);
        let node = WaitNode {
            urgency: Cell::new(urgency),
            was_overtaken,
            side,
            tree_link: RBTreeLink::new(),
            queue: Rc::clone(self),
            in_task: Node::new(record.into()),
            task_list: Cell::new(waiters.map(NonNull::from).zip(task.map(Task::scheduler_rc))),
        };
        let waker = record.waker.take();
        let is_foreign = waker.as_ref().is_some_and(|waker| !waker.is_task());
        mem::forget(record.waker.replace(waker));
        self.has_foreign_wakers.update(|has| is_foreign || has && self.has_queued());
        record.class.set(urgency.class);
        record.status.set(Status::Queued);
        self.queued.update(|queued| queued + 1);
        // SAFETY: nothing is overwritten. The node is pinned with the record, and `dequeue` takes
        // it out of both lists before it is dropped.
        unsafe {
            record.node.get().write(Some(Node::new(node)));
            self.order(side).borrow_mut().insert(record.node());
            if let Some(waiters) = waiters {
                waiters.0.borrow_mut().push_back(NonNull::from(&record.node().value.in_task));
            }
        }
    }

    /// # Safety
    ///
    /// `record` is queued here. It may be gone when this returns.
    #[inline]
    unsafe fn dequeue(&self, record: NonNull<Record>, status: Status) {
        // SAFETY: the caller's promise. Once it is in neither list, nothing refers to the node. Its
        // `Rc` is not the last, as `self` is borrowed from another.
        let _scheduler = unsafe {
            let record = record.as_ref();
            let side = record.node().value.side;
            self.queued.update(|queued| queued - usize::from(side == self.active.get()));
            self.order(side).borrow_mut().remove(record.node());
            let scheduler = record.node().value.leave_task();
            record.status.set(status);
            *record.node.get() = None;
            scheduler
        };
    }
}

/// A handle to a queue and its permits. `semaphore.rs` has its methods. Clones are the same
/// semaphore.
#[derive(Clone)]
pub(crate) struct RawSemaphore(pub(super) Rc<WaitQueue>);

/// One future's place in a queue.
pub(super) struct Waiter<'a> {
    semaphore: &'a RawSemaphore,
    /// An idle record owns nothing, which saves every wait the tests of its destructor.
    record: ManuallyDrop<Record>,
    _pinned: PhantomPinned,
}

impl<'a> Waiter<'a> {
    #[inline]
    pub(super) fn new(semaphore: &'a RawSemaphore, amount: usize) -> Self {
        let (task, status) = (Cell::new(TaskRef::ENDED), Cell::new(Status::Idle));
        let (class, waker) = (Cell::new(QueueClass::NORMAL), Cell::new(None));
        let record = Record { amount, task, class, status, waker, node: None.into() };
        Self { semaphore, record: ManuallyDrop::new(record), _pinned: PhantomPinned }
    }

    #[inline]
    pub(super) fn semaphore(&self) -> &'a RawSemaphore {
        self.semaphore
    }

    #[inline]
    pub(super) fn status(&self) -> Status {
        self.record.status.get()
    }

    #[inline]
    pub(super) fn request(&self) -> Request {
        self.record.request()
    }

    /// Starts an idle waiter's wait. If it `may_be_lone` and the queue is empty, returns true.
    /// Otherwise the caller must [`enqueue`](Self::enqueue) it.
    #[inline(always)]
    pub(super) fn begin(
        self: Pin<&Self>,
        task: Option<Task<'_>>,
        waker: StoredWaker,
        may_be_lone: bool,
    ) -> bool {
        assert!(self.status() == Status::Idle);
        self.record.task.set(TaskRef::of(task));
        self.record.class.set(task.map_or(QueueClass::NORMAL, Task::class));
        mem::forget(self.record.waker.replace(Some(waker)));
        let is_lone = may_be_lone && self.semaphore.0.is_empty();
        if is_lone {
            self.record.status.set(Status::Lone);
            self.semaphore.0.lone.set(Some(NonNull::from(&*self.record)));
        }
        is_lone
    }

    #[inline]
    pub(super) fn enqueue(self: Pin<&Self>, task: Option<Task<'_>>, was_overtaken: bool) {
        self.semaphore.0.enqueue_lone();
        assert!(self.status() == Status::Idle);
        // SAFETY: it is pinned, and an idle record has no node and is not the lone one.
        unsafe { self.semaphore.0.enqueue(&self.record, task, was_overtaken) };
    }

    /// Swaps the waker. The caller drops the old one.
    pub(super) fn replace_waker(&self, waker: Option<StoredWaker>) -> Option<StoredWaker> {
        if waker.as_ref().is_some_and(|waker| !waker.is_task()) {
            self.semaphore.0.has_foreign_wakers.set(true);
        }
        self.record.waker.replace(waker)
    }

    /// Whether it counts as notified, and has yet to be popped.
    pub(super) fn is_notified(&self) -> bool {
        self.status() == Status::Queued
            && self.record.node().value.side != self.semaphore.0.active.get()
    }

    /// If the wait is over, makes the waiter idle, and says whether it was granted its permits.
    #[inline]
    pub(super) fn take_result(&self) -> Option<bool> {
        matches!(self.status(), Status::Granted | Status::EndedWithoutPermits)
            .then(|| self.record.status.replace(Status::Idle) == Status::Granted)
    }

    /// Makes the waiter idle, and returns the status that it had.
    #[cold]
    pub(super) fn leave(&self) -> Status {
        let status = self.record.status.replace(Status::Idle);
        match status {
            Status::Lone => self.semaphore.0.lone.set(None),
            // SAFETY: the status said so.
            Status::Queued => unsafe {
                self.semaphore.0.dequeue((&*self.record).into(), Status::Idle)
            },
            Status::Idle | Status::Granted | Status::EndedWithoutPermits => {}
        }
        status
    }
}

impl Drop for Waiter<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.status() != Status::Idle {
            self.leave();
        }
    }
}

/// One task's queued waiters.
pub(in crate::sched) struct TaskWaiters(RefCell<PinnedList<NonNull<Record>>>);

impl Default for TaskWaiters {
    fn default() -> Self {
        Self(RefCell::new(PinnedList::EMPTY))
    }
}

impl TaskWaiters {
    pub(in crate::sched) fn is_empty(&self) -> bool {
        self.0.borrow().first().is_none()
    }

    /// The queue of each waiter.
    pub(super) fn queues(&self) -> impl Iterator<Item = Rc<WaitQueue>> {
        self.rotate(None)
    }

    /// Moves each waiter to where `urgency` belongs, and gives the queues in which one has moved.
    pub(super) fn reposition(&self, urgency: Urgency) -> impl Iterator<Item = Rc<WaitQueue>> {
        self.rotate(Some(urgency))
    }

    /// Rotates the list rather than borrowing it, so the caller may do anything between two items.
    fn rotate(&self, urgency: Option<Urgency>) -> impl Iterator<Item = Rc<WaitQueue>> {
        let len = self.0.borrow().iter().count();
        (0..len).filter_map(move |_| {
            let mut list = self.0.borrow_mut();
            let first = list.first()?;
            // SAFETY: a node in this list is alive, and is in the order of its own queue. It goes
            // straight back into both.
            unsafe {
                list.remove(first);
                list.push_back(first);
                let node = first.as_ref().value.as_ref().node();
                if let Some(urgency) = urgency {
                    if node.value.urgency.get() == urgency {
                        return None;
                    }
                    let mut order = node.value.queue.order(node.value.side).borrow_mut();
                    order.remove(node);
                    node.value.urgency.set(urgency);
                    node.value.record().class.set(urgency.class);
                    order.insert(node);
                }
                Some(Rc::clone(&node.value.queue))
            }
        })
    }

    /// Lets go of the waiters that outlive their task. They stay in their queues.
    pub(in crate::sched) fn detach_all(&self) {
        while let Some(first) = { self.0.borrow().first() } {
            // SAFETY: a node in this list is alive.
            unsafe { first.as_ref().value.as_ref() }.node().value.leave_task();
        }
    }
}
