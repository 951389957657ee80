//! The stack switch: a fiber as a task body, and the running fiber's way back to the loop.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::task::Poll;
use std::{fmt, io::Write as _, ptr, thread};

use corosensei::stack::Stack as _;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::WaitError;
use crate::driver::{self, StackReservation};
use crate::sched::{Body, Task};
use crate::sys::Stack;

thread_local! {
    /// The frame of the innermost fiber that is running.
    static RUNNING: Cell<*const Frame> = const { Cell::new(ptr::null()) };
}

/// What the running fiber, and the fault handler, need to know of it.
struct Frame {
    task: Task,
    /// Lives at the base of the fiber's stack. Null until the fiber has begun.
    yielder: Cell<*const Yielder<(), ()>>,
    /// The stack with its guard. Only the guard can fault.
    addresses: Range<usize>,
    size: usize,
}

pub(super) struct Fiber<F, T> {
    state: State<F, T>,
    stack: StackReservation,
}

enum State<F, T> {
    New(F),
    /// Never dropped, as that would unwind the fiber.
    Started(ManuallyDrop<Coroutine<(), (), thread::Result<T>, Stack>>, Frame),
    Ended,
}

/// Nothing points into a `Fiber` while it is suspended.
impl<F, T> Unpin for Fiber<F, T> {}

impl<F: FnOnce() -> T + 'static, T: 'static> Fiber<F, T> {
    #[inline]
    pub(super) fn new(work: F, stack: StackReservation) -> Self {
        Self { state: State::New(work), stack }
    }
}

impl<F: FnOnce() -> T + 'static, T: 'static> Body for Fiber<F, T> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, task: Task) -> Poll<T> {
        // `corosensei` takes only small closures, so the fiber fetches its own from here.
        let work = Cell::new(None);
        if let State::New(_) = self.state {
            let State::New(new) = mem::replace(&mut self.state, State::Ended) else {
                unreachable!()
            };
            work.set(Some(new));
            let stack = self.stack.take();
            let frame = Frame {
                task,
                yielder: Cell::new(ptr::null()),
                addresses: stack.limit().get()..stack.base().get(),
                size: self.stack.size(),
            };
            let work = &raw const work;
            let coroutine = Coroutine::with_stack(stack, move |yielder: &Yielder<(), ()>, ()| {
                // SAFETY: this runs during the first `resume`, below, while both are alive.
                let (frame, work) = unsafe { (&*RUNNING.get(), &*work) };
                frame.yielder.set(yielder);
                panic::catch_unwind(AssertUnwindSafe(|| work.take().expect("set just before")()))
            });
            self.state = State::Started(ManuallyDrop::new(coroutine), frame);
        }
        let State::Started(coroutine, frame) = &mut self.state else { unreachable!() };

        let outer = RUNNING.replace(frame);
        let resumed = coroutine.resume(());
        RUNNING.set(outer);

        let CoroutineResult::Return(result) = resumed else { return Poll::Pending };
        if let State::Started(coroutine, _) = mem::replace(&mut self.state, State::Ended) {
            self.stack.give_back(ManuallyDrop::into_inner(coroutine).into_stack());
        }
        Poll::Ready(result.unwrap_or_else(|payload| panic::resume_unwind(payload)))
    }

    #[inline]
    fn must_end_itself(&self) -> bool {
        matches!(self.state, State::Started(..))
    }
}

impl<F, T> Drop for Fiber<F, T> {
    /// A fiber that would not end is leaked with its stack, which other code may still point into.
    #[inline]
    fn drop(&mut self) {
        if let State::Started(_, frame) = &self.state {
            self.stack.write_off();
            let name = Name(frame.task);
            let _ = writeln!(
                std::io::stderr(),
                "onbeat: {name} ignored its cancellation, and was leaked"
            );
        }
    }
}

/// The right to suspend the fiber that is running. It must stay on that fiber's stack.
pub(super) struct Running {
    task: Task,
    yielder: *const Yielder<(), ()>,
}

impl Running {
    #[inline]
    pub(super) fn get() -> Result<Self, WaitError> {
        // SAFETY: the pointer is set only during `resume`, while the frame is borrowed.
        let frame = unsafe { RUNNING.get().as_ref() };
        // A fiber that has entered another runtime must leave it before it suspends.
        let current = driver::with(|driver| driver?.sched.current());
        let frame =
            frame.filter(|frame| Some(frame.task) == current).ok_or(WaitError::NotInFiber)?;
        Ok(Self { task: frame.task, yielder: frame.yielder.get() })
    }

    #[inline]
    pub(super) fn task(&self) -> Task {
        self.task
    }

    /// Returns to the loop, until the task is polled again.
    #[inline]
    pub(super) fn suspend(&self) -> Result<(), WaitError> {
        if thread::panicking() {
            return Err(WaitError::Panicking);
        }
        // SAFETY: we are on the fiber's stack, at whose base the yielder lives.
        unsafe { &*self.yielder }.suspend(());
        Ok(())
    }
}

/// Runs in a fault handler, so it neither allocates nor locks.
pub(super) fn check_overflow(address: Option<usize>, abort: fn(fmt::Arguments<'_>) -> !) {
    // SAFETY: as in `Running::get`.
    if let Some(frame) = unsafe { RUNNING.get().as_ref() }
        && address.is_none_or(|address| frame.addresses.contains(&address))
    {
        abort(format_args!(
            "onbeat: {} overflowed its stack of {} bytes ({} KiB); \
             `task::Builder::stack_size` gives it more\n",
            Name(frame.task),
            frame.size,
            frame.size / 1024
        ));
    }
}

struct Name(Task);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.with_name(|name| match name {
            Some(name) => write!(f, "fiber {name:?}"),
            None => f.write_str("an unnamed fiber"),
        })
    }
}
