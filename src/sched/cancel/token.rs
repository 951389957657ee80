//! Cancellation that many tasks share, from any thread.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::{fmt, iter, mem, ptr};

use crate::sched::deferred::{Crowd, PORTION};
use crate::sched::queue::Order;
use crate::sched::{
    Priority, QueueClass, Scheduler, Task, TaskRef, WaitKind, is_task_waker, with_current,
};
use crate::util::{SharedWaitList, WaitListEntry, wake};

pub(crate) static CANCEL_TOKEN: WaitKind = WaitKind::new("a cancel token");

/// How many [`Cancellation`]s exist. While any does, a token may be cancelled and not yet closed.
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);

/// The `home` of a token whose members are not all tasks of one scheduler.
const ANYWHERE: usize = usize::MAX;

/// Asks any number of tasks, on any threads, to stop. Clones are the same token.
///
/// A task can be [spawned under it](crate::task::Builder::cancel_on), and is then cancelled with
/// it; or it can wait for [`cancelled`](Self::cancelled) and stop in its own way.
///
/// ```
/// use onbeat::task::{self, CancelToken};
///
/// # onbeat::Runtime::new()?.block_on(async {
/// let service = CancelToken::new();
/// let request = service.child();
/// let worker = task::Builder::new().cancel_on(&request).spawn(std::future::pending::<()>())?;
///
/// std::thread::spawn(move || service.cancel());
/// assert!(worker.await.unwrap_err().is_cancelled());
/// # std::io::Result::Ok(()) })?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Default)]
#[doc(alias = "CancellationToken")]
pub struct CancelToken(Arc<Inner>);

#[derive(Default)]
pub(in crate::sched) struct Inner {
    /// Closed once the token is cancelled.
    members: Arc<SharedWaitList<Member>>,
    parent: Option<Parent>,
    /// The greatest priority of any task that has been a member of this or a descendant.
    top_level: AtomicU8,
    /// The address of the scheduler of all those tasks, zero if there has been none, or
    /// [`ANYWHERE`]. Only that scheduler may defer a cancel, as the members of another could wait
    /// for ever.
    home: AtomicUsize,
}

/// A token's parent, and its place among that one's members.
type Parent = (Arc<Inner>, Pin<Box<WaitListEntry<Member>>>);

pub(in crate::sched) enum Member {
    Task(TaskRef),
    Waiter(Waker),
    Child(Weak<Inner>),
}

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// A token that is cancelled with this one, but can also be cancelled alone.
    #[doc(alias = "child_token")]
    #[must_use]
    pub fn child(&self) -> Self {
        let parent = Some((Arc::clone(&self.0), Box::pin(WaitListEntry::default())));
        let (members, top_level, home) = Default::default();
        let child = Arc::new(Inner { members, parent, top_level, home });
        child.take_place_in_parent();
        Self(child)
    }

    /// Cancels the token, its tasks and all its descendants. This needs no memory.
    pub fn cancel(&self) {
        self.0.members.close();
        let mut walk =
            Walk { root: Arc::clone(&self.0), at: Arc::clone(&self.0), level_above: None };
        if walk.advance() {
            let is_home = self.0.home.load(Relaxed) == with_current(address_of);
            Crowd::Token(Cancellation::new(walk)).finish_or_defer(is_home);
            with_current(|sched| sched?.current().map(Task::notice_deferred_cancel));
        }
    }

    /// Whether the token has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        // In this order, as a cancellation ends only once it has closed every descendant.
        let depth = if UNFINISHED.load(Acquire) > 0 { usize::MAX } else { 1 };
        self.0.ancestors().take(depth).any(|token| token.members.is_closed())
    }

    /// Waits until the token is cancelled, whatever the running task's budget.
    pub(crate) async fn until_cancelled(&self) {
        let entry = pin!(WaitListEntry::default());
        poll_fn(|cx| {
            CANCEL_TOKEN.note();
            let member = Member::Waiter(cx.waker().clone());
            let is_waiting = with_current(|sched| {
                let priority = sched.and_then(Scheduler::current).map(Task::priority);
                let home = sched.filter(|_| is_task_waker(cx.waker()));
                self.add(entry.as_ref(), member, priority.unwrap_or_default(), address_of(home))
            });
            if is_waiting { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// Makes the token cancel `task`, for as long as `entry` stays.
    pub(in crate::sched) fn bind(&self, task: Task<'_>, entry: Pin<&WaitListEntry<Member>>) {
        let (member, home) = (TaskRef::new(task), address_of(Some(task.scheduler())));
        if !self.add(entry, Member::Task(member), task.priority(), home) {
            let _is_alive = member.cancel();
        }
    }

    /// False if the token has been cancelled.
    fn add(
        &self,
        entry: Pin<&WaitListEntry<Member>>,
        member: Member,
        priority: Priority,
        home: usize,
    ) -> bool {
        for token in self.0.ancestors() {
            if !token.note_member(priority.level(), home) {
                break;
            }
        }
        entry.insert(&self.0.members, priority.level(), member) && !self.is_cancelled()
    }
}

fn address_of(sched: Option<&Scheduler>) -> usize {
    sched.map_or(ANYWHERE, |sched| ptr::from_ref(sched).addr())
}

impl Inner {
    /// This token, and then those above it.
    fn ancestors(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        iter::successors(Some(self), |token| token.parent.as_ref().map(|(parent, _)| parent))
    }

    /// Updates `top_level` and `home`, and says whether either has changed.
    fn note_member(self: &Arc<Self>, level: u8, home: usize) -> bool {
        let merged = |old| {
            (old != home && old != ANYWHERE).then_some(if old == 0 { home } else { ANYWHERE })
        };
        let has_moved = self.home.fetch_update(Relaxed, Relaxed, merged).is_ok();
        let has_risen = self.top_level.load(Relaxed) < level
            && self.top_level.fetch_max(level, Relaxed) < level;
        if has_risen {
            self.take_place_in_parent();
        }
        has_moved || has_risen
    }

    /// Joins the parent's members, as urgently as the most urgent of its own.
    fn take_place_in_parent(self: &Arc<Self>) {
        if let Some((parent, entry)) = &self.parent {
            let (level, child) =
                (self.top_level.load(Relaxed), Member::Child(Arc::downgrade(self)));
            if !entry.as_ref().insert(&parent.members, level, child) {
                CancelToken(Arc::clone(self)).cancel();
            }
        }
    }
}

/// A walk down and up through a tree of tokens, which may be deeper than any stack.
struct Walk {
    root: Arc<Inner>,
    at: Arc<Inner>,
    /// No member that is left in the tokens above `at` has a greater priority.
    level_above: Option<u8>,
}

impl Walk {
    /// Cancels a portion of the members, and says whether any may be left.
    fn advance(&mut self) -> bool {
        for _ in 0..PORTION {
            self.at.members.close();
            match (self.at.members.pop(), &self.at.parent) {
                (Some(Member::Task(task)), _) => _ = task.cancel(),
                (Some(Member::Waiter(waker)), _) => wake(waker),
                (Some(Member::Child(child)), _) => {
                    if let Some(child) = child.upgrade() {
                        let is_root = Arc::ptr_eq(&self.at, &self.root);
                        let further_up = self.level_above.filter(|_| !is_root);
                        self.level_above = further_up.max(self.at.members.first_level());
                        self.at = child;
                    }
                }
                (None, Some((parent, _))) if !Arc::ptr_eq(&self.at, &self.root) => {
                    self.at = Arc::clone(parent);
                }
                (None, _) => return false,
            }
        }
        true
    }
}

/// The rest of a cancel that takes more than one portion.
pub(in crate::sched) struct Cancellation {
    walk: Walk,
    /// The caller's priority. It, or any other task, may be waiting for the members to end.
    least_level: u8,
}

impl Cancellation {
    fn new(walk: Walk) -> Self {
        UNFINISHED.fetch_add(1, AcqRel);
        let caller = with_current(|sched| Some(sched?.current()?.priority()));
        Self { walk, least_level: caller.map_or(0, Priority::level) }
    }

    pub(in crate::sched) fn advance(&mut self) -> bool {
        self.walk.advance()
    }

    pub(in crate::sched) fn class(&self) -> QueueClass {
        let level = self.walk.at.members.first_level().max(self.walk.level_above).unwrap_or(0);
        // Members are not in order of deadline, so any of them could have the earliest.
        QueueClass::new(Priority::from_bits(level.max(self.least_level)), Order::Edf)
    }
}

impl Drop for Cancellation {
    fn drop(&mut self) {
        UNFINISHED.fetch_sub(1, AcqRel);
    }
}

impl Drop for Inner {
    /// Frees a chain of ancestors in a loop, where the default would recurse.
    fn drop(&mut self) {
        let mut parent = self.parent.take();
        while let Some((ancestor, entry)) = parent {
            drop(entry);
            parent = Arc::into_inner(ancestor).and_then(|mut last| mem::take(&mut last.parent));
        }
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").field("is_cancelled", &self.is_cancelled()).finish()
    }
}
