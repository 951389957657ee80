//! Tasks that borrow from a fiber's stack.
//!
//! This is sound because the fiber does not get past [`scope`] until every child has ended: there is
//! no guard to forget. If the runtime gives up on the fiber first, its stack is leaked.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::Poll;
use std::{fmt, io};

use super::WaitError;
use super::switch::{Running, is_unwinding};
use crate::driver::{self, Driver};
use crate::sched::list::{List, Node};
use crate::sched::{Async, Body, Form, Outcome, Task, Wait, note_wait};
use crate::step::{self, Step, StepTask};
use crate::task::{Builder, JoinHandle, SpawnError, TaskRef};

/// Runs `body`, which can start tasks that borrow from this fiber, and waits until they have all
/// ended. They are real tasks, of any form and priority, and the scope allocates nothing.
///
/// ```
/// use onbeat::fiber;
///
/// # let runtime = onbeat::Runtime::new()?;
/// # let fiber = runtime.spawn_fiber(|| {
/// let (mut left, mut right) = (0, 0);
/// fiber::scope(|scope| {
///     scope.spawn(async { left = 1 })?;
///     scope.spawn_fiber(|| right = 2)?;
///     std::io::Result::Ok(())
/// })??;
/// assert_eq!(left + right, 3);
/// # std::io::Result::Ok(()) })?;
/// # runtime.block_on(fiber)??;
/// # std::io::Result::Ok(())
/// ```
///
/// A child cannot borrow a local of `body`, which is gone before the wait:
///
/// ```compile_fail,E0373
/// onbeat::fiber::scope(|scope| {
///     let local = 7;
///     scope.spawn_fiber(|| local + 1).is_ok()
/// });
/// ```
///
/// The scope cannot leave `body`, as its result, in a child's output or in a task outside it:
///
/// ```compile_fail
/// onbeat::fiber::scope(|scope| scope);
/// ```
///
/// ```compile_fail
/// onbeat::fiber::scope(|scope| scope.spawn(async move { scope }));
/// ```
///
/// ```compile_fail,E0521
/// onbeat::fiber::scope(|scope| onbeat::spawn(async move { scope.cancel() }));
/// ```
///
/// A handle whose output borrows keeps the borrow:
///
/// ```compile_fail,E0505
/// let text = String::new();
/// let handle = onbeat::fiber::scope(|scope| scope.spawn(async { text.as_str() }));
/// drop(text);
/// drop(handle);
/// ```
///
/// # Errors
///
/// If the fiber is cancelled or times out before the children have ended, they are cancelled, and
/// this fails once they are gone. If the fiber cannot suspend at all, `body` is not called.
///
/// # Panics
///
/// If `body` does, after the children have been cancelled and have ended. A child's panic goes to
/// its handle, as any task's does.
pub fn scope<'env, R>(
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
) -> Result<R, WaitError> {
    let fiber = Running::get()?;
    if fiber.limits().forbidden > 0 {
        return Err(WaitError::Forbidden);
    } else if is_unwinding() {
        return Err(WaitError::Panicking);
    }
    let children = Children {
        parent: fiber.task(),
        count: Cell::new(0),
        started: RefCell::new(List::EMPTY),
        is_cancelled: Cell::new(false),
    };
    let scope = Scope { children, lifetimes: PhantomData };
    let children = &scope.children;

    let output = panic::catch_unwind(AssertUnwindSafe(|| body(&scope)));
    let all_ended = poll_fn(|_| {
        note_wait(Wait::Children);
        if children.count.get() == 0 { Poll::Ready(()) } else { Poll::Pending }
    });
    let waited =
        if output.is_ok() && children.count.get() > 0 { super::wait(all_ended) } else { Ok(()) };
    children.cancel();
    while children.count.get() > 0 || children.parent.outlasts_any() {
        fiber.suspend_regardless();
    }
    let output = output.unwrap_or_else(|payload| panic::resume_unwind(payload));
    waited.map(|()| output)
}

/// Starts the tasks of a [`scope`]. They may borrow it, to start more.
pub struct Scope<'scope, 'env: 'scope> {
    children: Children,
    /// Neither may shrink or grow.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

struct Children {
    parent: Task,
    count: Cell<usize>,
    started: RefCell<List<Cell<Option<TaskRef>>>>,
    is_cancelled: Cell<bool>,
}

impl Children {
    /// Those that have not started see the flag when they do.
    fn cancel(&self) {
        self.is_cancelled.set(true);
        // SAFETY: a child takes its node out as it is dropped, and cancelling runs no user code.
        let tasks =
            |node: NonNull<Node<Cell<Option<TaskRef>>>>| unsafe { node.as_ref() }.value.get();
        self.started.borrow().iter().filter_map(tasks).for_each(|task| _ = task.cancel());
    }
}

impl<'scope, 'env> Scope<'scope, 'env> {
    /// Starts an async task.
    #[track_caller]
    pub fn spawn<F: Future<Output: 'scope> + 'scope>(
        &'scope self,
        future: F,
    ) -> Result<JoinHandle<F::Output>, SpawnError> {
        self.with(Builder::new()).spawn(future)
    }

    /// Starts a fiber.
    #[track_caller]
    pub fn spawn_fiber<T: 'scope>(
        &'scope self,
        work: impl FnOnce() -> T + 'scope,
    ) -> Result<JoinHandle<T>, SpawnError> {
        self.with(Builder::new()).spawn_fiber(work)
    }

    /// Starts a step task.
    #[track_caller]
    pub fn spawn_step(
        &'scope self,
        step: impl FnMut(&mut step::Context<'_>) -> io::Result<Step> + 'scope,
    ) -> Result<JoinHandle<io::Result<()>>, SpawnError> {
        self.with(Builder::new()).spawn_step(step)
    }

    /// Starts the next task with these options.
    pub fn with(&'scope self, options: Builder) -> ScopedBuilder<'scope, 'env> {
        ScopedBuilder { scope: self, options }
    }

    /// Cancels the scope's tasks, and any that it starts later.
    pub fn cancel(&self) {
        self.children.cancel();
    }
}

/// The options of one task of a [`scope`].
#[derive(Debug)]
#[must_use = "a builder does nothing until it spawns"]
pub struct ScopedBuilder<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    options: Builder,
}

impl<'scope> ScopedBuilder<'scope, '_> {
    /// Starts an async task.
    pub fn spawn<F>(self, future: F) -> Result<JoinHandle<F::Output>, SpawnError>
    where
        F: Future<Output: 'scope> + 'scope,
    {
        self.spawn_body(|_, _| Ok(|| Async { future }))
    }

    /// Starts a fiber.
    pub fn spawn_fiber<T: 'scope>(
        self,
        work: impl FnOnce() -> T + 'scope,
    ) -> Result<JoinHandle<T>, SpawnError> {
        self.spawn_body(|driver, options| super::new_fiber(driver, options.stack_size, work))
    }

    /// Starts a step task.
    pub fn spawn_step(
        self,
        step: impl FnMut(&mut step::Context<'_>) -> io::Result<Step> + 'scope,
    ) -> Result<JoinHandle<io::Result<()>>, SpawnError> {
        self.spawn_body(|_, _| Ok(|| StepTask::new(step)))
    }

    fn spawn_body<B, M: FnOnce() -> B>(
        mut self,
        prepare: impl FnOnce(&Driver, &Builder) -> Result<M, SpawnError>,
    ) -> Result<JoinHandle<B::Output>, SpawnError>
    where
        B: Body<Output: 'scope> + 'scope,
    {
        let children = &self.scope.children;
        driver::with(|driver| {
            let driver =
                driver.filter(|_| !children.parent.is_foreign()).ok_or(SpawnError::NoRuntime)?;
            let body = prepare(driver, &self.options)?;
            let child = || {
                children.count.set(children.count.get() + 1);
                Child {
                    body: body(),
                    membership: Membership { children, node: Node::new(Cell::new(None)) },
                }
            };
            // SAFETY: `scope` does not return, and so 'scope lasts, until the parent runs after this
            // child's last poll. That poll also drops the output, unless a handle's type holds it.
            unsafe { driver.sched.spawn_borrowing(&mut self.options.options, child) }
        })
    }
}

pin_project_lite::pin_project! {
    struct Child<'scope, B> {
        #[pin]
        body: B,
        #[pin]
        membership: Membership<'scope>,
    }
}

struct Membership<'scope> {
    children: &'scope Children,
    /// Holds the task, and is in `started`, from the first poll on.
    node: Node<Cell<Option<TaskRef>>>,
}

impl<B: Body> Body for Child<'_, B> {
    type Output = B::Output;

    const FORM: Form = B::FORM;

    fn poll(self: Pin<&mut Self>, task: Task) -> Poll<Outcome<B::Output>> {
        let this = self.project();
        let Membership { children, node } = &*this.membership;
        if node.value.replace(Some(TaskRef::new(task))).is_none() {
            // SAFETY: the node is pinned, and `drop` takes it out.
            unsafe { children.started.borrow_mut().push_back(NonNull::from(node)) };
            if children.is_cancelled.get() {
                let _ = TaskRef::new(task).cancel();
                return Poll::Pending;
            }
        }
        this.body.poll(task)
    }

    fn must_end_itself(&self) -> bool {
        self.body.must_end_itself()
    }
}

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        let children = self.children;
        if self.node.value.get().is_some() {
            // SAFETY: the first poll put it there.
            unsafe { children.started.borrow_mut().remove(NonNull::from(&self.node)) };
        }
        // A child that has dropped a group lasts until that group's tasks have ended.
        let child =
            driver::with(|driver| driver?.sched.current()).filter(|child| child.outlasts_any());
        child.inspect(|child| child.hold_up(children.parent));
        if children.count.replace(children.count.get() - 1) == 1 {
            children.parent.waker().wake_by_ref();
        }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("tasks", &self.children.count.get()).finish()
    }
}
