//! Tasks that are waited for, and cancelled, together.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use slab::Slab;

use super::{Builder, Failure, Failures, JoinError, JoinHandle, SpawnError, TaskRef};
use crate::driver::{self, Driver, coop};
use crate::sched::{CHILDREN, GroupState, Task};

/// Owns tasks of any form that have the same output type.
///
/// Dropping a group cancels its tasks, and the task that dropped it does not end until they have.
/// So when a parent is cancelled, its handle resolves only after all its descendants are gone.
///
/// ```
/// use onbeat::task::Group;
///
/// # onbeat::Runtime::new()?.block_on(async {
/// let mut squares = Group::bounded(2);
/// for number in 1..=4 {
///     squares.room().await;
///     squares.spawn(async move { std::io::Result::Ok(number * number) })?;
/// }
/// assert_eq!(squares.try_join_all().await?, [1, 4, 9, 16]);
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
///
/// # Cancel safety
///
/// Every wait here takes its results out only in the poll that returns them. If it is cancelled,
/// they all stay in the group.
#[doc(alias = "JoinSet")]
pub struct Group<T> {
    /// With the order in which they were spawned.
    members: Slab<(u64, JoinHandle<T>)>,
    state: Rc<GroupState>,
    spawned: u64,
    limit: usize,
}

impl<T> Group<T> {
    /// An empty group with no limit.
    pub fn new() -> Self {
        Self { members: Slab::new(), state: Rc::default(), spawned: 0, limit: usize::MAX }
    }

    /// An empty group in which at most `limit` tasks run at once. As long as results are taken as
    /// they come, so that it holds no more than that, it allocates nothing after this call.
    ///
    /// # Panics
    ///
    /// If `limit` is zero.
    #[track_caller]
    pub fn bounded(limit: usize) -> Self {
        /// A limit beyond this is not worth its memory in advance.
        const MAX_RESERVED: usize = 1 << 20;

        assert!(limit > 0, "a group needs a limit of at least one task");
        let mut group = Self::new();
        group.limit = limit;
        group.reserve(limit.min(MAX_RESERVED));
        group
    }

    /// How many tasks it has, with those that have ended but whose results have not been taken.
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether it has no task.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// How many of its tasks have yet to end.
    pub fn running(&self) -> usize {
        self.len() - self.state.finished.borrow().len()
    }

    /// Starts an async task in the group.
    #[track_caller]
    pub fn spawn(
        &mut self,
        future: impl Future<Output = T> + 'static,
    ) -> Result<TaskRef, SpawnError>
    where
        T: 'static,
    {
        let builder = Builder::new();
        self.spawn_with(|| builder.spawn(future))
    }

    /// Starts a fiber in the group.
    #[track_caller]
    pub fn spawn_fiber(&mut self, work: impl FnOnce() -> T + 'static) -> Result<TaskRef, SpawnError>
    where
        T: 'static,
    {
        let builder = Builder::new();
        self.spawn_with(|| builder.spawn_fiber(work))
    }

    /// Adds the task that `spawn` starts, in any form and with any options. If the group is at its
    /// limit, the error is [`SpawnError::GroupFull`] and `spawn` is not called.
    pub fn spawn_with(
        &mut self,
        spawn: impl FnOnce() -> Result<JoinHandle<T>, SpawnError>,
    ) -> Result<TaskRef, SpawnError> {
        if self.running() >= self.limit {
            return Err(SpawnError::GroupFull);
        }
        let handle = spawn()?;
        let task = handle.task();
        self.reserve(self.len() + 1);
        self.spawned += 1;
        self.state.add(self.members.insert((self.spawned, handle)), task);
        Ok(task)
    }

    /// Waits until the group is below its limit.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing.
    pub async fn room(&mut self) {
        self.until(|group| group.running() < group.limit).await;
    }

    /// Cancels every task. They stay in the group, and their results can be taken.
    #[doc(alias = "abort_all")]
    pub fn cancel(&self) {
        self.state.cancel();
        driver::with(|driver| {
            // The running task may be a member that has yet to be visited.
            let driver = driver.filter(|driver| driver.scheduler().has_deferred_wakes());
            driver?.current_task().map(Task::notice_deferred_cancel)
        });
    }

    /// Cancels every task, waits until all have ended, and drops their results.
    ///
    /// Unlike dropping the group, this gives way to more urgent tasks, however many it has.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the group keeps the tasks and results that it has not got to.
    pub async fn shutdown(&mut self) {
        self.cancel();
        while self.join_next().await.is_some() {}
    }

    /// Takes the result of the task that ended first, if any has.
    pub fn try_join_next(&mut self) -> Option<Result<T, JoinError>> {
        let member = self.state.finished.borrow_mut().pop_front()?;
        Some(outcome_of(self.members.remove(member).1))
    }

    /// Takes results in the order in which the tasks end. `None` if the group is empty.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no result was taken.
    pub async fn join_next(&mut self) -> Option<Result<T, JoinError>> {
        self.until_one_has_ended().await;
        self.try_join_next()
    }

    /// Waits for every task, and gives their results in the order in which they were spawned.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no result was taken.
    pub async fn join_all(&mut self) -> Vec<Result<T, JoinError>> {
        self.until_all_have_ended().await;
        self.state.finished.borrow_mut().clear();
        let mut members: Vec<_> = self.members.drain().collect();
        members.sort_unstable_by_key(|&(order, _)| order);
        members.into_iter().map(|(_, handle)| outcome_of(handle)).collect()
    }

    /// Gives the result of the first task to end, once the rest have been cancelled and have ended
    /// too. Their results are dropped. `None` if the group is empty.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no result was taken, though the rest may have been cancelled.
    pub async fn first(&mut self) -> Option<Result<T, JoinError>> {
        self.until_one_has_ended().await;
        let winner = self.state.finished.borrow().front().copied()?;
        Some(self.cancel_all_but(winner).await)
    }

    /// Empties the group, and gives the result of `member`, which has ended.
    async fn cancel_all_but(&mut self, member: usize) -> Result<T, JoinError> {
        self.cancel();
        self.until_all_have_ended().await;
        let outcome = outcome_of(self.members.remove(member).1);
        self.state.finished.borrow_mut().clear();
        self.members.clear();
        outcome
    }

    async fn until_one_has_ended(&mut self) {
        self.until(|group| group.is_empty() || group.running() < group.len()).await;
    }

    async fn until_all_have_ended(&mut self) {
        self.until(|group| group.running() == 0).await;
    }

    async fn until(&self, is_met: impl Fn(&Self) -> bool) {
        coop::proceed().await;
        poll_fn(|cx| self.poll_until(cx, &is_met)).await;
    }

    /// `is_met` is tested again whenever a task ends.
    fn poll_until(&self, cx: &Context<'_>, is_met: impl FnOnce(&Self) -> bool) -> Poll<()> {
        if is_met(self) {
            return Poll::Ready(());
        }
        CHILDREN.note();
        let ended = self.state.finished.borrow().len();
        let waker = cx.waker().clone();
        driver::with(|driver| self.state.wait(driver.and_then(Driver::current_task), waker));
        // Cloning a foreign waker runs its code, which may have ended a member.
        if self.state.finished.borrow().len() != ended {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Makes room for `members` in all, so that a task's end needs no memory.
    fn reserve(&mut self, members: usize) {
        self.members.reserve(members - self.len());
        self.state.reserve(members);
    }
}

impl<T, E> Group<Result<T, E>> {
    /// Waits for every task. Gives all their values, or else every failure, in the order in which
    /// they were spawned. [`join_all`](Self::join_all) gives both.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no result was taken.
    pub async fn wait_all(&mut self) -> Result<Vec<T>, Failures<E>> {
        let mut failures = Vec::new();
        let results = self.join_all().await.into_iter().map(flatten);
        let values = results
            .filter_map(|result| result.map_err(|failure| failures.push(failure)).ok())
            .collect();
        if failures.is_empty() { Ok(values) } else { Err(Failures(failures)) }
    }

    /// Waits for every task, and gives their values in the order in which they were spawned. At the
    /// first failure it cancels the rest, waits for them to end, and gives that failure.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no result was taken, though the rest may have been cancelled.
    pub async fn try_join_all(&mut self) -> Result<Vec<T>, Failure<E>> {
        let mut checked = 0;
        let failed = poll_fn(|cx| {
            let ended = self.state.finished.borrow();
            let has_failed =
                |&member: &usize| !matches!(self.members[member].1.peek(), Some(Ok(Ok(_))));
            let failed =
                ended.range(mem::replace(&mut checked, ended.len())..).copied().find(has_failed);
            drop(ended);
            ready!(self.poll_until(cx, |group| failed.is_some() || group.running() == 0));
            Poll::Ready(failed)
        });
        match failed.await {
            Some(member) => flatten(self.cancel_all_but(member).await).map(|_| Vec::new()),
            None => self.join_all().await.into_iter().map(flatten).collect(),
        }
    }
}

fn outcome_of<T>(mut ended: JoinHandle<T>) -> Result<T, JoinError> {
    // A handle that was given to the group already joined has no outcome.
    ended.try_join().unwrap_or(Err(JoinError::CANCELLED))
}

fn flatten<T, E>(outcome: Result<Result<T, E>, JoinError>) -> Result<T, Failure<E>> {
    outcome.map_err(Failure::Join)?.map_err(Failure::Error)
}

impl<T> Default for Group<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for Group<T> {
    fn drop(&mut self) {
        self.state.stop_waiting();
        for (_, (_, handle)) in &self.members {
            handle.cancel();
            handle.task().make_child_of_current();
        }
    }
}

impl<T> fmt::Debug for Group<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("len", &self.len()).field("running", &self.running()).finish()
    }
}
