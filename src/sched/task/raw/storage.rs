//! Type erasure: putting a body in a block, polling it, and swapping it for its outcome.
//!
//! The numbers in the comments are the transitions in the [module above](super).
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::arena::OwnedScheduler;
use super::header::{Task, TaskPtr};
use super::trailer_ptr::Joiner;
use super::waker::StoredWaker;
use crate::sched::task::body::{self, Body, Outcome};
use crate::sched::task::{JoinHandle, Options, SpawnError};
use crate::util::unwind;

const LIVE: u8 = 1;
const BODY: u8 = 2;
const HANDLE: u8 = 4;
const OUTCOME: u8 = 8;

impl OwnedScheduler {
    /// Starts a task. `body` only assembles it, so that it is built in place and never copied.
    #[inline]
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
    #[inline]
    pub(crate) unsafe fn spawn_borrowing<B: Body>(
        &self,
        options: &mut Options,
        body: impl FnOnce() -> B,
    ) -> Result<JoinHandle<B::Output>, SpawnError> {
        self.check_open()?;
        let (class, block) = self.allocator.tasks.take_for::<B, Outcome<B::Output>>()?;
        // SAFETY: the block is unused, and has room for a `B`.
        unsafe { block.place::<B>().write(body()) };

        // 1.
        let (task, serial) = self.take_header(LIVE | BODY | HANDLE);
        task.0.block.set(Some(block));
        task.0.block_class.set(class);
        task.0.poll.set(Some(poll::<B>));
        self.admit(task, serial, B::FORM, options);
        Ok(JoinHandle::new(RawJoinHandle { task: Some(task.remote()), output: PhantomData }))
    }

    /// 2. A header with no body, and its serial number.
    pub(in crate::sched::task) fn allocate_root(&self) -> (Task<'_>, u64) {
        self.take_header(LIVE)
    }
}

impl Task<'_> {
    /// Polls the body once. When that ends it is dropped, and its outcome is left for the handle.
    #[inline]
    pub(in crate::sched::task) fn poll_body(self) -> Poll<()> {
        let poll = self.0.poll.take().expect("a task was polled that has no body to poll");
        // SAFETY: `spawn` paired this function with the body. Taking it out of the header keeps
        // anyone else from the body, and it goes back only if the body is still there.
        let polled = unsafe { poll(self) };
        if polled.is_pending() {
            self.0.poll.set(Some(poll));
        }
        polled
    }

    /// The scheduler has finished with the task. Notifies its joiner, or frees it if it is detached.
    #[inline(always)]
    pub(in crate::sched::task) fn retire(self) {
        if self.0.stage.get() != LIVE | HANDLE | OUTCOME {
            assert!(self.0.stage.get() == LIVE, "a task was retired early, or twice");
            // SAFETY: 8. The block is empty, and there is no handle.
            return unsafe { free(self.remote()) };
        }
        // 7.
        self.0.stage.set(HANDLE | OUTCOME);
        match self.take_joiner() {
            None => {}
            Some(Joiner::Task(joiner)) => joiner.wake(),
            Some(Joiner::Waker(waker)) => waker.wake(),
            // SAFETY: `forward_to` stored it for this task, and it has now left the header.
            Some(Joiner::Forwarder(to)) => unsafe { to.cast::<ForwardFn>().read()(to, self) },
        }
    }
}

/// # Safety
///
/// The task's block holds a `B`, which nothing else refers to.
unsafe fn poll<B: Body>(task: Task<'_>) -> Poll<()> {
    // SAFETY: the caller says that there is a block.
    let block = unsafe { task.0.block.get().unwrap_unchecked() };
    let polled = unwind::catch(|| {
        // SAFETY: the body is ours alone, and stays in its block until it is dropped there.
        body::poll_unless_cancelled(unsafe { Pin::new_unchecked(&mut *block.place::<B>()) }, task)
    });
    let outcome = match polled {
        Ok(Poll::Pending) => return Poll::Pending,
        Ok(Poll::Ready(outcome)) => outcome,
        Err(payload) => Err(body::panic_of(task, payload)),
    };
    // SAFETY: the body is still there, and after `Ready` it is never touched again.
    let dropped = unwind::catch(|| unsafe { block.place::<B>().drop_in_place() });
    body::finish(task, outcome, dropped, |outcome| {
        if task.0.stage.get() & HANDLE == 0 {
            // 5.
            task.0.stage.set(LIVE);
            return Some(outcome);
        }
        // SAFETY: 4. The block is empty now, and `spawn` chose one with room for this too.
        unsafe { block.place::<Outcome<B::Output>>().write(outcome) };
        task.0.stage.set(LIVE | HANDLE | OUTCOME);
        None
    });
    Poll::Ready(())
}

/// Frees a task's memory, and gives up its strong reference. That may be the last, so this takes no
/// `Task`.
///
/// # Safety
///
/// This thread owns the task. Its block is empty, and neither the scheduler nor a handle has it.
#[inline(always)]
unsafe fn free(task: TaskPtr) {
    // SAFETY: the header is a strong reference until it is freed, and `sched` is from then on.
    // `spawn` took the block from this pool, with this class.
    let sched = unsafe {
        let task = task.assume_owned();
        if let Some(block) = task.0.block.take() {
            task.scheduler().allocator.tasks.put_back(task.0.block_class.get(), block);
        }
        task.recycle_trailer();
        OwnedScheduler::free_header(task)
    };
    sched.allocator.notify_waiter();
}

/// The unique right to a task's outcome. Its task has the `HANDLE` bit, and so is a strong reference.
pub(in crate::sched::task) struct RawJoinHandle<T> {
    /// `None` once the outcome has been taken.
    task: Option<TaskPtr>,
    /// It owns a `T`, and stays on its thread.
    output: PhantomData<(T, Task<'static>)>,
}

impl<T> RawJoinHandle<T> {
    #[inline]
    pub(in crate::sched::task) fn task(&self) -> Option<Task<'_>> {
        // SAFETY: the handle keeps its header, which is a strong reference, and cannot change thread.
        self.task.map(|task| unsafe { task.assume_owned() })
    }

    /// The outcome of a task that has been retired.
    #[inline]
    pub(in crate::sched::task) fn peek(&self) -> Option<&Outcome<T>> {
        let task = self.task().filter(|task| task.0.stage.get() == HANDLE | OUTCOME)?;
        // SAFETY: the stage says that it is there, and taking it needs `&mut self`.
        Some(unsafe { &*Self::outcome(task) })
    }

    /// Takes the outcome of a task that has been retired, and frees the task.
    #[inline]
    pub(in crate::sched::task) fn try_take(&mut self) -> Option<Outcome<T>> {
        let task = self.task().filter(|task| task.0.stage.get() == HANDLE | OUTCOME)?;
        // SAFETY: 9. The stage says that it is there. The handle lets go, so this is the only read.
        unsafe {
            let outcome = Self::outcome(task).read();
            free(self.task.take().unwrap_unchecked());
            Some(outcome)
        }
    }

    #[inline]
    fn outcome(task: Task<'_>) -> *const Outcome<T> {
        task.0.block.get().expect("a task with a handle has a block").place()
    }

    /// Stores `waker`, to be woken when the task is retired, in place of any earlier one.
    #[inline]
    pub(in crate::sched::task) fn set_waker(&self, waker: &Waker) {
        let joiner =
            TaskPtr::of(waker).map_or_else(|| Joiner::Waker(StoredWaker::new(waker)), Joiner::Task);
        // Cloning a foreign waker ran its code, which may have driven the task to its end. A joiner
        // that is stored after that would stay in the trailer, for the next task to find.
        match self.task().filter(|task| task.0.stage.get() & LIVE != 0) {
            Some(task) => task.set_joiner(joiner),
            None => waker.wake_by_ref(),
        }
    }

    /// Gives up the handle of a task that has not ended, whose outcome then goes to `forwarder`.
    #[inline]
    pub(in crate::sched::task) fn forward_to<R>(mut self, forwarder: Arc<Forwarder<R>>)
    where
        R: Receiver<Output = T> + 'static,
    {
        let task = self.task.take().expect("the outcome has not been taken");
        // SAFETY: the `HANDLE` bit stays, for the forwarder. `into_raw` is never null.
        unsafe {
            let pointer = NonNull::new_unchecked(Arc::into_raw(forwarder).cast_mut());
            task.assume_owned().set_joiner(Joiner::Forwarder(pointer.cast()));
        }
    }

    #[inline(never)]
    fn detach(task: TaskPtr) {
        // SAFETY: the `HANDLE` bit keeps the header, which is a strong reference, until it is cleared
        // below.
        let owned = unsafe { task.assume_owned() };
        let stage = &owned.0.stage;
        // User values, which are dropped last.
        let _joiner = owned.take_joiner();
        // SAFETY: the stage says that the outcome is there, and this is the handle's last act.
        let outcome = (stage.get() & OUTCOME != 0).then(|| unsafe { Self::outcome(owned).read() });
        let _output =
            outcome.map(|outcome| outcome.map_err(|error| owned.scheduler().report(error)));
        if stage.get() & LIVE != 0 {
            // 3 or 6.
            stage.set(stage.get() & (LIVE | BODY));
        } else {
            // SAFETY: 9. The outcome has been read.
            unsafe { free(task) };
        }
    }
}

impl<T> Drop for RawJoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(task) = self.task {
            Self::detach(task);
        }
    }
}

/// Takes a task's outcome in place of its join handle.
pub(in crate::sched::task) trait Receiver {
    type Output;

    fn receive(&self, task: Task<'_>, outcome: Outcome<Self::Output>);
}

type ForwardFn = unsafe fn(NonNull<()>, Task<'_>);

/// A [`Receiver`] that begins with its own function, so that a thin pointer can stand for it.
#[repr(C)]
pub(in crate::sched::task) struct Forwarder<R>(ForwardFn, pub(in crate::sched::task) R);

impl<R: Receiver> Forwarder<R> {
    #[inline]
    pub(in crate::sched::task) fn new(receiver: R) -> Self {
        Self(Self::forward, receiver)
    }

    /// # Safety
    ///
    /// This is the one call for the pointer that `forward_to` stored in `task`.
    unsafe fn forward(this: NonNull<()>, task: Task<'_>) {
        // SAFETY: the pointer came from `Arc::into_raw`, in exchange for a handle of this type.
        let this = unsafe { Arc::from_raw(this.cast::<Self>().as_ptr()) };
        // SAFETY: 9. `retire` has just seen the outcome, and the task is freed below.
        this.1.receive(task, unsafe { RawJoinHandle::outcome(task).read() });
        // SAFETY: the outcome has been read.
        unsafe { free(task.remote()) };
    }
}
