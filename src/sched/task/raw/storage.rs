//! Type erasure: putting a body in a slot, polling it, and swapping it for its outcome.
#![allow(unsafe_code)]

use std::any::Any;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{mem, thread};

use super::blocks::{Block, SizeClass};
use super::header::{Flag, Task};
#[cfg(feature = "tracing")]
use super::spans::within as within_spans;
use super::{
    Exhausted, Form, JoinError, JoinHandle, Options, OwnedScheduler, Phase, Resource, Scheduler,
    SpawnError,
};

pub(crate) type Outcome<T> = Result<T, JoinError>;

/// What a task runs. Each task form is one of these.
pub(crate) trait Body {
    type Output;

    const FORM: Form = Form::Async;

    fn poll(self: Pin<&mut Self>, task: Task) -> Poll<Outcome<Self::Output>>;

    /// Whether cancellation must poll the body until it ends, rather than drop it.
    #[inline]
    fn must_end_itself(&self) -> bool {
        false
    }
}

pin_project_lite::pin_project! {
    /// The body of an async task.
    pub(crate) struct Async<F> {
        #[pin]
        pub(crate) future: F,
    }
}

impl<F: Future> Body for Async<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, task: Task) -> Poll<Outcome<F::Output>> {
        self.project().future.poll(&mut Context::from_waker(&task.waker())).map(Ok)
    }
}

/// The task storage that a `B` takes.
pub(crate) const fn bytes_of<B: Body>() -> usize {
    let (body, outcome) = (Block::bytes_for::<B>(), Block::bytes_for::<Outcome<B::Output>>());
    if body > outcome { body } else { outcome }
}

impl OwnedScheduler {
    /// Starts a task. `body` only assembles it, so that it is built in place and never copied.
    #[inline(always)]
    pub(crate) fn spawn<B: Body + 'static>(
        &self,
        options: &mut Options,
        body: impl FnOnce() -> B,
    ) -> Result<JoinHandle<B::Output>, SpawnError> {
        // SAFETY: the body borrows nothing.
        unsafe { self.spawn_borrowing(options, body) }
    }

    /// # Safety
    ///
    /// Whatever the body or its output borrows stays valid until the task has ended.
    #[inline(always)]
    pub(crate) unsafe fn spawn_borrowing<B: Body>(
        &self,
        options: &mut Options,
        body: impl FnOnce() -> B,
    ) -> Result<JoinHandle<B::Output>, SpawnError> {
        if self.phase.get() != Phase::Open {
            return Err(SpawnError::ShuttingDown);
        }
        let Some((class, block)) = self.blocks.take(const { SizeClass::of(bytes_of::<B>()) })
        else {
            return Err(Exhausted::new(
                Resource::Tasks,
                bytes_of::<B>(),
                self.blocks.largest(false),
            )
            .into());
        };
        // SAFETY: the block is unused, and its class has room for a `B`.
        unsafe { block.place::<B>().write(body()) };

        let task = self.slots.take(self.leaked());
        task.block.set(Some(block));
        task.block_class.set(class);
        task.poll.set(Some(poll::<B>));
        task.flags.set(Flag::Joinable as u8 | B::FORM as u8);
        self.admit(task, options);
        // SAFETY: `poll::<B>` leaves an `Outcome<B::Output>`, and this is the only handle.
        Ok(unsafe { JoinHandle::new(task) })
    }
}

impl Scheduler {
    /// Polls a task that [`pop`](Self::pop) gave, other than the root.
    #[inline(always)]
    pub(crate) fn run(&self, task: Task) {
        self.begin_poll(task);
        if self.is_observed() {
            return self.run_observed(task);
        }
        self.conclude(task, poll_body(task));
    }

    #[cold]
    #[inline(never)]
    fn run_observed(&self, task: Task) {
        self.observe_turn(task, &mut || poll_body(task), Self::conclude);
    }

    #[inline(always)]
    fn conclude(&self, task: Task, polled: Poll<()>) {
        if polled.is_pending() { self.end_poll(task) } else { self.finish(task) }
    }

    /// Polls the future of `block_on`, whose turn it is. After its last poll the root stays the
    /// current task, until it is [removed](Self::remove_root).
    #[inline(always)]
    pub(crate) fn run_root<F: Future>(
        &self,
        root: Task,
        mut future: Pin<&mut F>,
    ) -> Option<F::Output> {
        let mut output = None;
        let mut poll = || {
            within_spans(root, || {
                future
                    .as_mut()
                    .poll(&mut Context::from_waker(&root.waker()))
                    .map(|done| output = Some(done))
            })
        };
        let conclude = |sched: &Self, root, polled: Poll<()>| {
            if polled.is_pending() {
                sched.end_poll(root);
            }
        };
        self.begin_poll(root);
        if self.is_observed() {
            self.observe_turn(root, &mut poll, conclude);
        } else {
            conclude(self, root, poll());
        }
        output
    }

    /// Frees the slot of a task whose body and outcome are gone. This may end the tenancy.
    #[inline]
    pub(super) fn release(task: Task) {
        let sched = task.home;
        if let Some(block) = task.block.take() {
            // SAFETY: `spawn` took it from this pool with this class, and it has left the header.
            unsafe { sched.blocks.put_back(task.block_class.get(), block) };
        }
        sched.slots.put_back(task);
        if sched.blocks.is_fixed() {
            sched.offer_room();
        }
        sched.let_go();
    }

    /// Tells the hook, or else stderr, of a panic that no join handle will deliver.
    #[cold]
    pub(crate) fn report(&self, panic: JoinError) {
        if panic.is_cancelled() {
            return;
        }
        let hook = self.on_panic.borrow().clone();
        let reported = catch_unwind(AssertUnwindSafe(|| match hook {
            Some(hook) => hook(panic),
            None => _ = writeln!(io::stderr(), "onbeat: detached {panic}"),
        }));
        // The payload's destructor could panic in turn, without end.
        reported.unwrap_or_else(mem::forget);
    }
}

#[inline(always)]
fn poll_body(task: Task) -> Poll<()> {
    let poll = task.poll.take().expect("a ready task has a body");
    // SAFETY: `spawn` paired this function with the body. Taking it out of the header keeps
    // anyone else from the body, and it goes back only if the body is still there.
    let polled = within_spans(task, move || unsafe { poll(task) });
    if polled.is_pending() {
        task.poll.set(Some(poll));
    }
    polled
}

#[cfg(not(feature = "tracing"))]
#[inline(always)]
fn within_spans(_: Task, poll: impl FnOnce() -> Poll<()>) -> Poll<()> {
    poll()
}

/// Polls the body once. When it ends, drops it and leaves the outcome for the join handle, if any.
///
/// # Safety
///
/// The task's block holds a `B`, which nothing else refers to.
unsafe fn poll<B: Body>(task: Task) -> Poll<()> {
    // SAFETY: the caller says that there is a block.
    let block = unsafe { task.block.get().unwrap_unchecked() };
    let polled = catch_unwind(AssertUnwindSafe(|| {
        // SAFETY: the body is ours alone, and stays in its block until it is dropped there.
        let body = unsafe { Pin::new_unchecked(&mut *block.place::<B>()) };
        if task.is_cancelled()
            && (!body.must_end_itself() || task.home.phase.get() == Phase::Abandoning)
        {
            return Poll::Ready(Err(JoinError::CANCELLED));
        }
        body.poll(task)
    }));
    let outcome = match polled {
        Ok(Poll::Pending) => return Poll::Pending,
        Ok(Poll::Ready(outcome)) => outcome,
        Err(payload) => Err(panic_of(task, payload)),
    };
    // SAFETY: the body is still there, and after `Ready` it is never touched again.
    let dropped = catch_unwind(AssertUnwindSafe(|| unsafe { block.place::<B>().drop_in_place() }));
    // SAFETY: the block is empty now, and `spawn` chose a class with room for this too.
    let keep = |outcome| unsafe { block.place::<Outcome<B::Output>>().write(outcome) };
    // The common end makes no call, so the outcome goes from registers straight to the block.
    match dropped {
        Ok(()) if task.extras.get().is_none() && task.has(Flag::Joinable) => keep(outcome),
        dropped => settle(task, outcome, dropped, keep),
    }
    Poll::Ready(())
}

/// Drops a task's locals, and then has its outcome kept, or discards it. `dropped` is how dropping
/// the body went.
#[inline(always)]
fn settle<T>(
    task: Task,
    outcome: Outcome<T>,
    dropped: thread::Result<()>,
    keep: impl FnOnce(Outcome<T>),
) {
    let outcome = match dropped.map_err(|payload| Err(panic_of(task, payload))) {
        Ok(()) => outcome,
        Err(panic) => {
            // The handle gets the first panic.
            let has_panicked = outcome.as_ref().is_err_and(JoinError::is_panic);
            let (winner, loser) = if has_panicked { (outcome, panic) } else { (panic, outcome) };
            discard(task, loser);
            winner
        }
    };
    task.drop_locals();
    if task.has(Flag::Joinable) {
        keep(outcome);
    } else {
        discard(task, outcome);
        // That may have made new ones.
        task.drop_locals();
    }
}

/// Drops an outcome that nobody wants, reporting any panic in it or from it.
#[inline]
pub(super) fn discard<T>(task: Task, outcome: Outcome<T>) {
    let dropped = outcome.and_then(|output| {
        catch_unwind(AssertUnwindSafe(|| drop(output))).map_err(|payload| panic_of(task, payload))
    });
    if let Err(error) = dropped {
        task.home.report(error);
    }
}

#[cold]
fn panic_of(task: Task, payload: Box<dyn Any + Send>) -> JoinError {
    JoinError::panicked(task.name(), payload)
}
