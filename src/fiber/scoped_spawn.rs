//! The unsafe part of a fiber's scope: spawning a task that borrows, and outliving it.
//!
//! This is sound because the fiber does not get past [`run`] until every child's body has been
//! dropped: there is no guard to forget. If the runtime abandons the fiber first, its stack is
//! leaked.
//!
//! That rests on two rules of the driver. Polls of one runtime never nest (`Driver::drive`). And
//! once a fiber is abandoned no other is resumed: `Phase::Abandoning` is final, and every task is
//! cancelled before the next poll (`Driver::shut_down`).
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::marker::PhantomData;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::Poll;
use std::{fmt, mem, process};

use super::WaitError;
use super::switch::Running;
use crate::driver::{self, Driver, coop};
use crate::sched::{Body, CHILDREN, Form, Outcome, Task};
use crate::task::{Builder, JoinHandle, SpawnError, Spawnable, TaskRef};
use crate::util::{Node, PinnedList, unwind};

/// Starts the tasks of a [`scope`](super::scope). They may borrow it, to start more.
pub struct Scope<'scope, 'env: 'scope> {
    parent: TaskRef,
    /// The children whose bodies exist.
    count: Cell<usize>,
    started: RefCell<PinnedList<Cell<Option<Started>>>>,
    is_cancelled: Cell<bool>,
    /// Makes both lifetimes invariant.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// A child that has been polled, and whether it has been cancelled. Those that have come last.
type Started = (TaskRef, bool);

pub(super) fn run<'env, R>(
    fiber: &Running,
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
) -> Result<R, WaitError> {
    let (count, is_cancelled, lifetimes) = Default::default();
    let (parent, started) = (TaskRef::new(fiber.task()), RefCell::new(PinnedList::EMPTY));
    let scope = Scope { parent, count, started, is_cancelled, lifetimes };

    let output = unwind::catch(|| body(&scope));
    // Unwinding from here would free what the children borrow.
    let abort = unwind::Finally(|| process::abort());
    let all_ended = poll_fn(|_| {
        CHILDREN.note_if_pending(if scope.count.get() == 0 {
            Poll::Ready(())
        } else {
            Poll::Pending
        })
    });
    let must_wait = output.is_ok() && scope.count.get() > 0;
    let waited = if must_wait { super::wait(all_ended) } else { Ok(()) };
    scope.is_cancelled.set(true);
    while scope.cancel_next_child() {
        if driver::with(|driver| driver.is_some_and(coop::should_yield)) {
            fiber.task().scheduler().wake(fiber.task());
            fiber.suspend_regardless();
        }
    }
    while scope.count.get() > 0 || fiber.task().has_children() {
        fiber.suspend_regardless();
    }
    mem::forget(abort);
    let output = output.unwrap_or_else(|payload| resume_unwind(payload));
    waited.map(|()| output)
}

impl<'scope, 'env> Scope<'scope, 'env> {
    /// Those that have not started see the flag when they do.
    pub(super) fn cancel_children(&self) {
        self.is_cancelled.set(true);
        while self.cancel_next_child() {}
    }

    /// Cancels a child that has started, unless all have been. Cancelling can run user code, so the
    /// list is not borrowed meanwhile.
    fn cancel_next_child(&self) -> bool {
        let mut started = self.started.borrow_mut();
        let Some(node) = started.first() else { return false };
        // SAFETY: a child takes its node out as it is dropped. The node goes straight back in.
        let task = unsafe {
            let Some((task, false)) = node.as_ref().value.get() else { return false };
            node.as_ref().value.set(Some((task, true)));
            started.remove(node);
            started.push_back(node);
            task
        };
        drop(started);
        let _has_ended = task.cancel();
        task.inherit_if_cancelled(self.parent);
        true
    }

    pub(super) fn spawn_as<B: Spawnable<Output: 'scope> + 'scope>(
        &'scope self,
        mut builder: Builder,
        work: B::Work,
    ) -> Result<JoinHandle<B::Output>, SpawnError> {
        driver::with(|driver| {
            // Polls of one runtime do not nest, which the argument below needs.
            let is_parents = |driver: &&Driver| self.parent.belongs_to(driver.scheduler());
            let driver = driver.filter(is_parents).ok_or(SpawnError::NoRuntime)?;
            let resources = B::reserve(driver, builder.stack_size)?;
            let child = || {
                self.count.update(|count| count + 1);
                let membership = Membership { scope: self, node: Node::new(Cell::new(None)) };
                Child { body: B::new(work, resources), membership }
            };
            // SAFETY: `run` does not return, and so 'scope lasts, until the parent runs after this
            // child's last poll. That poll also drops the output, unless a handle's type holds it.
            unsafe { driver.scheduler().spawn_borrowing(&mut builder.options, child) }
        })
    }
}

pin_project_lite::pin_project! {
    struct Child<'scope, 'env, B> {
        #[pin]
        body: B,
        #[pin]
        membership: Membership<'scope, 'env>,
    }
}

struct Membership<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    /// Holds the task, and is in `started`, from the first poll on.
    node: Node<Cell<Option<Started>>>,
}

impl<B: Body> Body for Child<'_, '_, B> {
    type Output = B::Output;

    const FORM: Form = B::FORM;

    fn poll(self: Pin<&mut Self>, task: Task<'_>) -> Poll<Outcome<B::Output>> {
        let this = self.project();
        let Membership { scope, node } = &*this.membership;
        if node.value.get().is_none() {
            node.value.set(Some((TaskRef::new(task), scope.is_cancelled.get())));
            // SAFETY: the node is pinned, and `drop` takes it out.
            unsafe { scope.started.borrow_mut().push_back(NonNull::from(node)) };
            if scope.is_cancelled.get() {
                let _is_alive = TaskRef::new(task).cancel();
                return Poll::Pending;
            }
        }
        this.body.poll(task)
    }

    fn must_run_to_end(&self) -> bool {
        self.body.must_run_to_end()
    }
}

impl Drop for Membership<'_, '_> {
    fn drop(&mut self) {
        let scope = self.scope;
        if self.node.value.get().is_some() {
            // SAFETY: the first poll put it there.
            unsafe { scope.started.borrow_mut().remove(NonNull::from(&self.node)) };
        }
        // A child that has dropped a group lasts until that group's tasks have ended.
        driver::with(|driver| {
            if let Some(child) =
                driver.and_then(Driver::current_task).filter(|it| it.has_children())
            {
                child.set_parent(scope.parent);
            }
        });
        if scope.count.replace(scope.count.get() - 1) == 1 {
            scope.parent.wake_spuriously();
        }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("tasks", &self.count.get()).finish()
    }
}
