//! Cancellation that many tasks share, from any thread.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::{fmt, mem};

use super::{TaskRef, WaitKind};
use crate::util::{SharedWaitList, WaitListEntry, wake};

pub(crate) static CANCEL_TOKEN: WaitKind = WaitKind::new("a cancel token");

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
pub(super) struct Inner {
    /// Closed once the token is cancelled.
    members: Arc<SharedWaitList<Member>>,
    parent: Option<Parent>,
}

/// A token's parent, and its place among that one's members.
type Parent = (Arc<Inner>, Pin<Box<WaitListEntry<Member>>>);

pub(super) enum Member {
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
        let child = Arc::new(Inner { members: Arc::default(), parent });
        let (_, entry) = child.parent.as_ref().expect("set just above");
        if !entry.as_ref().insert(&self.0.members, Member::Child(Arc::downgrade(&child))) {
            child.members.close();
        }
        Self(child)
    }

    /// Cancels the token, its tasks and all its descendants. This needs no memory.
    pub fn cancel(&self) {
        // Down and up through the tree in a loop, as it may be deeper than any stack.
        let mut token = Arc::clone(&self.0);
        loop {
            token.members.close();
            match (token.members.pop(), &token.parent) {
                (Some(Member::Task(task)), _) => _ = task.cancel(),
                (Some(Member::Waiter(waker)), _) => wake(waker),
                (Some(Member::Child(child)), _) => token = child.upgrade().unwrap_or(token),
                (None, Some((parent, _))) if !Arc::ptr_eq(&token, &self.0) => {
                    token = Arc::clone(parent)
                }
                (None, _) => return,
            }
        }
    }

    /// Whether the token has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.members.is_closed()
    }

    /// Waits until the token is cancelled, whatever the running task's budget.
    pub(crate) async fn until_cancelled(&self) {
        let entry = pin!(WaitListEntry::default());
        poll_fn(|cx| {
            CANCEL_TOKEN.note();
            let is_waiting =
                entry.as_ref().insert(&self.0.members, Member::Waiter(cx.waker().clone()));
            if is_waiting { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// Makes the token cancel `task`, for as long as `entry` stays.
    pub(super) fn bind(&self, task: TaskRef, entry: Pin<&WaitListEntry<Member>>) {
        if !entry.insert(&self.0.members, Member::Task(task)) {
            let _ = task.cancel();
        }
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
